"""How far `remember` reaches, and what ends it."""

from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator

from purra_interaction import (
    ALL_SCOPES,
    Ask,
    Budgets,
    InvalidAnswer,
    NotFound,
    Preset,
    Question,
    ToolContext,
    tool,
)
from tests.support import Script, ask, call, make_agent, paused, resumed
from tests.support.gated import approved, approved_and_resumed, events_of, pay, payer

pytestmark = pytest.mark.anyio

CHILD = Preset("child", "1")


async def grant_pay(store):
    agent = make_agent(store, Script(pay(), "Done"), payer([]))
    await approved_and_resumed(store, agent, remember="always", by="ops")
    [grant] = await store.grants()
    return grant


@pytest.mark.parametrize("rule", [None, lambda arguments: True])
async def test_remembering_for_a_run_covers_that_tool_in_that_run_alone(reopen, rule):
    ledger, model = [], Script(pay("a"), pay("b"), call("wipe"))
    wipe = tool(name="wipe", risk="high")(lambda: None)
    agent = make_agent(reopen(), model, payer(ledger, needs_approval=rule), wipe)
    id = await approved(reopen(), agent, remember="run")
    assert (await paused(resumed(reopen(), agent, id))).requests[0].call.name == "wipe"
    assert (await paused(agent.run("Another"))).requests[0].call.name == "pay"
    assert (ledger, await reopen().grants()) == ([("a", 1), ("b", 1)], [])


@pytest.mark.parametrize("remember", ["run", "always"])
async def test_neither_a_parent_nor_a_child_inherits_a_permission(store, remember):
    ledger = []
    child = make_agent(None, Script(pay("child"), "Done"), payer(ledger), preset=CHILD)
    tools = payer(ledger), child.as_tool("child", "")
    down = make_agent(store, Script(pay("parent"), call("child", task="Go")), *tools)
    pause = await paused(approved_and_resumed(store, down, remember=remember))
    assert pause.requests[0].agent_path == ("assistant", "child")

    up = make_agent(
        store, Script(call("child", task="Go"), pay()), *tools, preset=Preset("up", "1")
    )
    pause = await paused(approved_and_resumed(store, up, remember=remember))
    assert pause.requests[0].agent_path == ("up",)
    assert ledger == [("parent", 1), ("child", 1)]


@pytest.mark.parametrize("remember", ["run", "always"])
async def test_remembering_settles_nothing_that_already_waits(store, remember):
    ledger = []
    agent = make_agent(store, Script([pay("a"), pay("b")], "Done"), payer(ledger))
    a, b = (await paused(agent.run("Go"))).requests
    await store.approve(a.id, remember=remember)
    assert (await paused(resumed(store, agent, a.id))).requests == [b]
    await store.deny(b.id)
    await resumed(store, agent, a.id)
    assert ledger == [("a", 1)]


async def test_a_grant_covers_later_runs_of_any_revision_and_the_log_names_it(reopen, clock):
    grant, ledger, store = await grant_pay(reopen()), [], reopen()
    assert (grant.scope, grant.preset_id, grant.tool) == ("default", "assistant", "pay")
    assert (grant.granted_by, grant.created_at) == ("ops", clock())
    model = Script(pay("b"), "Done")
    result = await make_agent(store, model, payer(ledger), preset=Preset("assistant", "2")).run(
        "Go"
    )
    [started] = await events_of(store, result.run_id, "tool_started")
    assert (ledger, started.allowed_by) == ([("b", 1)], grant.id)


