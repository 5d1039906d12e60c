"""A paused run under changed code: it goes on safely, or is refused with nothing used up."""

from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator, BaseModel, Field, NewPath

from purra_interaction import (
    AgentMismatch,
    Approval,
    Ask,
    Budgets,
    DeadlineExceeded,
    OutcomeUnknown,
    Preset,
    Question,
    ToolNotFound,
    tool,
)
from purra_interaction.concurrency.tasks import background
from tests.support import Script, ask, call, make_agent, paused, resumed
from tests.support.gated import approved, pay, payer
from tests.support.workers import Gate, stored

pytestmark = pytest.mark.anyio


@tool
def refund(): ...


@tool(name="pay", risk="high")
def renamed(payee: str, amount: int = 1): ...


@tool(name="pay", risk="high")
def new_required(to: str, currency: str, amount: int = 1): ...


@tool(name="pay", risk="high")
def new_default(to: str, amount: int = 1, currency: str = "EUR"): ...


@tool(name="pay")
def ungated_with_new_default(to: str, amount: int = 1, currency: str = "EUR"): ...


@tool(name="pay", risk="high")
def retyped(to: str, amount: bool = True): ...


@pytest.mark.parametrize("edit", [None, {"to": "b"}], ids=["as shown", "edited"])
@pytest.mark.parametrize(
    ("tools", "revision", "error", "says"),
    [
        ([payer([])], "2", AgentMismatch, "assistant@1, not assistant@2, and waits on pay"),
        ([], "1", ToolNotFound, "waits on the tool pay"),
        ([renamed], "1", AgentMismatch, "no longer takes the stored arguments"),
        ([new_required], "1", AgentMismatch, "no longer takes the stored arguments"),
        ([new_default], "1", AgentMismatch, "currency that nobody was shown"),
        ([ungated_with_new_default], "1", AgentMismatch, "currency that nobody was shown"),
        ([retyped], "1", AgentMismatch, "amount that nobody was shown"),
    ],
    ids=["preset", "gone", "renamed", "new required", "new default", "now ungated", "retyped"],
)
async def test_a_mismatch_uses_nothing_up(store, tools, revision, error, says, edit):
    ledger, model = [], Script(pay(), "Done")
    agent = make_agent(store, model, payer(ledger))
    request = await store.get(await approved(store, agent, arguments=edit))
    changed = make_agent(store, model, refund, *tools, preset=Preset("assistant", revision))
    run = await store.get_run(request.run_id, changed)
    before = await run.info(), await run.events()

    with pytest.raises(error, match=f"{says}.*on offer: ask_user, refund"):
        await store.resume(changed, request.id)
    with pytest.raises(error):
        await run.result()
    assert (await run.info(), await run.events()) == before
    assert (await store.get(request.id), len(model.requests)) == (request, 1)
    await resumed(store, agent, request.id)
    assert ledger == [("b" if edit else "a", 1)]


async def test_a_new_default_inside_an_argument_is_a_mismatch(store):
    class Old(BaseModel):
        city: str

    class New(Old):
        express: bool = True

    def shipping(address):
        @tool(risk="high")
        def ship(to: address): ...

        return make_agent(store, Script(call("ship", to={"city": "Oslo"})), ship)

    id = await approved(store, shipping(Old))
    with pytest.raises(AgentMismatch, match="nobody was shown"):
        await store.resume(shipping(New), id)


class Address(BaseModel):
    city: str
    floor: int = 0


class Express(Address):
    express: bool = True


class Upstairs(Address):
    floor: int = 1


def shipper(store, address, needs_approval=True):
    @tool(needs_approval=needs_approval)
    def ship(to: list[address], note: str = ""):
        return repr([each.model_dump() for each in to])

    return make_agent(store, Script(call("ship", to=[]), "Done"), ship)


@pytest.mark.parametrize("count", [1, 2], ids=["settled", "one vote of two"])
@pytest.mark.parametrize("changed", [Express, Upstairs])
async def test_a_new_default_inside_what_an_edit_added_is_shown_first(store, changed, count):
    old, new = (shipper(store, each, Approval(count=count)) for each in (Address, changed))
    pause = await paused(old.run("Go"))
    await store.approve(pause.request_id, arguments={"to": [{"city": "Oslo"}]}, by="ann")
    run = await store.get_run(pause.run_id, new)

    if count == 1:
        with pytest.raises(AgentMismatch, match="values for to that nobody was shown"):
            await run.result()
    await run.move_to(new)

    [request] = await store.list_pending()
    assert request.state == "waiting"
    assert request.call.arguments["to"] == [changed(city="Oslo").model_dump()]


