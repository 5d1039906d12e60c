"""`store.call`: one tool call for a key, with no model."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from string import ascii_lowercase
from typing import Any

import anyio
import pytest
from pydantic import BaseModel, Field, FilePath, RootModel, SecretStr

from purra_interaction import (
    AgentMismatch,
    Approval,
    Ask,
    Attachment,
    IdempotencyConflict,
    InvalidArgument,
    NotAllowed,
    NotFound,
    OutcomeUnknown,
    Question,
    RunCancelled,
    ToolContext,
    Worker,
    ask_user,
    tool,
)
from purra_interaction.storage.upkeep.check import faults
from purra_interaction.storage.upkeep.prune import prune_some
from tests.support import Script, make_agent, paused

pytestmark = pytest.mark.anyio

A7 = {"order": "A7", "euros": 250}


def refunder(ledger, **policy):
    @tool(**{"risk": "high", **policy})
    async def refund(order: str, euros: int) -> dict:
        ledger.append((order, euros))
        return {"refunded": euros}

    return refund


async def test_an_approved_call_runs_once_however_often_it_is_repeated(store, reopen):
    refund = refunder(ledger := [])
    pause = await paused(store.call(refund, A7, key="k"))
    assert "repeat the call with the same key" in str(pause)
    assert (await paused(store.call(refund, A7, key="k"))).request_id == pause.request_id
    await store.approve(pause.request_id)
    assert ledger == []
    done = await store.call(refund, A7, key="k")
    assert (done.outcome, done.value, done.arguments) == ("done", {"refunded": 250}, A7)
    assert await reopen().call(refund, dict(reversed(A7.items())), key="k") == done
    assert ledger == [("A7", 250)]
    assert await store._backend.read(lambda tx: faults(tx, done.run_id)) == []
    run = await store.get_run(done.run_id)
    assert (await run.info()).usage.model_calls == 0
    assert not [event for event in await run.events() if event.type.startswith("model")]


async def test_a_key_stands_for_one_tool_and_its_arguments(store):
    refund = refunder(ledger := [], risk="low")
    await store.call(refund, A7, key="k")
    for other, arguments in (refund, A7 | {"euros": 9}), (refunder(ledger, name="pay"), A7):
        with pytest.raises(IdempotencyConflict, match="another tool or other arguments"):
            await store.call(other, arguments, key="k")
    assert len(ledger) == 1


async def test_an_edit_is_told_in_the_content_and_left_out_of_the_value(store):
    refund = refunder([])
    pause = await paused(store.call(refund, A7, key="k"))
    await store.approve(pause.request_id, arguments={"euros": 5})
    done = await store.call(refund, A7, key="k")
    assert (done.value, done.arguments["euros"]) == ({"refunded": 5}, 5)
    assert "A person changed" in done.content


async def test_a_denial_an_expiry_and_a_cancellation_run_nothing(store, clock):
    refund = refunder(ledger := [])
    denied, _, cancelled = [
        await paused(store.call(refund, A7, key=key, expires_in=60)) for key in "abc"
    ]
    await store.deny(denied.request_id, reason="Too much")
    await store.cancel(cancelled.request_id)
    clock.advance(61)
    result = await store.call(refund, A7, key="a")
    assert (result.outcome, result.value, "Too much" in result.content) == ("denied", None, True)
    assert (await store.call(refund, A7, key="b")).outcome == "expired"
    with pytest.raises(RunCancelled, match="use a new key"):
        await store.call(refund, A7, key="c")
    assert ledger == []


async def test_a_string_that_looks_like_json_stays_a_string(store):
    @tool
    async def echo(day: date, euros: Decimal) -> str:
        return str(euros)

    done = await store.call(echo, {"day": date(2027, 1, 2), "euros": Decimal("1.50")}, key="k")
    assert done.value == "1.50"


async def test_an_error_is_stored_like_any_result(store):
    attempts = []

    @tool
    async def fails(order: str) -> str:
        attempts.append(order)
        raise ValueError("no such order")

    first, again = [await store.call(fails, {"order": "A7"}, key="k") for _ in range(2)]
    assert first == again
    assert (first.outcome, "no such order" in first.content) == ("error", True)
    assert (await store.call(fails, {"ordre": "A7"}, key="typo")).outcome == "error"
    assert attempts == ["A7"]


async def test_a_call_with_an_unknown_outcome_waits_for_a_person(store):
    @tool
    async def pay() -> str:
        raise OutcomeUnknown("the bank hung up")

    pause = await paused(store.call(pay, {}, key="k"))
    await store.reconcile(pause.request_id, outcome="done", result="receipt 7")
    done = await store.call(pay, {}, key="k")
    assert (done.outcome, done.value) == ("done", "receipt 7")


async def test_ask_user_gives_the_answers_as_its_value(store):
    asked = {"questions": [{"id": "n", "prompt": "How many?", "type": "number"}]}
    answered, declined = [await paused(store.call(ask_user, asked, key=key)) for key in "ab"]
    await store.answer(answered.request_id, answers={"n": "3"})
    await store.deny(declined.request_id)
    assert (await store.call(ask_user, asked, key="a")).value == {"n": 3}
    assert (await store.call(ask_user, asked, key="b")).outcome == "denied"


async def test_a_tool_gets_its_context_and_may_ask_and_attach(store):
    image = Attachment(b"\x89PNG\r\n\x1a\n", "image/png")

    @tool
    async def scan(ctx: ToolContext):
        if ctx.outcome is None:
            return Ask(Question("side", "Which side?"))
        return [f"{ctx.answers['side']} {ctx.context} {ctx.deps} {ctx.requested_by}", image]

    given = {"key": "k", "context": "c", "deps": "d", "requested_by": "u"}
    pause = await paused(store.call(scan, {}, **given))
    await store.answer(pause.request_id, answers={"side": "front"})
    done = await store.call(scan, {}, **given)
    assert (done.value, done.attachments) == ("front c d u", (image,))


async def test_callers_that_wait_share_one_execution(store, reopen):
    refund, results = refunder(ledger := []), []
    pause = await paused(store.call(refund, A7, key="k", wait=0.01))

    async def wait():
        results.append(await reopen().call(refund, A7, key="k", wait=60))

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(wait)
        await anyio.wait_all_tasks_blocked()
        await store.approve(pause.request_id)
    assert (len(ledger), results) == (1, [results[0]] * 3)


async def test_a_worker_leaves_it_to_its_callers(store):
    refund = refunder(ledger := [])
    pause = await paused(store.call(refund, A7, key="k"))
    await store.approve(pause.request_id)
    await Worker([make_agent(store, Script(), refund)], store=store).run_until_idle()
    info = await (await store.get_run(pause.run_id)).info()
    assert (ledger, info.status, info.blocked) == ([], "ready", False)


async def test_a_policy_holds(store):
    refund = refunder([], needs_approval=Approval(not_requester=True))
    pause = await paused(store.call(refund, A7, key="k", requested_by="u-17"))
    with pytest.raises(NotAllowed):
        await store.approve(pause.request_id, by="u-17")


async def test_a_tool_that_changed_while_it_waited_is_asked_about_again(store):
    ledger = []

    @tool(risk="high")
    async def refund(order: str, euros: int, fee: int = 5) -> None:
        ledger.append(fee)

    await store.approve((await paused(store.call(refunder(ledger), A7, key="k"))).request_id)
    [again] = (await paused(store.call(refund, A7, key="k"))).requests
    assert (again.call.arguments["fee"], ledger) == (5, [])
    await store.approve(again.id)
    assert ((await store.call(refund, A7, key="k")).outcome, ledger) == ("done", [5])


@pytest.mark.parametrize("given", [A7, A7 | {"fee": 5}])
async def test_old_code_that_repeats_a_call_leaves_its_approval_to_the_new(store, given):
    ledger = []

    @tool(risk="high")
    async def refund(order: str, euros: int, fee: int = 5) -> None:
        ledger.append(fee)

    await store.approve((await paused(store.call(refund, given, key="k"))).request_id)
    with pytest.raises(AgentMismatch, match=r"fee.*Repeat the call"):
        await store.call(refunder(ledger), given, key="k")
    assert ((await store.call(refund, given, key="k")).outcome, ledger) == ("done", [5])


async def test_a_call_ends_as_an_error_if_its_unchanged_tool_now_refuses_it(store, tmp_path):
    @tool(risk="high")
    async def send(path: FilePath) -> None: ...

    arguments = {"path": tmp_path / "report"}
    arguments["path"].touch()
    await store.approve((await paused(store.call(send, arguments, key="k"))).request_id)
    arguments["path"].unlink()
    assert (await store.call(send, arguments, key="k")).outcome == "error"


async def test_bad_input_is_refused_and_stores_nothing(store):
    refund, child = refunder([]), make_agent(store, Script()).as_tool("child", "Helps.")
    for faulty, arguments, key, cause in [
        (print, A7, "k", "@tool"),
        (child, {"task": "Go"}, "k", "is an agent"),
        (refund, "A7", "k", "must be like"),
        (refund, {"order": object()}, "k", "as JSON"),
        (refund, A7, None, "key"),
    ]:
        with pytest.raises(InvalidArgument, match=cause):
            await store.call(faulty, arguments, key=key)
    assert await store.list_runs() == []


class Parcel(BaseModel):
    tags: frozenset[str] = Field(frozenset(), alias="Tags")
    pin: SecretStr | None = None


@dataclass
class Pallet:
    parcels: list


@tool
async def ship(load: Any) -> None:
    pass


async def test_a_set_is_the_same_argument_in_any_order(store):
    # 0 and 8 collide in a small set, which therefore keeps them in the order of insertion.
    first, again = [
        await store.call(ship, {"load": [{*numbers}, [8, 0]]}, key="k")
        for numbers in ([0, 8], [8, 0])
    ]
    assert first == again
    assert first.arguments == {"load": [[0, 8], [8, 0]]}


async def test_a_set_inside_an_object_is_stored_in_order(store):
    load = Pallet([Parcel(Tags=set(ascii_lowercase)), RootModel[set[str]](set(ascii_lowercase))])
    done = await store.call(ship, {"load": load}, key="k")
    parcel, tags = done.arguments["load"]["parcels"]
    assert parcel["Tags"] == tags == list(ascii_lowercase)


async def test_an_argument_that_json_would_spoil_is_refused(store):
    for load, cause in [
        (SecretStr("1234"), "secret.*deps"),
        (Pallet([Parcel(pin="1234")]), "secret.*deps"),
        (iter("ab"), "Pass a list"),
        ({1: "a", "1": "b"}, "same text"),
        (float("nan"), "JSON"),
        (b"\xff", "base64"),
    ]:
        with pytest.raises(InvalidArgument, match=cause):
            await store.call(ship, {"load": load}, key="k")
    assert await store.list_runs() == []


async def test_an_agent_is_told_that_only_a_repeat_continues_a_call(store):
    refund = refunder([])
    pause = await paused(store.call(refund, A7, key="k"))
    await store.approve(pause.request_id)
    agent, run = make_agent(store, Script(), refund), await store.get_run(pause.run_id)
    with pytest.raises(AgentMismatch, match="Repeat that call"):
        await store.resume(agent, pause.request_id)
    with pytest.raises(AgentMismatch, match="Repeat that call"):
        await run.move_to(agent)


async def test_a_pruned_call_does_not_run_again(store, clock):
    refund = refunder(ledger := [], risk="low")
    done = await store.call(refund, A7, key="k")
    await store._backend.write(lambda tx: prune_some(tx, [done.run_id], tx.now))
    with pytest.raises(NotFound, match="has ended and its result was deleted"):
        await store.call(refund, A7, key="k")
    assert len(ledger) == 1


async def test_a_repeat_does_not_move_the_expiry_of_an_open_request(store, clock):
    refund = refunder([])
    await paused(store.call(refund, A7, key="k", expires_in=60))
    clock.advance(30)
    [request] = (await paused(store.call(refund, A7, key="k", expires_in=600))).requests
    assert request.expires_at == request.created_at + timedelta(seconds=60)


async def test_a_call_whose_caller_is_cancelled_waits_for_a_person(store):
    attempts = []

    @tool
    async def pay() -> None:
        attempts.append(caller.cancel())
        await anyio.sleep_forever()

    with anyio.CancelScope() as caller:
        await store.call(pay, {}, key="k")
    [request] = (await paused(store.call(pay, {}, key="k"))).requests
    assert (request.kind, len(attempts)) == ("reconcile", 1)


async def test_a_call_that_pauses_inside_a_tool_says_where_the_approval_belongs(store):
    @tool
    async def outer() -> None:
        await store.call(refunder([]), A7, key="inner")

    done = await store.call(outer, {}, key="outer")
    assert (done.outcome, "needs_approval" in done.content) == ("error", True)
