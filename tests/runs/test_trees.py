"""Agents as tools: child runs under one root."""

from pathlib import Path

import anyio
import pytest

from purra_interaction import (
    Agent,
    AgentMismatch,
    BudgetExceeded,
    Budgets,
    Conflict,
    DeadlineExceeded,
    InvalidArgument,
    ModelError,
    NotFound,
    Preset,
    Reply,
    RunCancelled,
    RunFailed,
    ToolContext,
    Usage,
    UserInputRequired,
    open_store,
    tool,
)
from tests.support import Script, ask, call, make_agent, paused, results_in, resumed
from tests.support.gated import pay, payer
from tests.support.processes import Child, preload
from tests.support.workers import working

pytestmark = pytest.mark.anyio
preload(__name__)


def child(name, model, *tools, revision="1", **options):
    agent = make_agent(None, model, *tools, preset=Preset(name, revision), **options)
    return agent.as_tool(name, "Helps.")


def task(name):
    return call(name, task=f"Be {name}")


def echo(request):
    return "|".join(result.content for result in results_in(request.messages))


def lead(store, *children, **options):
    """An agent that calls all its children in one round, and replies with what they said."""
    model = Script([task(each.name) for each in children], echo)
    return make_agent(store, model, *children, **options)


async def children_of(store, run_id, **only):
    return {info.preset.id: info for info in await store.list_runs(parent=run_id, **only)}


# Across processes


class Ledger:
    def __init__(self, path):
        self.path = Path(path)

    def append(self, line):
        with self.path.open("a") as file:
            print(line, file=file)


def deep(store, ledger):
    clerk = child("clerk", Script(pay(), echo), payer(ledger))
    return lead(store, child("office", Script(task("clerk"), echo), clerk))


def wide(store, ledger):
    a = child("a", Script(pay(), echo), payer(ledger, risk="low"))
    return lead(store, a, child("b", Script(ask(), ask(), "b is done")))


def execute(line, db, build, ledger):
    try:
        return build(open_store(db), Ledger(ledger)).sync.run("Go", key="the run")
    except UserInputRequired as pause:
        return pause.requests


def in_new_process(*args):
    process = Child(execute, *args)
    heard = process.hear()
    process.process.join()
    return heard


def test_a_grandchilds_approval_outlives_every_process(db, store, tmp_path):
    ledger = tmp_path / "ledger"
    [request] = in_new_process(db, deep, ledger)
    assert store.sync.list_pending() == [request]
    assert request.agent_path == ("assistant", "office", "clerk")
    assert request.run_id != request.root_run_id and not ledger.exists()
    store.sync.approve(request.id)
    for _ in range(2):
        assert in_new_process(db, deep, ledger).output == "paid a"
    assert ledger.read_text() == "('a', 1)\n"


def test_a_finished_child_never_runs_again_while_its_sibling_pauses(db, store, tmp_path):
    ledger = tmp_path / "ledger"
    for _ in range(2):
        [request] = in_new_process(db, wide, ledger)
        assert request.agent_path == ("assistant", "b")
        store.sync.answer(request.id, answers={"env": "x"})
    result = in_new_process(db, wide, ledger)
    assert (result.output, result.usage.model_calls) == ("paid a|b is done", 7)
    assert ledger.read_text() == "('a', 1)\n"


# Running and pausing


async def test_children_run_side_by_side_and_report_in_call_order(store):
    b_began = anyio.Event()

    async def after_b(request):
        await b_began.wait()
        return "a"

    b = child("b", Script(lambda request: b_began.set() or "b"))
    with anyio.fail_after(30):
        assert (await lead(store, child("a", Script(after_b)), b).run("Go")).output == "a|b"


async def test_a_child_gets_its_task_and_the_context_but_its_own_instructions_and_deps(store):
    @tool
    def look(ctx: ToolContext):
        return f"{ctx.run_id} {ctx.context} {ctx.deps}"

    model = Script(call("look"), echo)
    a = child("a", model, look, instructions="Look.", deps="mine")
    result = await lead(store, a, deps="theirs").run("Go", context="shared")
    [info] = await store.list_runs(parent=result.run_id)
    assert result.output == f"{info.id} shared mine"
    assert [message.text for message in model.requests[0].messages] == ["Be a"]
    assert model.requests[0].instructions == "Look."


