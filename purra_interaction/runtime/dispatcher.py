"""A worker's loop: claim what is runnable, up to a limit, and execute each tree in a task."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import anyio
import anyio.abc

from purra_interaction.domain.ids import new_id
from purra_interaction.domain.runs import Preset
from purra_interaction.errors import AgentMismatch, NotFound, StorageError
from purra_interaction.runtime.bridge import background
from purra_interaction.runtime.hub import Hub, log
from purra_interaction.runtime.roles import Cast, Role
from purra_interaction.runtime.runner import Runner
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage import claims, leases
from purra_interaction.storage.leases import Lease, Snapshot
from purra_interaction.storage.rows import Damaged, Scope

# An expiry that comes, or an owner that dies, writes nothing. So an idle worker also polls.
_LOOK_EVERY = 3  # ticks
_BACK_OFF = 0.5  # seconds, after a storage fault


class Dispatcher:
    """`grace` returns None until the worker is to stop, and then the seconds that it may take."""

    def __init__(
        self,
        hub: Hub,
        scope: Scope,
        roles: Mapping[Preset, Role],
        concurrency: int,
        grace: Callable[[], float | None],
    ) -> None:
        self.hub, self.roles, self.concurrency, self.grace = hub, roles, concurrency, grace
        self.me = claims.Claimant(new_id("worker"), scope, tuple({p.id for p in roles}))
        self.watch = Watch()
        self.active = 0
        self.runners: set[Runner] = set()
        self.fault = ""  # the last that was logged, so that an outage is logged once

    async def run(self, until_idle: bool) -> None:
        await self.hub.read(lambda tx: None)  # a database that never worked is the caller's to fix
        with self.hub.watcher.watching(self.watch):
            async with background() as tasks:
                while self.grace() is None and not self.hub.closed:
                    was_idle = not self.active
                    if await self.fill(tasks) and until_idle and was_idle and not self.active:
                        return
                    self.watch.ticks = _LOOK_EVERY
                    await self.watch.signal.wait()
                await self.drain(self.grace())

    async def fill(self, tasks: anyio.abc.TaskGroup) -> bool:
        """Start what there is room for. False if storage failed."""
        try:
            waiting = await self.hub.current(
                self.me.scope, partial(claims.has_work, claimant=self.me)
            )
            for lease in await self.claim() if waiting and self.active < self.concurrency else ():
                self.active += 1
                tasks.start_soon(self.execute, lease)
        except StorageError as error:
            if self.fault != str(error):
                log.warning("The worker will keep trying: %s", error)
            self.fault = str(error)
            await anyio.sleep(_BACK_OFF)
            return False
        self.fault = ""
        return True

    async def claim(self) -> list[Lease]:
        hub, room = self.hub, self.concurrency - self.active
        owner = hub.database.new_owner()
        try:
            with anyio.CancelScope(shield=True):
                found = await hub.write(
                    lambda tx: claims.claim(tx, self.me, owner, hub.lease, room)
                )
        except BaseException:
            hub.database.write(partial(claims.release_all, owner=owner))
            raise
        return found

    async def drain(self, grace: float | None) -> None:
        log.info("Stopping, once %d runs have finished what they have started", self.active)
        for runner in self.runners:
            runner.drain()
        with anyio.move_on_after(grace):
            while self.active:
                await self.watch.signal.wait()

    async def execute(self, lease: Lease) -> None:
        """Never raises: no run's failure may end the worker."""
        run_id, released = lease.root_id, False
        try:
            snapshot = await self.hub.read(lambda tx: leases.snapshot(tx, None, run_id))
            if lease.fits(snapshot) and self.grace() is None:
                released = await self.run_tree(snapshot, lease)
        except NotFound:
            pass  # cancelled and pruned since the claim
        except Exception as error:
            await self.set_aside(run_id, error)
        finally:
            if not released:
                with anyio.CancelScope(shield=True), suppress(StorageError):
                    await self.hub.write(partial(leases.release, lease=lease))
            self.active -= 1
            self.watch.signal.set()

    async def run_tree(self, snapshot: Snapshot, lease: Lease) -> bool:
        began = Preset(*snapshot.tree.root.begun.preset)
        namesakes = (role for preset, role in self.roles.items() if preset.id == began.id)
        cast = Cast(self.roles.get(began) or next(namesakes))
        cast.check(snapshot.tree)
        if snapshot.root.status == "running":
            log.warning("Run %s was abandoned; taking it over", lease.root_id)
        runner = Runner(self.hub, cast, snapshot, lease)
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
        else:
            log.info("Run %s is %s", lease.root_id, moved.status)
        return True

    async def set_aside(self, run_id: str, error: Exception) -> None:
        if isinstance(error, StorageError) and not isinstance(error, Damaged):
            log.warning("Run %s will be tried again: %s", run_id, error)
            await anyio.sleep(_BACK_OFF)
            return
        expected = isinstance(error, AgentMismatch | Damaged)
        reason = str(error) if expected else f"A worker could not execute it: {error!r}"
        log.error("Skipping run %s. %s", run_id, reason, exc_info=None if expected else error)
        with suppress(StorageError):
            await self.hub.write(lambda tx: claims.skip(tx, self.me, run_id, reason))
