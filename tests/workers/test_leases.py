"""One executor owns a run at a time, and steering outranks it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import anyio
import pytest

from purra_interaction import Budgets, DeadlineExceeded, RunCancelled, RunStopped, Worker, tool
from purra_interaction.domain.journal.entries import StatusMoved
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.runtime.watcher import Watcher
from purra_interaction.storage.operations import claims, leases
from tests.support import PRESET, Script, call, make_agent
from tests.support.workers import PATIENCE, Gate, eventually, status, stored, work_off, working

pytestmark = pytest.mark.anyio


class Hang:
    """A worker on a thread of its own, with a tool that blocks its event loop."""

    def __init__(self, store):
        self.started, self.released = [], threading.Event()

        @tool
        async def block() -> str:
            """Block the loop."""
            self.started.append(True)
            assert self.released.wait(PATIENCE)
            return "unblocked"

        self.script = Script(call("block"), "done")
        self.agent = make_agent(store, self.script, block)

    @contextmanager
    def working(self):
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(Worker(self.agent).sync.run_until_idle)
            try:
                yield
            finally:
                self.released.set()
            done.result()


async def die(store, times):
    """Claim what is ready, as a worker that is never heard of again. The lease is of no length."""
    doomed = claims.Claimant("doomed", None, (PRESET,))
    for _ in range(times):
        owner = store._backend.database.new_owner()
        await store._backend.write(lambda tx, o=owner: claims.claim(tx, doomed, set(), 9, o, 0))


async def test_a_tool_that_blocks_the_loop_for_several_leases_starts_once(reopen, clock):
    hang, other = Hang(reopen(lease=3)), reopen(lease=3)
    run = await hang.agent.submit("Go")
    with hang.working():
        await eventually(lambda: hang.started)
        for _ in range(6):
            before, end = await stored(other, "SELECT runnable_at FROM purra_runs"), time.time() + 5
            clock.advance(2)
            while await stored(other, "SELECT runnable_at FROM purra_runs") == before:
                assert time.time() < end, "the lease was not renewed"
                await anyio.sleep(0.01)
            await work_off(hang.agent, other)
    assert (await run.wait(0)).output == "done"
    assert (len(hang.started), hang.script.results[0].content) == (1, "unblocked")


async def test_a_worker_does_not_take_a_lapsed_lease_from_itself(store, clock, monkeypatch):
    monkeypatch.setattr(leases, "renew", lambda tx, lease: None)
    gate = Gate()
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    run = await agent.submit("Go")
    async with working(agent):
        await gate.holds()
        clock.advance(3600)
        await agent.submit("Shows that the worker has looked")
        await eventually(lambda: gate.started == 2)
        gate.opened.set()
        assert (await run.wait()).output == "done"


async def test_a_former_owners_writes_are_refused(reopen, clock, monkeypatch):
    monkeypatch.setattr(leases, "renew", lambda tx, lease: None)
    monkeypatch.setattr(Watcher, "_look", lambda self, watches: None)  # it gets no warning
    hang, other = Hang(reopen()), reopen()
    run = await hang.agent.submit("Go")
    with hang.working():
        await eventually(lambda: hang.started)
        clock.advance(31)
        await work_off(hang.agent, other)
        taken_over = await run.events()
    [request] = await other.list_pending()
    assert (request.kind, request.call.may_be_running) == ("reconcile", True)
    assert (await run.events(), len(hang.started)) == (taken_over, 1)


@pytest.mark.parametrize("change", ["released", "claimed", "claimed and released", "renewed"])
async def test_a_commit_is_refused_when_only_the_lease_has_changed(store, clock, change):
    """None of these writes to the journal, so its length cannot show them."""
    run, backend = await make_agent(store, Script()).submit("Go"), store._backend
    worker = claims.Claimant("worker", None, (PRESET,))

    async def claim():
        owner = backend.database.new_owner()
        [lease] = await backend.write(
            lambda tx: claims.claim(tx, worker, set(), 1, owner, backend.lease)
        )
        return lease

    first = None if change == "claimed and released" else await claim()
    clock.advance(31)
    seen = await backend.read(lambda tx: leases.snapshot(tx, None, run.id))
    fresh = leases.Lease.on(seen.root, backend.database.new_owner(), backend.lease, True)
    ours = first if change in ("released", "claimed") else fresh
    other = await claim() if "claimed" in change else first
    if change != "claimed":
        await backend.write(
            partial(leases.renew if change == "renewed" else leases.release, lease=other)
        )

    draft = Draft(seen.tree, backend.database.now())
    draft.add(StatusMoved("running", fence=ours.fence))
    with pytest.raises(leases.Outdated):
        await backend.write(lambda tx: leases.commit(tx, ours, draft, seen.root, (), ()))
    assert len(await run.events()) == 1


@pytest.mark.parametrize(
    ("verb", "error"), [("cancel", RunCancelled), ("stop", RunStopped), (None, DeadlineExceeded)]
)
async def test_steering_and_the_deadline_take_effect_on_a_hung_executor(reopen, clock, verb, error):
    hang, other = Hang(reopen()), reopen()
    run = await other.get_run((await hang.agent.submit("Go", budgets=Budgets(deadline=5))).id)
    with hang.working():
        await eventually(lambda: hang.started)
        if verb:
            await getattr(run, verb)()
        else:
            clock.advance(6)
        with pytest.raises(error):
            await run.wait(PATIENCE)
        ended = await run.events()
    assert [call.name for call in (await run.info()).uncertain_calls] == ["block"]
    assert (await run.events(), len(hang.script.requests)) == (ended, 1)


async def test_a_cancel_from_elsewhere_interrupts_the_tool_and_frees_its_place(store, reopen):
    gate = Gate()
    agent = make_agent(store, Script(call("hold"), "done"), gate.tool)
    first = await agent.submit("Go")
    async with working(agent, concurrency=1):
        await gate.holds()
        await agent.submit("Next")
        await (await reopen().get_run(first.id)).cancel()
        await eventually(lambda: gate.started == 2)
    assert gate.most == 1


@pytest.mark.parametrize(("deaths", "expected"), [(4, "completed"), (5, "failed")])
async def test_five_deaths_in_a_row_fail_a_run_until_it_is_told_to_proceed(store, deaths, expected):
    agent = make_agent(store, Script("done"))
    run = await agent.submit("Go")
    await die(store, deaths)
    await work_off(agent)
    assert await status(run) == expected
    if expected == "failed":
        assert "5 executors in a row died" in (await run.info()).reason
        assert (await (await run.proceed()).result()).output == "done"


async def test_runs_are_recovered_side_by_side_after_one_death(store):
    thinking = []

    async def reply(request):
        thinking.append(request)
        await anyio.sleep_forever()

    agent = make_agent(store, Script(reply))
    for _ in range(3):
        await agent.submit("Go")
    await die(store, 1)
    async with working(agent):
        await eventually(lambda: len(thinking) == 3)
        assert len(await store.list_runs("running")) == 3


async def test_after_two_deaths_a_run_is_alone_until_it_makes_progress(store, monkeypatch):
    looks, look = [], claims.look
    monkeypatch.setattr(claims, "look", lambda *a: looks.append((found := look(*a))[0]) or found)
    gate, thinking, think, company = Gate(), anyio.Event(), anyio.Event(), []

    async def reply(request):
        if request.messages[0].text == "Suspect":
            thinking.set()
            await think.wait()
        else:
            company.append(think.is_set())
        return call("hold")

    agent = make_agent(store, Script(reply, "done"), gate.tool)
    await agent.submit("Suspect")
    await die(store, 2)
    await agent.submit("Innocent")
    async with working(agent):
        await thinking.wait()
        looks.clear()
        await eventually(lambda: looks)
        assert not any(looks)
        think.set()
        await gate.holds(2)
    assert company == [True]
