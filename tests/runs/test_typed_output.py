"""An agent with an `output_type` ends only with a valid result."""

from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from purra_interaction import InvalidArgument, ModelError, Preset, Reply, tool
from tests.support import Script, ask, call, make_agent, paused, resumed

pytestmark = pytest.mark.anyio


class Refund(BaseModel):
    euros: Decimal
    on: date


FIELDS = {"euros": "12.50", "on": "2027-01-02"}
REFUND = Refund(**FIELDS)


async def test_the_result_is_its_type_with_the_agent_and_json_without(store):
    model = Script(call("final_result", euros="lots"), call("final_result", **FIELDS))
    result = await make_agent(store, model, output_type=Refund).run("Go")
    assert (result.value, Refund.model_validate_json(result.output)) == (REFUND, REFUND)
    assert set(model.requests[0].tools[-1].parameters["properties"]) == set(FIELDS)
    assert "euros" in model.results[0].content and model.results[0].is_error
    run = await store.get_run(result.run_id)
    assert (await run.wait(0)).value == (await run.events())[-1].value == FIELDS


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (list[int], call("final_result", value=[1, 2]), [1, 2]),
        (list[int], "[1, 2]", [1, 2]),
        (Literal["yes", "no"], "yes", "yes"),
        (Literal["yes", "no"], "yes\n", "yes"),
        (str, "true", "true"),
        (str, '{"a": 1}', '{"a": 1}'),
        (str, '{"value": "a"}', "a"),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (Refund | None, call("final_result", value=None), None),
        (Refund, '```json\n{"euros": "12.50", "on": "2027-01-02"}\n```', REFUND),
    ],
)
async def test_any_type_may_be_given_by_the_tool_or_as_the_replys_text(store, kind, reply, value):
    assert (await make_agent(store, Script(reply), output_type=kind).run("Go")).value == value


async def test_a_result_beside_an_open_call_is_not_accepted(store):
    @tool(risk="high")
    def pay(): ...

    final = call("final_result", value=True)
    model = Script([call("pay"), final], call("final_result", value=False))
    agent = make_agent(store, model, pay, output_type=bool)
    pause = await paused(agent.run("Go"))
    await store.deny(pause.request_id)
    assert (await resumed(store, agent, pause.request_id)).value is False


@pytest.mark.parametrize("blanks", [1, 2])
async def test_after_an_empty_reply_the_text_beside_an_earlier_call_is_no_result(store, blanks):
    model = Script(Reply("Paid", [call("pay")]), *[""] * blanks, "Not paid")
    assert (await make_agent(store, model, output_type=str).run("Go")).value == "Not paid"


@pytest.mark.parametrize("bad", ["It is done.", call("final_result", value="many")])
async def test_a_result_that_never_validates_fails_with_the_cause_and_can_proceed(store, bad):
    agent = make_agent(store, Script(*[bad] * 9, "7"), output_type=int)
    run = await agent.submit("Go")
    with pytest.raises(ModelError, match=r"no valid result in 5 tries.*integer\. To go on"):
        await run.result()
    assert (await (await run.proceed()).result()).value == 7


async def test_a_typed_turn_and_a_typed_child_leave_a_valid_history(store):
    child = make_agent(
        None,
        Script(Reply("", [call("final_result", **FIELDS)])),
        preset=Preset("c", "1"),
        output_type=Refund,
    )
    model = Script(call("child", task="Go"), call("final_result", value=1), "2")
    agent = make_agent(store, model, child.as_tool("child", "."), output_type=int)
    assert [(await agent.run("Go", conversation="c")).value for _ in "12"] == [1, 2]
    assert Refund.model_validate_json(model.results[0].content) == REFUND


async def test_a_run_that_began_without_the_type_ends_as_text(store):
    model = Script(ask(), "Done")
    pause = await paused(make_agent(store, model).run("Go"))
    await store.answer(pause.request_id, answers={"env": "x"})
    result = await resumed(store, make_agent(store, model, output_type=int), pause.request_id)
    assert (result.output, result.value) == ("Done", None)


def test_a_type_that_cannot_be_validated_is_refused():
    class Plain: ...

    with pytest.raises(InvalidArgument, match="output_type"):
        make_agent(None, Script(), output_type=Plain)
