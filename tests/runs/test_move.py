"""Moving a paused run to other code: nothing runs that nobody was shown."""

from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator

from purra_interaction import (
    AgentMismatch,
    Ask,
    Budgets,
    Conflict,
    DeadlineExceeded,
    InvalidArgument,
    OutcomeUnknown,
    Preset,
    Question,
    RequestClosed,
    RunMoved,
    tool,
)
from purra_interaction.storage.upkeep.check import faults
from tests.support import Script, call, make_agent, paused, resumed
from tests.support.gated import approved, pay, payer

pytestmark = pytest.mark.anyio

SECOND = Preset("assistant", "2")


def new_payer(ledger, **policy):
    @tool(name="pay", **{"risk": "high", **policy})
    async def pay(to: str, amount: int = 1, currency: str = "EUR") -> str:
        ledger.append((to, amount, currency))
        return "paid"

    return pay


async def moved(store, run_id, agent):
    run = await (await store.get_run(run_id)).move_to(agent, by="ops")
    assert await store._backend.read(lambda tx: faults(tx, run_id)) == []
    return run


@pytest.mark.parametrize("risk", ["high", "low"])
@pytest.mark.parametrize("decision", [None, {}, {"arguments": {"to": "b"}}, {"remember": "run"}])
async def test_a_changed_call_is_asked_again_within_its_budget(store, decision, risk):
    ledger, model = [], Script(pay(), "Done")
    old = make_agent(store, model, payer(ledger))
    first = await paused(old.run("Go", budgets=Budgets(max_requests=1)))
    if decision is not None:
        await store.approve(first.request_id, **decision)
    new = make_agent(store, model, new_payer(ledger, risk=risk))

    run = await moved(store, first.run_id, new)

    [request] = await store.list_pending()
    to = "b" if decision and "arguments" in decision else "a"
    assert request.call.arguments == {"to": to, "amount": 1, "currency": "EUR"}
    with pytest.raises(RequestClosed):
        await store.approve(first.request_id, key="late")
    with pytest.raises(RequestClosed, match=f"To cancel its run {run.id}"):
        await store.cancel(first.request_id)
    assert ((await paused(run.result())).request_id, ledger) == (request.id, [])
    await store.approve(request.id, arguments={"currency": "USD"})
    await run.result()
    assert ledger == [(to, 1, "USD")]


async def test_an_unchanged_call_keeps_its_approval_and_a_second_move_does_nothing(store):
    ledger, model = [], Script(pay(), "Done")
    request = await store.get(await approved(store, make_agent(store, model, payer(ledger))))
    new = make_agent(store, model, payer(ledger), preset=SECOND, instructions="Be brief.")
    with pytest.raises(AgentMismatch, match="move_to"):
        await store.resume(new, request.id)

    await moved(store, request.run_id, new)
    run = await moved(store, request.run_id, new)

    [event] = (event for event in await run.events() if isinstance(event, RunMoved))
    assert (event.by, (await run.info()).preset) == ("ops", SECOND)
    assert await store.get(request.id) == request
    await run.result()
    assert (ledger, model.requests[-1].instructions) == ([("a", 1)], "Be brief.")


@tool(name="pay", risk="high")
def renamed(payee: str): ...


@pytest.mark.parametrize("tools", [[], [renamed]], ids=["gone", "no longer fits"])
async def test_a_call_that_cannot_run_gets_an_error_result(store, tools):
    model = Script(pay(), "Done")
    pause = await paused(make_agent(store, model, payer([])).run("Go"))
    run = await moved(store, pause.run_id, make_agent(store, model, *tools))
    assert (await store.get(pause.request_id)).state == "cancelled"
    await run.result()
    assert [result.is_error for result in model.results] == [True]


async def test_a_failed_run_asks_again_when_it_proceeds(store, clock):
    ledger, model = [], Script(pay(), "Done")
    old = make_agent(store, model, payer(ledger))
    pause = await paused(old.run("Go", budgets=Budgets(deadline=60)))
    await store.approve(pause.request_id)
    clock.advance(61)
    with pytest.raises(DeadlineExceeded):
        await resumed(store, old, pause.request_id)
    before = await (await store.get_run(pause.run_id)).info()
    clock.advance(5)

    run = await moved(store, pause.run_id, make_agent(store, model, new_payer(ledger, risk="low")))

    assert await run.info() == before
    await run.proceed(Budgets(deadline=60))
    [request] = (await paused(run.result())).requests
    assert (request.call.arguments["currency"], ledger) == ("EUR", [])


