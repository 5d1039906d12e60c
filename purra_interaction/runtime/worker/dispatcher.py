"""A worker's loop: claim what is runnable, up to a limit, and execute each tree in a task.

Each pass stores the expiries that are due, claims as many runnable trees as there is room for,
and starts a `Runner` for each. It then sleeps until a tree ends, a commit makes one ready, or it is
time to poll for leases that have run out.

No run's failure ends the worker. After a storage fault, the run is released and tried again. A run
that these agents cannot continue, or that cannot be read, is marked as skipped, with the reason.
Ready runs of a revision that it lacks are never claimed: `StaleRuns` marks those.

To stop, the worker claims nothing more and lets the calls in flight finish. Those that remain when
its time is up are cancelled, and their trees are handed back.
"""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio
import anyio.abc

from purra_interaction.base.ids import new_id
from purra_interaction.base.log import log
from purra_interaction.base.times import moment
from purra_interaction.concurrency.tasks import background
from purra_interaction.domain.types.runs import Preset
from purra_interaction.errors import AgentMismatch, NotFound, StorageError
from purra_interaction.runtime.agents.compatibility import check_can_continue
from purra_interaction.runtime.agents.outages import Outages
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.executor import takeover
from purra_interaction.runtime.executor.runner import Runner
from purra_interaction.runtime.watcher import LOOK_EVERY, Watch
from purra_interaction.runtime.worker import skipping
from purra_interaction.runtime.worker.stale import StaleRuns
from purra_interaction.storage.operations import claims, leases
from purra_interaction.storage.operations.leases import Lapsed, Lease, Snapshot
from purra_interaction.storage.records.rows import Scope

_BACK_OFF = 0.5  # seconds, after a storage fault
_LOOK_LASTS = 0.1  # seconds for which a worker with a backlog skips the read before a claim


