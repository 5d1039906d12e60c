"""What a gate does when the application saves the pause, as in pydantic-ai and openai-agents."""

import json
from datetime import datetime, time
from decimal import Decimal

import agents
import anyio
import httpx
import pytest
from pydantic import NaiveDatetime

from purra_interaction import Approval, IdempotencyConflict, InvalidArgument
from purra_interaction.frameworks.pydantic_ai import Gate as PydanticGate
from tests.frameworks.apps import A7, B8, PAUSED, OpenAI, Pydantic
from tests.frameworks.stage import Call

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]


@pytest.fixture(params=[Pydantic, OpenAI])
def app(request, store):
    return request.param(store).build()


async def test_a_denial_reaches_the_model_with_its_reason(app):
    await app.start()
    await app.store.deny((await app.waiting())[0].id, reason="Out of warranty")
    assert "Out of warranty" in await app.resume() and app.paid == []


async def test_an_edit_is_what_runs_and_the_model_is_told(app):
    await app.start()
    await app.approve(arguments={"euros": 99})
    said = await app.resume()
    assert "99" in said and "paid A7" in said and app.paid == [("A7", 99)]


async def test_the_model_can_ask_a_question(app):
    app.calls = [Call("q", "ask_user", {"questions": [{"id": "day", "prompt": "Which day?"}]})]
    assert await app.start() is PAUSED
    await app.store.answer((await app.waiting())[0].id, answers={"day": "Monday"})
    assert "Monday" in await app.resume()


async def test_a_settled_call_runs_while_another_still_waits(app):
    app.calls = [A7, B8]
    await app.start()
    requests = {request.call.arguments["order"]: request.id for request in await app.waiting()}
    assert (await app.resume(), app.paid) == (PAUSED, [])
    await app.store.approve(requests["B8"])
    assert (await app.resume(), app.paid) == (PAUSED, [("B8", 30)])
    assert [request.id for request in await app.waiting()] == [requests["A7"]]
    await app.store.approve(requests["A7"])
    assert sorted((await app.resume()).split(" | ")) == ["paid A7", "paid B8"]
    assert app.paid == [("B8", 30), ("A7", 250)]


async def test_a_call_that_its_rule_allows_runs_with_no_pause(app):
    app.build({"refund": lambda arguments: arguments["euros"] > 100}).calls = [B8]
    assert (await app.start(), await app.waiting()) == ("paid B8", [])


async def test_a_rule_gets_json_and_one_with_ctx_that_fails_on_it_runs_nothing(app):
    def refund(euros: Decimal) -> str:
        app.paid.append(euros)
        return "paid"

    def rule(arguments, ctx):
        return Approval(roles={"finance": 2}) if arguments["euros"] > 100 else False

    app.make(refund, {"refund": rule}, {})
    app.calls = [Call("call_0", "refund", {"euros": "5000.00"})]
    await app.start()
    assert "TypeError" in (await app.waiting())[0].detail
    await app.approve()
    assert await app.resume() is not PAUSED and app.paid == []


async def test_the_same_call_and_id_in_a_later_turn_is_a_new_call(app):
    for turn in (1, 2):
        assert await app.start() is PAUSED
        await app.approve()
        assert (await app.resume(), len(app.paid)) == ("paid A7", turn)


async def test_a_tool_that_asks_for_the_frameworks_approval_is_approved_once(app):
    await app.build(**{app.own_approval: True}).start()
    await app.approve()
    assert await app.resume() == "paid A7"


@pytest.mark.parametrize("fault", [httpx.ReadTimeout("no reply"), TimeoutError(), "its timeout"])
async def test_a_call_whose_outcome_is_unknown_waits_for_a_person(app, fault):
    async def fail():
        raise fault

    if fault == "its timeout":
        app.build(timeout=0.05)
    app.after_paying = anyio.sleep_forever if fault == "its timeout" else fail
    await app.start()
    await app.approve()
    assert (await app.resume(), await app.resume()) == (PAUSED, PAUSED)
    [request] = await app.waiting()
    assert request.kind == "reconcile"
    await app.store.reconcile(request.id, outcome="done", result="receipt 7")
    assert "receipt 7" in await app.resume() and len(app.paid) == 1


@pytest.mark.parametrize("started", [False, True])
async def test_the_model_is_told_whether_a_cancelled_call_had_started(app, started):
    async def fail():
        raise TimeoutError

    app.build({"refund": not started}).after_paying = fail
    await app.start()
    await app.store.cancel((await app.waiting())[0].id)
    assert ("may have had its effect" if started else "did not run") in await app.resume()


async def test_arguments_that_cannot_be_stored_get_an_error_result(app):
    async def refund(order: str, euros: float) -> None:
        app.paid.append(order)

    app.make(refund, {"refund": False}, {})
    app.calls = [A7._replace(arguments={"order": "A7", "euros": float("inf")})]
    assert "Not run" in await app.start() and app.paid == []


async def test_another_error_reaches_the_model(app):
    async def fail():
        raise ValueError("card closed")

    app.build({"refund": False}).after_paying = fail
    assert "card closed" in await app.start()


async def test_a_changed_call_under_an_old_key_runs_nothing(app):
    await app.start()
    await app.approve()
    app.saved = app.saved.replace("A7", "Z9")
    with pytest.raises((IdempotencyConflict, agents.ModelBehaviorError)):
        await app.resume()
    assert app.paid == []


async def test_a_name_that_the_agent_lacks_runs_nothing(app):
    with pytest.raises(InvalidArgument, match="names refnud"):
        await app.build({"refnud": True}).start()
    assert app.paid == []


async def test_a_pause_that_was_read_as_plain_json_is_refused(app):
    await app.start()
    with pytest.raises(InvalidArgument, match="must be the paused result's"):
        await app.gate.resume(app.agent, json.loads(app.saved), conversation="t-9")


@pytest.mark.parametrize(
    ("tools", "idempotent", "fault"),
    [
        ({print: True}, (), "`tools` must be like"),
        ({"refund": True}, "refund", "`idempotent` must be like"),
        ({"refund": True}, True, "`idempotent` must be like"),
        ({"ask_user": False}, (), "adds ask_user by itself"),
    ],
)
async def test_a_gate_takes_the_names_of_the_agents_own_tools(store, tools, idempotent, fault):
    with pytest.raises(InvalidArgument, match=fault):
        PydanticGate(store, tools, idempotent=idempotent)


async def test_a_time_needs_no_zone(app):
    def refund(order: str, day: NaiveDatetime, hour: time) -> None:
        app.paid.append((order, day, hour))

    app.make(refund, {"refund": True}, {})
    app.calls = [Call("c", "refund", {"order": "A7", "day": "2027-01-02T10:00", "hour": "09:30"})]
    assert await app.start() is PAUSED
    await app.approve(arguments={"order": "B8"})
    await app.resume()
    assert app.paid == [("B8", datetime(2027, 1, 2, 10), time(9, 30))]
