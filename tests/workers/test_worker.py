"""What a worker takes up, what it outlives, and how it stops."""

import logging
import signal
from concurrent.futures import Future
from pathlib import Path

import anyio
import pytest

from purra_interaction import (
    ALL_SCOPES,
    Budgets,
    Conflict,
    InvalidArgument,
    Preset,
    StorageError,
    ToolContext,
    Worker,
    open_store,
    tool,
)
from purra_interaction.concurrency.tasks import background
from purra_interaction.runtime.executor import runner
from purra_interaction.runtime.worker import stale
from purra_interaction.storage.operations import claims, leases
from tests.support import ON_BOTH_LOOPS, Script, ask, call, make_agent, paused
from tests.support.workers import Gate, eventually, status, stored, work_off, working

pytestmark = ON_BOTH_LOOPS

NEXT = Preset("assistant", "2")


@pytest.fixture(autouse=True)
def _log_everything(caplog):
    caplog.set_level(logging.INFO, "purra_interaction")


def logged(caplog, text):
    return [record.levelname for record in caplog.records if text in record.getMessage()]


# What it takes up


async def test_each_run_gets_the_agent_and_revision_that_it_began_with(store):
    presets = [Preset("assistant", "1"), NEXT, Preset("billing", "1"), Preset("unlisted", "1")]
    agents = [make_agent(store, Script(str(preset)), preset=preset) for preset in presets]
    *runs, unlisted = [await agent.submit("Go") for agent in agents]
    await work_off(agents[:3])
    assert [(await run.wait(0)).output for run in runs] == list(map(str, presets[:3]))
    assert await status(unlisted) == "ready"


async def test_it_serves_its_own_scope_or_all_of_them(reopen):
    everything, served = reopen(scope=ALL_SCOPES), []

    @tool
    async def note(ctx: ToolContext) -> None:
        """Note the scope."""
        served.append(ctx.scope)

    agent = make_agent(None, Script(call("note"), "done"), note)
    for scope in "abc":
        await agent.submit("Go", store=everything.scoped(scope))
    await work_off(agent, everything.scoped("b"))
    assert served == ["b"]
    await work_off(agent, everything)
    assert sorted(served) == ["a", "b", "c"]


async def test_it_hears_of_runs_and_answers_from_another_store(store, reopen):
    other, script = reopen(), Script(ask(), "done")
    async with working(make_agent(store, script)):
        run = await make_agent(other, script).submit("Go")
        pause = await paused(run.wait())
        await other.answer(pause.request_id, answers={"env": "staging"})
        assert (await run.wait()).output == "done"


async def test_it_executes_no_more_than_its_concurrency_oldest_first(store, clock):
    gate, runs = Gate(), []
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    for _ in range(7):
        runs.append(await agent.submit("Go"))
        clock.advance(1)
    async with working(agent, concurrency=3):
        await eventually(lambda: gate.inside >= 3)
        assert [await status(run) for run in runs] == ["running"] * 3 + ["ready"] * 4
        gate.opened.set()
        assert [(await run.wait()).output for run in runs] == ["done"] * 7
    assert (gate.most, gate.started) == (3, 7)


async def test_until_idle_includes_runs_that_its_runs_submit(store):
    second = make_agent(store, Script("done"), preset=NEXT)

    @tool
    async def delegate() -> str:
        """Submit another."""
        return (await second.submit("Go on")).id

    first = make_agent(store, Script(call("delegate"), ask()), delegate)
    await first.submit("Go")
    await work_off([first, second], concurrency=1)
    assert [info.status for info in await store.list_runs()] == ["waiting", "completed"]


async def test_a_ready_run_is_taken_up_after_the_clock_is_set_back(store, clock):
    agent = make_agent(store, Script("done"))
    run = await agent.submit("Go")
    clock.advance(-3600)
    await work_off(agent)
    assert await status(run) == "completed"