class Dispatcher:
    """`stop_by` returns None until the worker is to stop, and then when, by `time.monotonic`."""

    def __init__(
        self,
        backend: Backend,
        scope: Scope,
        specs: Mapping[Preset, AgentSpec],
        concurrency: int,
        per_scope: int | None,
        stop_by: Callable[[], float | None],
        outages: Outages,
    ) -> None:
        self.backend, self.specs = backend, specs
        self.concurrency, self.stop_by = concurrency, stop_by
        self.me = claims.Claimant(new_id("worker"), scope, tuple(specs), per_scope)
        self.stale = StaleRuns(backend, self.me, self.agents_for)
        self.watch = Watch()
        self.outages = outages
        self.active: dict[str, str] = {}  # the trees that it has claimed, with their scopes
        self.runners: set[Runner] = set()
        self.broken: dict[str, str] = {}  # trees that made a runner raise, and what it raised
        self.backlog_until = 0.0  # by `time.monotonic`; until then, expect more to claim
        self.fault = ""  # the last storage error logged, so that an outage is logged once

    @property
    def stopping(self) -> bool:
        return self.stop_by() is not None or self.backend.closed

    def begin_to_stop(self) -> None:
        """Safe from any thread. Tells the runners directly, as the loop may be busy in storage."""
        for runner in tuple(self.runners):
            runner.draining = True
        self.watch.signal.set_from_thread()

    async def run(self, until_idle: bool, caught_up: Callable[[], Awaitable[bool]] | None) -> None:
        """`caught_up`, if given, must also return True before the worker counts as idle."""
        # Raise if the database does not work at the start. Later faults are retried.
        await self.backend.read(lambda tx: None)
        log.info("Working for %s", ", ".join(map(str, self.specs)) or "no agent")
        with self.backend.executing(), self.backend.watcher.watching(self.watch):
            async with background() as tasks:
                if not until_idle:
                    tasks.start_soon(self.stale.keep_marking)
                while not self.stopping:
                    was_idle = until_idle and not self.active
                    was_idle = was_idle and (not caught_up or await caught_up())
                    if await self.fill(tasks) and was_idle and not self.active:
                        if not await self.mark_stale():
                            return
                        continue
                    self.watch.ticks = LOOK_EVERY
                    await self.watch.signal.wait()
                await self.drain()

    async def fill(self, tasks: anyio.abc.TaskGroup) -> bool:
        """Start what there is room for. False if storage failed."""
        try:
            # With a backlog there is surely more to claim, so skip `look`. Only `look` applies
            # timers and finds abandoned leases, so it is skipped for a short time only.
            if not (time.monotonic() < self.backlog_until and await self.start(tasks, {})):
                self.backlog_until = 0
                waiting, abandoned = await self.look()
                if waiting and await self.start(tasks, abandoned):
                    self.backlog_until = time.monotonic() + _LOOK_LASTS
        except StorageError as error:
            await self.back_off(error)
            return False
        if self.fault:
            log.info("The database works again")
        self.fault = ""
        return True

    def as_claimant(self) -> tuple[claims.Claimant, frozenset[str], int]:
        """The worker as it is now, the trees that it executes, and its room for more."""
        me = replace(self.me, executing=Counter(self.active.values()))
        return me, frozenset(self.active), self.concurrency - len(self.active)

    async def look(self) -> tuple[bool, Lapsed]:
        """Whether there is anything to claim, and which lapsed leases may be taken."""
        me, busy, room = self.as_claimant()
        # Read even when there is no room, since this read also applies expiries and deadlines.
        waiting, lapsed = await self.backend.read_after_timers(
            me.scope, lambda tx: claims.look(tx, me, busy, room)
        )
        return waiting, await takeover.abandoned(self.backend, lapsed, lambda: self.stopping)

    async def start(self, tasks: anyio.abc.TaskGroup, abandoned: Lapsed) -> bool:
        """Claim trees and start them. Returns whether they took all the room that there was."""
        me, busy, room = self.as_claimant()
        found = await self.claim(me, busy, room, abandoned) if room and not self.stopping else []
        for claim in found:
            self.active[claim.root_id] = claim.scope
            self.me = replace(self.me, last_scope=claim.scope)
            tasks.start_soon(self.execute, claim)
        return len(found) == room

    async def mark_stale(self) -> bool:
        """Mark a page of stale runs, and return whether there may be more."""
        try:
            return await self.stale.mark_page()
        except StorageError as error:
            await self.back_off(error)
            return True

    async def back_off(self, error: StorageError) -> None:
        if self.fault != str(error):
            log.warning("The worker will keep trying: %s", error)
        self.fault = str(error)
        await anyio.sleep(_BACK_OFF)

    async def claim(
        self, me: claims.Claimant, busy: frozenset[str], room: int, abandoned: Lapsed
    ) -> list[Lease]:
        backend = self.backend
        owner = backend.database.new_owner()
        try:
            with anyio.CancelScope(shield=True):
                found = await backend.write(
                    lambda tx: claims.claim(tx, me, busy, room, owner, backend.lease, abandoned)
                )
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(StorageError):
                await backend.write(partial(claims.release_all, owner=owner))
            raise
        return found

    async def drain(self) -> None:
        log.info("Stopping. Runs still executing: %d", len(self.active))
        for runner in self.runners:
            runner.drain()
        while self.active:
            stop_by = self.stop_by()  # another stop may bring it forward
            if stop_by is not None and stop_by <= time.monotonic():
                log.warning("Out of time; cutting short: %s", ", ".join(sorted(self.active)))
                return
            with anyio.move_on_after(None if stop_by is None else stop_by - time.monotonic()):
                await self.watch.signal.wait()

    async def execute(self, lease: Lease) -> None:
        """Never raises: no run's failure may end the worker."""
        run_id, released = lease.root_id, False
        try:
            if run_id in self.broken:
                # Another worker's claim cleared our skip mark. Mark it again without executing,
                # or the two workers would take turns failing on it for ever.
                await self.skip(run_id, self.broken[run_id])
                return
            snapshot = await skipping.load(self.backend, run_id)
            if lease.fits(snapshot) and not self.stopping:
                released = await self.run_tree(snapshot, lease)
        except NotFound:  # pruned since the claim, or else its row leads to no root
            await self.skip(run_id, skipping.DAMAGED_ROW)
        except AgentMismatch as error:
            await self.set_aside(run_id, error, seen=snapshot.root.seq)
        except Exception as error:
            await self.set_aside(run_id, error)
        finally:
            if not released:
                with anyio.CancelScope(shield=True), suppress(StorageError):
                    await self.backend.write(partial(leases.release, lease=lease))
            del self.active[run_id]
            self.watch.signal.set()

    def agents_for(self, snapshot: Snapshot) -> TreeAgents:
        """Those of its revision, or else of another, so that the mismatch can be described."""
        began = Preset(*snapshot.tree.root.preset)
        same_id = [spec for preset, spec in self.specs.items() if preset.id == began.id]
        return TreeAgents(self.specs.get(began) or same_id[0], self.outages)

    async def run_tree(self, snapshot: Snapshot, lease: Lease) -> bool:
        agents = self.agents_for(snapshot)
        check_can_continue(agents, snapshot)
        if snapshot.root.status == "running":
            log.warning("Run %s was abandoned; taking it over", lease.root_id)
        runner = Runner(self.backend, agents, snapshot, lease)
        self.runners.add(runner)
        try:
            if not await runner.run():
                log.info("Run %s was stopped, cancelled or taken over elsewhere", lease.root_id)
                return False
        finally:
            self.runners.discard(runner)
        moved = runner.tree.root.moved
        if moved.error:
            log.warning("Run %s failed: %s", lease.root_id, moved.error["message"])
        elif moved.retry_at:
            log.info("Run %s is parked until %s", lease.root_id, f"{moment(moved.retry_at):%X} UTC")
        else:
            log.info("Run %s is %s", lease.root_id, moved.status)
        return moved.status != "running"

    async def set_aside(self, run_id: str, error: Exception, seen: int | None = None) -> None:
        if skipping.will_pass(error):
            log.warning("Run %s will be tried again: %s", run_id, error)
            await anyio.sleep(_BACK_OFF)
            return
        skipping.report(run_id, error)
        reason = skipping.reason(error)
        if not skipping.is_expected(error):
            self.broken[run_id] = reason
        await self.skip(run_id, reason, seen)

    async def skip(self, run_id: str, reason: str, seen: int | None = None) -> None:
        with suppress(StorageError, NotFound):
            await self.backend.write(lambda tx: claims.skip(tx, self.me, run_id, reason, seen))
