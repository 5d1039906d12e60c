"""A live executor keeps its runs and their results, whatever the database does meanwhile."""

import threading

import anyio
import pytest

from purra_interaction import ModelError, StorageError, tool
from purra_interaction.concurrency.tasks import background
from purra_interaction.runtime.executor import runner, takeover
from purra_interaction.storage.operations import control, leases
from purra_interaction.storage.records import rows
from tests.storage.postgres.helpers import holding
from tests.support import Script, call, make_agent
from tests.support.workers import PATIENCE, Gate, eventually, stored, work_off, working

pytestmark = pytest.mark.anyio

HUGE = "x" * 50_000


class Disk:
    """Refuses an executor's commits that are larger than `room`, and its renewals if that is 0."""

    def __init__(self, monkeypatch):
        self.room, self.refused = float("inf"), 0
        commit, renew = leases.commit, leases.renew

        def limited(tx, lease, draft, *rest):
            if len(repr(draft.entries)) > self.room:
                self.refused += 1
                raise StorageError("The disk is full.")
            return commit(tx, lease, draft, *rest)

        monkeypatch.setattr(leases, "commit", limited)
        monkeypatch.setattr(leases, "renew", lambda tx, lease: self.room and renew(tx, lease))
        monkeypatch.setattr(runner, "_RETRY_PAUSES", (0.001,))


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@tool(idempotent=True)
async def export() -> str:
    """Export."""
    return HUGE


async def renewed(store, clock, count):
    """Move the clock, and wait until so many leases reach past the old ones."""
    [(end,)] = await stored(store, "SELECT max(runnable_at) FROM purra_runs")
    clock.advance(11)
    with anyio.fail_after(PATIENCE):
        later = f"SELECT id FROM purra_runs WHERE runnable_at > {end}"
        while len(await stored(store, later)) < count:
            await anyio.sleep(0.01)


async def test_a_result_is_held_whole_until_the_disk_has_room(store, disk):
    @tool
    async def pay() -> str:
        """Pay."""
        disk.room = 0
        return HUGE

    script = Script(call("pay"), "done")
    agent = make_agent(store, script, pay)
    run = await agent.submit("Go")
    async with working(agent):
        await eventually(lambda: disk.refused > 20)
        disk.room = float("inf")
        assert (await run.wait()).output == "done"
    assert script.results[0].content == HUGE


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("ending", ["stop", "close", "cancel"])
async def test_holding_a_result_can_be_ended(store, disk, ending):
    gate = Gate()
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    run = await agent.submit("Go")
    async with working(agent) as worker:
        await gate.holds()
        disk.room = 0
        gate.opened.set()
        await eventually(lambda: disk.refused > 5)
        await {"stop": lambda: worker.stop(0), "close": store.aclose, "cancel": run.cancel}[
            ending
        ]()
        await worker.stop(None)
    assert gate.started == 1


async def test_the_model_is_told_of_results_that_never_fit(store, disk):
    disk.room, script = 20_000, Script([call("export"), call("export")], "done")
    with anyio.fail_after(PATIENCE):
        assert (await make_agent(store, script, export).run("Go")).output == "done"
    assert ["The tool ran" in result.content for result in script.results] == [True, True]


async def test_failing_reads_do_not_show_a_result_to_be_too_large(store, disk, monkeypatch):
    disk.room, script, snapshot = 20_000, Script(call("export"), "done"), leases.snapshot
    # Just enough, with the one refused commit, for the next try to leave the result out.
    errors = [StorageError("No reads.")] * (len(runner._RETRY_PAUSES) + runner._REFUSALS - 1)

    def failing(*args, **kwargs):
        if disk.refused and errors:
            disk.room = float("inf")
            raise errors.pop()
        return snapshot(*args, **kwargs)

    monkeypatch.setattr(leases, "snapshot", failing)
    await make_agent(store, script, export).run("Go")
    assert not errors
    assert script.results[0].content == HUGE


async def test_a_reply_that_never_fits_fails_its_run(store, disk):
    disk.room, script = 20_000, Script(HUGE)
    with anyio.fail_after(PATIENCE), pytest.raises(ModelError, match="no room"):
        await make_agent(store, script).run("Go")
    assert len(script.requests) == 1


@pytest.mark.parametrize("taker", ["worker", "result", "change"])
async def test_an_owner_may_renew_a_lease_that_lapsed_in_a_stall(
    store, reopen, clock, disk, monkeypatch, taker
):
    gate, other, still_lapsed = Gate(), reopen(), leases.still_lapsed
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    run = await agent.submit("Go")

    def end_the_stall(tx, seen):
        disk.room = float("inf")
        return still_lapsed(tx, seen)

    monkeypatch.setattr(leases, "still_lapsed", end_the_stall)
    monkeypatch.setattr(takeover, "_CHANCES", 1000)
    monkeypatch.setattr(takeover, "_GRACE", PATIENCE)
    async with working(agent), background() as tasks:
        await gate.holds()
        disk.room = 0
        clock.advance(31)
        if taker == "worker":
            await work_off(agent, other)
        elif taker == "result":
            tasks.start_soon(run.result)
            await eventually(lambda: disk.room)
        else:
            await other._backend.write(
                lambda tx: control.change_tree(tx, rows.root(tx, None, run.id, lock=True))
            )
        disk.room = float("inf")
        await renewed(other, clock, 1)
        gate.opened.set()
        assert (await run.wait()).output == "done"


@pytest.mark.on("postgres")
async def test_a_locked_row_holds_up_no_renewal(db, store, reopen, clock):
    gate, other = Gate(), reopen()
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    locked, free = await agent.submit("Go"), await agent.submit("Go")
    async with working(agent):
        await gate.holds(2)
        with holding(db, f"SELECT FROM purra_runs WHERE id = '{locked.id}' FOR UPDATE"):
            for _ in range(5):  # more than there are writer threads
                await renewed(other, clock, 1)
        gate.opened.set()
        assert [(await run.wait()).output for run in (locked, free)] == ["done", "done"]


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("fault", ["start", "pass"])
async def test_leases_are_renewed_after_a_fault_in_the_watcher(store, clock, monkeypatch, fault):
    gate, failed = Gate(), []
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    run = await agent.submit("Go")
    await run.info()

    def fail(*_):
        failed.append(True)
        raise RuntimeError("can't start new thread")

    if fault == "start":
        with monkeypatch.context() as patched, pytest.raises(RuntimeError):
            patched.setattr(threading.Thread, "start", fail)
            await run.wait()
    else:
        monkeypatch.setattr(store._backend.database, "listen", fail)
    async with working(agent):
        await gate.holds()
        await eventually(lambda: failed)
        await renewed(store, clock, 1)
        gate.opened.set()
        assert (await run.wait()).output == "done"