async def test_an_edit_may_leave_out_a_default_that_has_not_changed(store):
    class Described(Address):
        """Where it goes."""

    id = await approved(store, shipper(store, Address), arguments={"to": [{"city": "Oslo"}]})
    result = await resumed(store, shipper(store, Described), id)
    assert result.messages[2].content.endswith("[{'city': 'Oslo', 'floor': 0}]")


async def test_the_order_in_which_a_set_is_stored_is_no_mismatch(store):
    @tool(risk="high")
    def delete(ids: set[int]):
        return sorted(ids)

    # These two collide in a small set, so each trip through it swaps them. Strings are worse:
    # their order differs from process to process.
    model = Script(call("delete", ids=[7, 15]), "Done")
    agent = make_agent(store, model, delete)
    await resumed(store, agent, await approved(store, agent))
    assert model.results[0].content == "[7, 15]"


class Job(BaseModel):
    tags: set[int] | None
    steps: list[tuple[str, frozenset[int]]]


@pytest.mark.parametrize("key", [str, Annotated[str, Field(pattern="^a")]])
async def test_sets_at_any_depth_are_shown_and_kept_in_the_order_given(store, key):
    @tool(risk="high")
    def start(jobs: dict[key, Job]):
        return "started"

    jobs = {"a": {"tags": [7, 15], "steps": [["z", [15, 7]], ["y", [7, 15]]]}}
    agent = make_agent(store, Script(call("start", jobs=jobs), "Done"), start)
    id = await approved(store, agent)
    assert (await store.get(id)).call.arguments == {"jobs": jobs}
    assert (await resumed(store, agent, id)).output == "Done"


@pytest.mark.parametrize("extra", [{}, {"uniqueItems": True}])
async def test_code_that_would_reorder_an_approved_list_is_refused(store, extra):
    def copier(kind):
        @tool(risk="high")
        def copy(paths: Annotated[kind, Field(json_schema_extra=extra)], flags: set[int]):
            return paths

        model = Script(call("copy", paths=["prod", "backup"], flags=[7, 15]), "Done")
        return make_agent(store, model, copy)

    id = await approved(store, copier(list[str]))
    with pytest.raises(AgentMismatch, match="values for paths that nobody was shown"):
        await store.resume(copier(Annotated[list[str], AfterValidator(sorted)]), id)


async def test_an_edit_that_a_validator_would_reorder_is_shown_again(store):
    @tool(risk="high")
    def copy(paths: Annotated[list[str], AfterValidator(sorted)]):
        return paths

    model = Script(call("copy", paths=["a"]), "Done")
    agent = make_agent(store, model, copy)
    first = (await paused(agent.run("Go"))).request_id
    await store.approve(first, arguments={"paths": ["prod", "backup"]})
    [again] = (await paused(resumed(store, agent, first))).requests
    assert again.call.arguments == {"paths": ["backup", "prod"]}
    await store.approve(again.id)
    await resumed(store, agent, again.id)
    assert model.results[0].content.endswith('["backup", "prod"]')


async def test_a_child_is_checked_too(store):
    def family(*tools, revision="1"):
        child = make_agent(None, Script(pay(), "Paid"), *tools, preset=Preset("child", revision))
        return make_agent(
            store, Script(call("child", task="Go"), "Done"), child.as_tool("child", "")
        )

    id = await approved(store, family(payer([])))
    for changed, says in [
        (family(), "tool pay"),
        (family(payer([]), revision="2"), "child@1, not child@2"),
        (make_agent(store, Script()), "tool child"),
        (make_agent(store, Script(), tool(name="child")(lambda task: None)), "another kind"),
    ]:
        with pytest.raises(AgentMismatch, match=says):
            await store.resume(changed, id)
    assert (await resumed(store, family(payer([])), id)).output == "Done"


async def test_new_wording_strands_nothing_and_the_model_keeps_the_old(store):
    @tool(risk="high")
    def pay(to: str, amount: int = 9):
        """New words."""
        return amount

    model = Script(call("pay", to="a"), "Done")
    id = await approved(store, make_agent(store, model, payer([]), refund, instructions="Old"))
    await resumed(store, make_agent(store, model, pay, instructions="New"), id)
    first, last = model.requests
    assert (last.instructions, last.tools, model.results[0].content) == ("Old", first.tools, "1")