async def test_racing_result_and_other_workers_executes_each_run_once(store, reopen):
    gate, outputs, script = Gate(), [], Script(call("hold"), "done")
    gate.opened.set()
    agent = make_agent(store, script, gate.tool)

    async def submit_and_race():
        outputs.append((await agent.run("Go")).output)

    async with working(agent), working(agent, reopen()), anyio.create_task_group() as tasks:
        for _ in range(20):
            tasks.start_soon(submit_and_race)
    assert (outputs, gate.started, len(script.requests)) == (["done"] * 20, 20, 40)


async def test_it_applies_an_expiry_that_comes_while_it_idles(store, clock):
    script = Script(ask(), "done")
    agent = make_agent(store, script, request_timeout=60)
    await paused(agent.run("Go"))
    async with working(agent):
        clock.advance(61)
        await eventually(lambda: len(script.requests) == 2)
    assert "expired" in script.results[0].content


async def test_it_applies_a_deadline_even_when_it_has_no_room(store, clock):
    gate = Gate()
    busy = make_agent(store, Script(call("hold")), gate.tool, preset=NEXT)
    await paused(make_agent(store, Script(ask())).run("Go", budgets=Budgets(deadline=5)))
    await busy.submit("Go")
    async with working(busy, concurrency=1):
        await gate.holds()
        clock.advance(6)
        while not await stored(store, "SELECT id FROM purra_runs WHERE status = 'failed'"):
            await anyio.sleep(0.01)
    assert (await store.list_runs("failed"))[0].error_code == "deadline_exceeded"


# What it outlives


@pytest.mark.parametrize("fault", ["revision", "tool"])
async def test_a_mismatched_run_is_tried_once_and_left_for_the_right_agent(
    store, caplog, monkeypatch, fault
):
    """Each worker tries a run of its own revision. Only the first looks at one of another."""
    monkeypatch.setattr(stale, "_PAUSE", 0.1)
    tries = 30 if fault == "tool" else 1
    gate, script = Gate(risk="high"), Script(call("hold"), "done")
    gate.opened.set()
    right = make_agent(store, script, gate.tool)
    wrong = make_agent(store, Script(ask()), **({"preset": NEXT} if fault == "revision" else {}))
    pause = await paused(right.run("Go"))
    await store.approve(pause.request_id)
    run = await store.get_run(pause.run_id)
    before = await run.events()

    async with background() as tasks:
        for _ in range(30):
            tasks.start_soon(Worker(wrong).run)
        await eventually(lambda: len(logged(caplog, "Skipping run")) >= tries)
        await paused((await wrong.submit("Meanwhile")).wait(30))
    info = await run.info()
    assert info.status == "ready" and "hold" in info.reason and "ask_user" in info.reason
    assert logged(caplog, f"Skipping run {run.id}") == ["ERROR"] * tries
    assert await run.events() == before

    await work_off(right)
    info = await run.info()
    assert (info.status, info.reason, gate.started) == ("completed", None, 1)


async def test_it_outlives_and_logs_a_run_that_fails(store, caplog):
    def reply(request):
        if request.messages[0].text == "bad":
            raise RuntimeError("no such model")
        return "done"

    agent = make_agent(store, Script(reply))
    bad, good = await agent.submit("bad"), await agent.submit("good")
    await work_off(agent, concurrency=1)
    assert [await status(bad), await status(good)] == ["failed", "completed"]
    assert logged(caplog, f"Run {bad.id} failed") == ["WARNING"]
    assert logged(caplog, f"Run {good.id} is completed") == ["INFO"]


async def test_it_skips_a_damaged_run(store):
    agent = make_agent(store, Script("done"))
    bad = await agent.submit("Go")
    await stored(store, "UPDATE purra_journal SET body = '{'")
    good = await agent.submit("Go")
    await work_off(agent, concurrency=1)
    assert await status(good) == "completed"
    assert "damaged" in (await bad.info()).reason