async def test_the_root_goes_on_only_when_every_childs_request_is_settled(store):
    ledger = []
    a = child("a", Script(pay(), echo), payer(ledger))
    agent = lead(store, a, child("b", Script(ask(), "b")))
    requests = {r.agent_path[-1]: r.id for r in (await paused(agent.run("Go"))).requests}
    await store.approve(requests["a"])
    assert (await paused(resumed(store, agent, requests["a"]))).request_id == requests["b"]
    assert ledger == []
    await store.answer(requests["b"], answers={"env": "x"})
    assert (await resumed(store, agent, requests["a"])).output == "paid a|b"


async def test_an_approval_remembered_for_a_run_does_not_cover_its_sibling(store):
    a = child("a", Script(pay(), pay(), "done"), payer(ledger := []))
    agent = make_agent(store, Script(task("a"), task("a"), "done"), a)
    first = await store.approve((await paused(agent.run("Go"))).request_id, remember="run")
    [second] = (await paused(resumed(store, agent, first.id))).requests
    assert len(ledger) == 2 and second.run_id != first.run_id


async def test_a_childs_failure_is_an_error_result_and_is_final(store):
    agent = lead(store, child("a", Script(lambda request: 1 / 0)), child("b", Script(ask(), "b")))
    pause = await paused(agent.run("Go"))
    a = await store.get_run((await children_of(store, pause.run_id))["a"].id)
    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        await a.result()
    with pytest.raises(Conflict, match=f"Only its root, {pause.run_id}"):
        await a.proceed()
    await store.answer(pause.request_id, answers={"env": "x"})
    failed, fine = results_in((await resumed(store, agent, pause.request_id)).messages)
    assert failed.is_error and "ZeroDivisionError" in failed.content and not fine.is_error


async def test_a_childs_reply_past_the_limit_of_a_result_is_an_error_result(store):
    agent = lead(store, child("a", Script(Reply("x" * (8 * 2**20 + 1), usage=Usage(1, 1)))))
    [result] = results_in((await agent.run("Go")).messages)
    assert (result.is_error, len(result.content) < 200) == (True, True)
    assert "ran, result unavailable" in result.content


async def test_children_are_listed_under_their_parent_and_have_handles(store, reopen):
    b = child("b", Script(task("c"), echo), child("c", Script(ask(), "c")))
    agent = lead(store, child("a", Script("a")), b)
    pause = await paused(agent.run("Go", conversation="chat"))
    [root] = await store.list_runs()
    a, b = await store.list_runs(parent=root.id)
    [c] = await store.list_runs(parent=b.id)
    assert [info.status for info in (a, b, c)] == ["completed", "waiting", "waiting"]
    assert (c.id, c.parent_run_id, c.root_run_id) == (pause.requests[0].run_id, b.id, root.id)
    assert [info.usage.model_calls for info in (root, a, b, c)] == [4, 1, 2, 1]
    assert (await (await store.get_run(a.id)).result()).output == "a"

    async def listed(**only):
        return "".join(await children_of(store, root.id, **only))

    assert [await listed(limit=1), await listed(after=a.id)] == ["a", "b"]
    assert [await listed(status="waiting"), await listed(newest_first=True)] == ["b", "ba"]
    assert [await listed(conversation=name) for name in ("chat", "other")] == ["ab", ""]
    assert await listed(runnable=True) == ""
    await store.answer(pause.request_id, answers={"env": "x"})
    assert [await listed(runnable=True), await listed(runnable=False)] == ["b", "a"]
    assert (await (await store.get_run(c.id, agent)).result()).output == "c"
    for viewer, parent in ((reopen(scope="other"), b.id), (store, "")):
        with pytest.raises(NotFound):
            await viewer.list_runs(parent=parent)


# Budgets


async def test_parallel_children_cannot_overspend_tokens(store):
    caps = []

    def greedy(request):
        caps.append(request.max_output_tokens)
        return Reply("done", usage=Usage(0, request.max_output_tokens))

    children = [child(name, Script(greedy), max_reply_tokens=40) for name in "abcd"]
    run = await lead(store, *children).submit("Go", budgets=Budgets(max_generation_tokens=105))
    with pytest.raises(BudgetExceeded):
        await run.result()
    assert (caps, (await run.info()).usage.output_tokens) == ([40, 40, 20], 105)