async def test_a_grant_is_for_one_scope_preset_id_and_tool(reopen):
    everything, ledger = reopen(scope=ALL_SCOPES), []
    ours, theirs = everything.scoped("ours"), everything.scoped("theirs")
    agent = make_agent(ours, Script(pay()), payer(ledger))
    await everything.approve((await paused(agent.run("Go"))).request_id, remember="always")
    [grant] = await ours.grants()

    await paused(agent.run("Go", store=theirs))
    await paused(make_agent(ours, Script(pay()), payer(ledger), preset=CHILD).run("Go"))
    renamed = payer(ledger, name="pay2")
    await paused(make_agent(ours, Script(call("pay2", to="a")), renamed).run("Go"))
    with pytest.raises(NotFound):
        await theirs.revoke(grant.id)
    assert (ledger, await theirs.grants(), await everything.grants()) == ([], [], [grant])


async def test_a_rule_on_arguments_takes_no_grant_and_outranks_an_old_one(store):
    grant = await grant_pay(store)
    agent = make_agent(store, Script(pay()), payer([], needs_approval=lambda arguments: True))
    [request] = (await paused(agent.run("Go"))).requests
    assert request.call.can_remember == ("run",)
    await store.revoke(grant.id)
    with pytest.raises(InvalidAnswer, match="remember"):
        await store.approve(request.id, remember="always")
    assert await store.grants() == []


async def test_a_grant_never_answers_a_question(store):
    await grant_pay(store)
    asking = tool(name="pay", risk="high")(lambda: Ask(Question("code", "Code?")))
    pause = await paused(make_agent(store, Script([ask(), call("pay")]), asking).run("Go"))
    assert [request.kind for request in pause.requests] == ["question", "question"]


async def test_granting_twice_makes_one_grant_and_a_redelivery_does_not_revive_it(store):
    agent = make_agent(store, Script([pay("a"), pay("b")]), payer([]))
    requests = (await paused(agent.run("Go"))).requests
    for request in requests:
        await store.approve(request.id, remember="always", key="k")
    [grant] = await store.grants()
    assert await store.revoke(grant.id) == grant
    await store.approve(requests[0].id, remember="always", key="k")
    assert await store.grants() == []
    with pytest.raises(NotFound):
        await store.revoke(grant.id)


async def test_revoking_gates_the_next_call_of_a_run_that_is_executing(reopen):
    grant, ledger = await grant_pay(reopen()), []

    async def revoke_then_pay(request):
        await reopen().revoke(grant.id)
        return pay("b")

    await paused(make_agent(reopen(), Script(pay("a"), revoke_then_pay), payer(ledger)).run("Go"))
    assert ledger == [("a", 1)]


@pytest.mark.parametrize("revoked", [False, True])
async def test_a_call_handed_back_before_its_tool_began_still_needs_the_grant(store, revoked):
    grant, ledger = await grant_pay(store), []

    @tool(risk="high")
    def pay(ctx: ToolContext):
        ledger.append("paid")

    async def shut_down(scope, context):
        caller.cancel()
        await anyio.sleep_forever()

    model = Script(call("pay"), "Done")
    agent = make_agent(store, model, pay, deps=shut_down)
    run = await agent.submit("Go", budgets=Budgets(max_tool_calls=1))
    with anyio.CancelScope() as caller:
        await run.result()

    agent = make_agent(store, model, pay)
    run = await store.get_run(run.id, agent)
    if revoked:
        await store.revoke(grant.id)
        pause = await paused(run.result())
        assert (pause.requests[0].kind, ledger) == ("approval", [])
        await store.approve(pause.request_id)
    assert ((await run.result()).usage.tool_calls, ledger) == (1, ["paid"])


async def test_a_revoke_between_deciding_and_committing_a_start_still_holds(store, reopen):
    grant, ledger = await grant_pay(store), []

    def revoke_meanwhile(value):  # a validator runs after the grants have been read
        if standing := operator.sync.grants():
            operator.sync.revoke(standing[0].id)
        return value

    @tool
    def look(at: Annotated[int, AfterValidator(revoke_meanwhile)] = 0): ...

    operator = reopen()
    agent = make_agent(store, Script([call("look"), pay()]), payer(ledger), look)
    [request] = (await paused(agent.run("Go"))).requests
    assert (request.call.name, ledger) == (grant.tool, [])