async def test_it_leaves_a_run_of_a_newer_release_whole_and_says_so(store):
    agent = make_agent(store, Script("done"))
    newer = await agent.submit("Go")
    await stored(store, """UPDATE purra_journal SET body = '{"later":1,' || substr(body, 2)""")
    await work_off(agent)
    info = await newer.info()
    assert (info.status, "Upgrade" in info.reason, "backup" in info.reason) == (
        "ready",
        True,
        False,
    )
    await stored(store, """UPDATE purra_journal SET body = replace(body, '"later":1,', '')""")
    await work_off(agent)
    assert await status(newer) == "completed"


async def test_two_workers_do_not_take_turns_at_a_run_that_breaks_them(store, monkeypatch, caplog):
    def broken(self, tasks):
        raise ZeroDivisionError

    monkeypatch.setattr(runner.Runner, "launch", broken)
    agent = make_agent(store, Script("done"))
    run = await agent.submit("Go")
    async with working(agent), working(agent):
        both = "SELECT id FROM purra_runs WHERE skipped_by LIKE 'worker%worker%' AND owner IS NULL"
        while not await stored(store, both):
            await anyio.sleep(0.01)
    assert logged(caplog, "Skipping run") == ["ERROR"] * 2
    assert "ZeroDivisionError" in (await run.info()).reason


async def test_it_outlives_an_outage_and_logs_it_once(store, monkeypatch, caplog):
    agent, refused = make_agent(store, Script("done")), []
    run, claim = await agent.submit("Go"), claims.claim

    def refuse_twice(*args):
        if len(refused) < 2:
            refused.append(True)
            raise StorageError("The disk is full.")
        return claim(*args)

    monkeypatch.setattr(claims, "claim", refuse_twice)
    monkeypatch.setattr("purra_interaction.runtime.worker.dispatcher._BACK_OFF", 0)
    await work_off(agent)
    assert await status(run) == "completed"
    assert logged(caplog, "The disk is full") == ["WARNING"]
    assert logged(caplog, "works again") == ["INFO"]


async def test_a_run_is_tried_again_after_its_commits_fail(store, monkeypatch, caplog):
    agent, commit = make_agent(store, Script("done")), leases.commit
    run = await agent.submit("Go")

    def refuse_until_given_up(*args):
        if not logged(caplog, "will be tried again"):
            raise StorageError("The disk is full.")
        return commit(*args)

    monkeypatch.setattr(leases, "commit", refuse_until_given_up)
    monkeypatch.setattr(runner, "_RETRY_PAUSES", (0,))
    monkeypatch.setattr("purra_interaction.runtime.worker.dispatcher._BACK_OFF", 0)
    await work_off(agent)
    assert await status(run) == "completed"


async def test_a_claim_that_was_stored_but_reported_as_failed_is_undone(store, monkeypatch):
    agent, database = make_agent(store, Script("done")), store._backend.database
    run = await agent.submit("Go")

    def lose_the_reply(operation):
        monkeypatch.undo()
        lost = Future()
        database.write(operation).add_done_callback(lambda _: lost.set_exception(StorageError("?")))
        return lost

    monkeypatch.setattr(database, "write", lose_the_reply)
    await work_off(agent)
    assert await status(run) == "completed"


# How it stops


async def test_stop_lets_a_running_tool_finish_and_starts_nothing_more(store, caplog):
    gate, script = Gate(), Script(call("hold"), "done")
    agent = make_agent(store, script, gate.tool)
    run = await agent.submit("Go")
    async with working(agent) as worker, anyio.create_task_group() as tasks:
        await gate.holds()
        tasks.start_soon(worker.stop)
        await eventually(lambda: logged(caplog, "Stopping"))
        later = await agent.submit("Later")
        gate.opened.set()
    assert [await status(run), await status(later), len(script.requests)] == ["ready", "ready", 1]
    assert await store.list_pending() == []
    assert (await run.result()).output == "done"
    assert (gate.started, script.results[0].content) == (1, "held")