@pytest.mark.parametrize("budget", ["max_generation_tokens", "max_total_tokens"])
async def test_a_child_waits_for_a_siblings_reservation_and_gets_what_is_left(store, budget):
    a, b = Script("a"), Script("b")
    agent = lead(store, child("a", a), child("b", b))
    assert (await agent.run("Go", budgets=Budgets(**{budget: 100}))).output == "a|b"
    caps = [model.requests[0].max_output_tokens for model in (a, b)]
    assert caps == ([95, 90] if budget == "max_generation_tokens" else [85, 70])


async def test_a_child_waits_for_its_full_share_rather_than_take_a_siblings_leavings(store):
    models = {name: Script(name) for name in "ab"}
    children = [child(name, model, max_reply_tokens=40) for name, model in models.items()]
    await lead(store, *children).run("Go", budgets=Budgets(max_generation_tokens=50))
    assert [model.requests[0].max_output_tokens for model in models.values()] == [40, 40]


@pytest.mark.parametrize(
    ("budget", "limit"), [("max_model_calls", 3), ("max_tool_calls", 4), ("max_requests", 2)]
)
async def test_children_share_the_roots_counts_and_go_on_when_it_is_extended(store, budget, limit):
    agent = lead(store, *(child(name, Script(ask(), name)) for name in "abc"))
    budgets = Budgets(**{budget: limit}, on_exhausted="ask")
    pause = await paused(agent.run("Go", budgets=budgets))
    [spent] = [request for request in pause.requests if request.budget]
    assert (spent.budget.used, spent.agent_path) == (limit, ("assistant",))
    await store.approve(spent.id, extend=10)
    for _ in range(2):
        for request in await store.list_pending(state="waiting"):
            await store.answer(request.id, answers={"env": "x"})
        try:
            result = await resumed(store, agent, spent.id)
        except UserInputRequired:
            result = None
    assert (result.output, result.usage.model_calls) == ("a|b|c", 8)


async def test_the_deadline_fails_the_whole_tree_and_proceeding_keeps_its_children(store, clock):
    agent = deep(store, ledger := [])
    run = await agent.submit("Go", budgets=Budgets(deadline=60))
    [request] = (await paused(run.result())).requests
    clock.advance(60)
    for handle in (run, await store.get_run(request.run_id)):
        with pytest.raises(DeadlineExceeded):
            await handle.result()
    assert await store.list_pending() == []
    await run.proceed(Budgets(deadline=60))
    [again] = (await paused(run.result())).requests
    await store.approve(again.id)
    assert (await run.result()).output == "paid a"
    assert (again.run_id, len(ledger)) == (request.run_id, 1)


# Cancelling


@pytest.mark.parametrize("through", ["run", "request"])
async def test_cancelling_the_root_cancels_all_that_has_not_ended(store, through):
    b = child("b", Script(task("c")), child("c", Script(ask())))
    pause = await paused(lead(store, child("a", Script("a")), b).run("Go"))
    run = await store.get_run(pause.run_id)
    await (run.cancel() if through == "run" else store.cancel(pause.request_id))
    a, b = await store.list_runs(parent=run.id)
    [c] = await store.list_runs(parent=b.id)
    assert [info.status for info in (a, b, c)] == ["completed", "cancelled", "cancelled"]
    assert await store.list_pending() == []


async def test_cancelling_a_child_cancels_those_below_it_and_tells_its_parent(store):
    run = await deep(store, ledger := []).submit("Go")
    [request] = (await paused(run.result())).requests
    [office] = await store.list_runs(parent=run.id)
    for _ in range(2):
        assert (await (await store.get_run(office.id)).cancel()).status == "cancelled"
    assert ((await store.get(request.id)).state, (await run.info()).status) == (
        "cancelled",
        "ready",
    )
    [told] = results_in((await run.result()).messages)
    assert (told.content, told.is_error, ledger) == ("The agent was cancelled.", True, [])
    clerk = await store.get_run(request.run_id)
    assert (await clerk.info()).status == "cancelled"
    with pytest.raises(RunCancelled):
        await clerk.result()


@pytest.mark.parametrize("target", ["child", "root"])
async def test_a_cancel_from_elsewhere_cuts_a_running_childs_tool_short(store, reopen, target):
    other, cut = reopen(), []

    @tool
    async def wire(ctx: ToolContext):
        try:
            await (await other.get_run(ctx.run_id if target == "child" else run.id)).cancel()
            await anyio.sleep_forever()
        finally:
            cut.append(True)

    agent = lead(store, child("a", Script(call("wire")), wire), child("b", Script("b")))
    run = await agent.submit("Go")
    with anyio.fail_after(30):
        if target == "root":
            with pytest.raises(RunCancelled):
                await run.result()
        else:
            assert (await run.result()).output.endswith("may or may not have had effect: wire.|b")
    assert [call.name for call in (await run.info()).uncertain_calls] == ["wire"]
    assert (cut, await store.list_pending()) == ([True], [])