@pytest.mark.parametrize("how", ["denied", "expired", "done", "fail"])
async def test_a_call_that_will_never_run_needs_no_tool(store, clock, how):
    @tool(risk="high" if how in ("denied", "expired") else "low")
    def act():
        raise OutcomeUnknown

    model = Script(call("act"), "Done")
    id = (await paused(make_agent(store, model, act, request_timeout=60).run("Go"))).request_id
    without = make_agent(store, model)
    with pytest.raises(ToolNotFound):
        await store.resume(without, id)
    if how == "denied":
        await store.deny(id)
    elif how == "expired":
        clock.advance(61)
    else:
        await store.reconcile(id, outcome=how)
    assert (await resumed(store, without, id)).output == "Done"
    assert model.results[0].is_error == (how != "done")


async def test_an_approval_that_is_asked_again_shows_todays_arguments(store, clock):
    model = Script(pay())
    pause = await paused(make_agent(store, model, payer([])).run("Go", budgets=Budgets(deadline=9)))
    clock.advance(10)
    run = await store.get_run(pause.run_id, make_agent(store, model, new_default))
    with pytest.raises(DeadlineExceeded):
        await run.result()
    [request] = (await paused((await run.proceed(60)).result())).requests
    assert request.call.arguments["currency"] == "EUR"


@pytest.mark.parametrize(("then", "now"), [("low", "high"), ("high", "low")])
async def test_a_call_not_yet_started_is_gated_by_todays_rules(store, then, now):
    ledger, model = [], Script([pay("a"), call("tip", to="b")], "Done")

    def agent(risk):
        tip = payer(ledger, name="tip", risk=risk)
        return make_agent(store, model, payer(ledger), tip, parallel_tools=False)

    id = await approved(store, agent(then))
    if now == "high":
        [request] = (await paused(resumed(store, agent(now), id))).requests
        assert (request.call.name, ledger) == ("tip", [("a", 1)])
    else:
        await resumed(store, agent(now), id)
        assert ledger == [("a", 1), ("b", 1)]


async def test_ungating_a_tool_does_not_overrule_a_denial(store):
    ledger, model = [], Script(pay(), "Done")
    id = (await paused(make_agent(store, model, payer(ledger)).run("Go"))).request_id
    relaxed = make_agent(store, model, payer(ledger, risk="low"))
    await paused(resumed(store, relaxed, id))
    await store.deny(id)
    await resumed(store, relaxed, id)
    assert ledger == []


# A validator that the call's own effect makes fail


async def test_a_running_call_is_not_judged_again_when_someone_answers(store, tmp_path):
    @tool
    async def export(path: NewPath):
        path.touch()
        [request] = await store.list_pending()
        await store.answer(request.id, answers={"env": "x"})
        return "exported"

    model = Script([call("export", path=str(tmp_path / "new")), ask()], "Done")
    assert (await make_agent(store, model, export).run("Go")).output == "Done"
    assert model.results[0].content == "exported"


@pytest.mark.parametrize("idempotent", [False, True])
async def test_one_that_was_cut_short_is_reconciled(store, tmp_path, idempotent):
    @tool(idempotent=idempotent)
    async def export(path: NewPath):
        path.touch()
        caller.cancel()
        await anyio.sleep_forever()

    model = Script(call("export", path=str(tmp_path / "new")), "Done")
    agent = make_agent(store, model, export)
    run = await agent.submit("Go")
    with anyio.CancelScope() as caller:
        await run.result()
    [request] = (await paused(run.result())).requests
    await store.reconcile(request.id, outcome="retry")
    await resumed(store, agent, request.id)
    assert "may have had its effect" in model.results[0].content


async def test_one_that_asked_gets_an_error_result(store, tmp_path):
    @tool
    def export(path: NewPath):
        path.touch()
        return Ask([Question("send", "Send it?")])

    model = Script(call("export", path=str(tmp_path / "new")), "Done")
    agent = make_agent(store, model, export)
    id = (await paused(agent.run("Go"))).request_id
    await store.answer(id, answers={"send": "yes"})
    await resumed(store, agent, id)
    assert model.results[0].is_error and "may have had its effect" in model.results[0].content


async def test_one_that_crashed_is_still_refused_under_another_schema(store):
    @tool(name="hold", idempotent=True)
    def with_more(how_long: int): ...

    gate, model = Gate(idempotent=True), Script(call("hold"), "Done")
    run = await make_agent(store, model, gate.tool).submit("Go")
    async with background() as tasks:
        tasks.start_soon(run.result)
        await gate.holds()
        await stored(store, "UPDATE purra_runs SET runnable_at = 0")  # its lease has lapsed
        with pytest.raises(AgentMismatch):
            await (await store.get_run(run.id, make_agent(store, model, with_more))).result()
        assert await store.list_pending() == []