async def test_a_tool_that_outlasts_a_shortened_grace_is_left_to_a_person(store, caplog):
    gate = Gate()
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    run = await agent.submit("Go")
    async with working(agent) as worker, anyio.create_task_group() as tasks:
        await gate.holds()
        tasks.start_soon(worker.stop, None)
        await eventually(lambda: logged(caplog, "Stopping"))
        await worker.stop(grace=0.01)
        assert [request.kind for request in await store.list_pending()] == ["reconcile"]
    await work_off(agent)
    assert (await status(run), gate.started) == ("waiting", 1)


async def test_cancelling_its_task_hands_its_runs_back(store):
    gate = Gate(idempotent=True)
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    run = await agent.submit("Go")
    async with working(agent):
        await gate.holds()
    assert (await status(run), gate.inside) == ("ready", 0)


async def test_closing_the_store_drains_its_worker(store, reopen, caplog):
    gate = Gate()
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    await agent.submit("Go")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(Worker(agent).run)
        await gate.holds()
        tasks.start_soon(store.aclose)
        await eventually(lambda: logged(caplog, "Stopping"))
        gate.opened.set()
    other = reopen()
    assert [info.status for info in await other.list_runs()] == ["ready"]
    assert await other.list_pending() == []


async def test_a_worker_stopped_before_it_runs_takes_nothing(store):
    agent = make_agent(store, Script("done"))
    run, worker = await agent.submit("Go"), Worker(agent)
    await worker.stop()
    await worker.run()
    assert await status(run) == "ready"


async def test_a_blocking_worker_is_stopped_from_another_thread(store):
    agent = make_agent(store, Script("done"))
    worker = Worker(agent)
    async with background() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, worker.sync.run)
        assert (await (await agent.submit("Go")).wait(30)).output == "done"
        with pytest.raises(Conflict, match="already running"):
            await worker.run()
        await anyio.to_thread.run_sync(worker.sync.stop)


async def test_a_signal_handler_on_the_workers_thread_can_stop_it(store):
    @tool
    async def interrupt() -> None:
        """Get a signal."""
        signal.raise_signal(signal.SIGUSR1)

    agent = make_agent(store, Script(call("interrupt"), "done"), interrupt)
    run, worker = await agent.submit("Go"), Worker(agent)
    before = signal.signal(signal.SIGUSR1, lambda *_: worker.sync.stop())
    try:
        await worker.run()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert await status(run) == "ready"


async def test_bad_arguments_are_refused(store, reopen):
    agent, script = make_agent(store, Script()), Script()
    for match, arguments in {
        "at least one": ([],),
        "takes agents": ("app:agent",),
        "must be like open_store": (agent, "agent.db"),
        "concurrency": (agent, None, 0),
        "Two agents": ([agent, make_agent(store, script)],),
        "no store": (make_agent(None, script),),
        "different stores": ([agent, make_agent(reopen(scope="b"), script, preset=NEXT)],),
    }.items():
        with pytest.raises(InvalidArgument, match=match):
            Worker(*arguments)
    for per_scope in (0, -1, 1.5, True, "2"):
        with pytest.raises(InvalidArgument, match="`per_scope` must be a whole number"):
            Worker(agent, per_scope=per_scope)
    with pytest.raises(InvalidArgument, match="grace"):
        await Worker(agent).stop(grace=-1)


async def test_a_damaged_run_past_its_deadline_is_reported_once(store, clock, caplog):
    await make_agent(store, Script()).submit("Go", budgets=Budgets(deadline=5))
    await stored(store, "UPDATE purra_journal SET body = '{'")
    clock.advance(6)
    for _ in range(5):
        await store.list_pending()
    assert caplog.text.count("Could not store an expiry") == 1


@pytest.mark.on("sqlite")
async def test_one_file_under_two_names_is_one_store(db, monkeypatch):
    monkeypatch.chdir(Path(db).parent)
    async with open_store(db) as absolute, open_store(Path(db).name) as relative:
        first = make_agent(absolute, Script("done"))
        second = make_agent(relative, Script("done"), preset=Preset("second", "1"))
        runs = [await first.submit("Go"), await second.submit("Go")]
        await work_off([first, second])
        assert [await status(run) for run in runs] == ["completed", "completed"]