async def test_cancelling_a_child_in_mid_reply_frees_its_reservation(store, reopen):
    async def hang(request):
        other = reopen()
        await (await other.get_run((await children_of(other, run.id))["a"].id)).cancel()
        await anyio.sleep_forever()

    agent = lead(store, child("a", Script(hang)), child("b", Script("b")))
    run = await agent.submit("Go", budgets=Budgets(max_generation_tokens=100))
    with anyio.fail_after(30):
        assert (await run.result()).output == "The agent was cancelled.|b"


@pytest.mark.parametrize("today", [[], [child("a", Script(), revision="2")]], ids=["gone", "new"])
async def test_cancelling_a_child_that_no_longer_fits_lets_the_root_go_on(store, today):
    [request] = (await paused(lead(store, child("a", Script(ask()))).run("Go"))).requests
    agent = make_agent(store, Script(None, echo), *today)
    with pytest.raises(AgentMismatch):
        await store.resume(agent, request.id)
    await (await store.get_run(request.run_id)).cancel()
    assert (await resumed(store, agent, request.id)).output == "The agent was cancelled."


async def test_a_worker_that_skipped_a_tree_takes_it_up_once_that_child_is_cancelled(store):
    [request] = (await paused(lead(store, child("a", Script(ask()))).run("Go"))).requests
    await store.answer(request.id, answers={"env": "x"})
    root = await store.get_run(request.root_run_id)
    async with working(make_agent(store, Script(None, echo))):
        while not (await root.info()).reason:
            await anyio.sleep(0.005)
        await (await store.get_run(request.run_id)).cancel()
        assert (await root.wait()).output == "The agent was cancelled."


# Limits and definitions


async def test_a_sixth_level_is_an_error_result(store):
    below = child("6", Script("too deep"))
    for level in "5432":
        below = child(level, Script(task(below.name), echo), below)
    result = await lead(store, below).run("Go")
    assert "at most 5 deep" in result.output and result.usage.model_calls == 10


async def test_a_run_past_the_two_hundredth_is_an_error_result(store):
    a = child("a", Script("a"))
    agent = make_agent(store, Script([task("a")] * 200, "done"), a)
    result = await agent.run("Go", budgets=Budgets(max_model_calls=None))
    [refused] = [each for each in results_in(result.messages) if each.is_error]
    assert "200 agent runs" in refused.content
    assert len(await store.list_runs(parent=result.run_id, limit=500)) == 199


async def test_a_bad_task_is_an_error_result_and_begins_no_run(store):
    calls = [call("a"), call("a", task=" "), call("a", task=True), call("a", task="x", more=1)]
    result = await make_agent(store, Script(calls, "done"), child("a", Script())).run("Go")
    assert [each.is_error for each in results_in(result.messages)] == [True] * 4
    assert await store.list_runs(parent=result.run_id) == []


def test_a_cycle_or_two_tools_of_one_name_is_refused_when_the_agent_is_defined():
    a = child("a", Script())
    with pytest.raises(InvalidArgument, match="itself among its children"):
        child("a", Script(), child("b", Script(), a))
    with pytest.raises(InvalidArgument, match="two tools named a"):
        make_agent(None, Script(), a, tool(name="a")(lambda: ""))
    with pytest.raises(InvalidArgument, match="as_tool"):
        make_agent(None, Script(), Agent(Script(), Preset("a", "1")))


async def test_a_failed_childs_error_does_not_advise_proceeding(store):
    result = await lead(store, child("a", Script(lambda request: 1 / 0))).run("Go")
    [failed] = await store.list_runs(parent=result.run_id)
    with pytest.raises(ModelError, match="Its parent was told"):
        await (await store.get_run(failed.id)).result()


async def test_a_child_of_a_failed_root_says_why(store, clock):
    agent = lead(store, child("a", Script(ask())))
    pause = await paused(agent.run("Go", budgets=Budgets(deadline=60)))
    clock.advance(60)
    [info] = await store.list_runs(parent=pause.run_id)
    assert (info.status, info.error_code) == ("failed", "deadline_exceeded")