@pytest.mark.parametrize("uncertain", [False, True])
async def test_a_started_call_that_would_change_refuses_the_move(store, uncertain):
    @tool(name="pay")
    async def begins(to: str, amount: int = 1):
        if uncertain:
            raise OutcomeUnknown("the line dropped")
        return Ask([Question("sure", "Sure?")])

    ledger, model = [], Script(pay(), "Done")
    pause = await paused(make_agent(store, model, begins).run("Go"))
    run = await store.get_run(pause.run_id)
    before = await run.events()
    new = make_agent(store, model, new_payer(ledger, risk="low"), preset=SECOND)

    with pytest.raises(AgentMismatch, match=r"currency that nobody was shown.*has started"):
        await run.move_to(new)

    assert await run.events() == before
    if uncertain:
        await store.reconcile(pause.request_id, outcome="done")
        await (await moved(store, run.id, new)).result()
        assert ledger == []


async def test_live_children_move_with_their_root(store):
    def lead(revision, pay_tool):
        child = make_agent(None, Script(pay(), "Paid"), pay_tool, preset=Preset("payer", revision))
        model = Script(call("delegate", task="Pay"), "Done")
        return make_agent(store, model, child.as_tool("delegate", "Pays."))

    ledger = []
    first = await store.get(await approved(store, lead("1", payer(ledger))))
    with pytest.raises(AgentMismatch, match="has started"):
        await moved(store, first.root_run_id, make_agent(store, Script()))
    run = await moved(store, first.root_run_id, lead("2", new_payer(ledger)))

    [child] = await store.list_runs(parent=run.id)
    assert child.preset == Preset("payer", "2")
    await store.approve((await paused(run.result())).request_id)
    await run.result()
    assert ledger == [("a", 1, "EUR")]


async def test_a_denial_made_while_the_move_is_decided_stands(store, reopen):
    def denies_meanwhile(to):
        reopen().sync.deny(pause.request_id)  # this would hang inside the move's transaction
        return to

    @tool(name="pay", risk="high")
    async def changed(
        to: Annotated[str, AfterValidator(denies_meanwhile)], amount: int = 1, fee: int = 1
    ) -> str:
        return "paid"

    model = Script(pay(), "Done")
    pause = await paused(make_agent(store, model, payer([])).run("Go"))
    new = make_agent(store, model, changed)
    await (await moved(store, pause.run_id, new)).result()
    assert "denied" in model.results[0].content


async def test_only_a_run_at_rest_moves_and_only_within_its_preset_id(store):
    began, go = anyio.Event(), anyio.Event()

    async def slow(request):
        began.set()
        await go.wait()
        return "Done"

    run = await make_agent(store, Script(slow)).submit("Go")
    other, new = await store.get_run(run.id), make_agent(store, Script(), preset=SECOND)
    with pytest.raises(AgentMismatch, match="Only the revision may change"):
        await other.move_to(make_agent(store, Script(), preset=Preset("other", "1")))
    with pytest.raises(InvalidArgument):
        await other.move_to("assistant")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run.result)
        await began.wait()
        with pytest.raises(Conflict, match="being executed"):
            await other.move_to(new)
        go.set()
    with pytest.raises(Conflict, match="ended for good"):
        await other.move_to(new)


async def test_a_failed_turn_moves_until_a_later_turn_begins(store, clock):
    old, new = make_agent(store, Script()), make_agent(store, Script("Done"), preset=SECOND)
    first = await old.submit("One", conversation="chat")
    late = await old.submit(
        "Two", conversation="chat", when_busy="queue", budgets=Budgets(deadline=60)
    )
    last = await old.submit("Three", conversation="chat", when_busy="queue")
    clock.advance(61)
    assert (await late.info()).status == "failed"

    await moved(store, late.id, new)  # it may yet proceed, since the turn after it is only queued
    assert (await late.info()).preset == SECOND

    await first.cancel()
    assert not (await last.info()).queued
    with pytest.raises(Conflict, match="ended for good"):
        await late.move_to(old)


async def test_a_turn_that_fails_as_it_is_moved_lets_the_queued_one_begin(store, clock):
    old = make_agent(store, Script(pay()), payer([]))
    first = await paused(old.run("Pay", conversation="c", budgets=Budgets(deadline=60)))
    run = await store.get_run(first.run_id)
    queued = await old.submit("Hello", conversation="c", when_busy="queue")
    clock.advance(61)

    await run.move_to(make_agent(store, Script(), payer([]), preset=SECOND))

    assert ((await run.info()).status, (await queued.info()).queued) == ("failed", False)
