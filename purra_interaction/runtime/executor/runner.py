"""The executor of one run tree: decide, commit, act, and again.

Each step collects the outcomes of the model calls and tool calls in flight (the activities) in a
draft, asks `decide` what follows, and commits the draft. Only then does it start the calls that
the draft began, so the journal knows of every call before it can have an effect. The runner then
sleeps until an activity ends or the watcher wakes it.

A commit succeeds only if nobody has appended to the journal since the runner read it. If someone
has, or the commit's outcome is unknown, the runner reloads the tree and decides again. An activity
keeps its outcome until the journal shows it, so a discarded draft loses and repeats nothing.
While storage fails, a runner that has activities keeps trying for as long as the tree is its own.

The runner holds the tree's lease. If another executor takes that, it cancels its calls and stops.
If it is cancelled itself, it hands the tree back as `ready` for the next executor.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import anyio
import anyio.abc

from purra_interaction.base.log import log
from purra_interaction.concurrency.tasks import task_group
from purra_interaction.concurrency.wakeups import finished
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.rules import control, timers
from purra_interaction.domain.rules.decide import decide
from purra_interaction.errors import StorageError, UnreadableData
from purra_interaction.runtime.agents.compatibility import check_can_continue
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.executor.activity import Activity, ExecutionContext
from purra_interaction.runtime.executor.model_call import ModelActivity
from purra_interaction.runtime.executor.rule_call import run_rule
from purra_interaction.runtime.executor.tool_call import ToolActivity
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage.engine.database import Operation
from purra_interaction.storage.operations import leases
from purra_interaction.storage.operations.leases import Lease, Outdated, Snapshot
from purra_interaction.storage.records import grants, journal
from purra_interaction.storage.records.rows import Root

_RETRY_PAUSES = (0.02, 0.1, 0.4, 1.5)  # seconds, while storage fails. The last one repeats
_REMIND_EVERY = 40  # failures between warnings, once those pauses are used up
_LARGE = 4096  # characters. Leaving out a smaller outcome would not make a commit fit
_REFUSALS = 3  # failures in a row, while small writes work, that show a commit to be too large


class Displaced(Exception):
    """The tree is no longer ours to execute."""


class Runner:
    def __init__(
        self, backend: Backend, agents: TreeAgents, snapshot: Snapshot, lease: Lease
    ) -> None:
        """The caller has checked that the agents can continue the tree, and the lease fits it."""
        self.backend, self.agents, self.tree, self.lease = backend, agents, snapshot.tree, lease
        self.root = snapshot.root  # as last read or written
        self.watch = Watch(lease.root_id, snapshot.tree.seq)
        self.execution = ExecutionContext(backend, agents, self.watch, snapshot)
        self.activities: dict[int, Activity] = {}
        self.rules: list[anyio.TaskHandle[None]] = []
        self.draining = False
        self.writing: Future[Root] | None = None

    def drain(self) -> None:
        """Start nothing more, and hand the tree back when what is in flight has ended."""
        self.draining = True
        self.watch.signal.set()

    async def run(self) -> bool:
        """Execute until the tree leaves `running`. False if someone else cut that short."""
        backend, watch = self.backend, self.watch
        watch.keep_alive(
            partial(leases.renew, lease=self.lease), backend.lease, backend.database.now()
        )
        tracing = self.agents.root.tracer.execution(
            self.tree, self.root.scope, self.root.conversation
        )
        with backend.executing(), backend.watcher.watching(watch), tracing as self.execution.trace:
            try:
                async with task_group() as tasks:
                    await self.drive(tasks)
            except Displaced:
                return False
            except BaseException:
                await self.hand_back()
                raise
            if not tasks.cancel_scope.cancel_called:
                return True
            # Someone cancelled a call's own asyncio task, and anyio ended the rest without raising.
            await self.hand_back()
            return False

    async def drive(self, tasks: anyio.abc.TaskGroup) -> None:
        await self.first_step()
        while True:
            self.launch(tasks)
            if self.tree.root.status != "running":
                return
            self.watch.alarm = timers.alarm(self.tree)
            await self.watch.signal.wait()
            await self.step(self.decide)

    async def first_step(self) -> None:
        await self.step(self.decide)

    def decide(self, draft: Draft) -> None:
        decide(draft, self.agents, self.draining)

    def launch(self, tasks: anyio.abc.TaskGroup) -> None:
        """Make the tasks match what the stored tree has in flight."""
        tree = self.tree
        for start_seq in self.activities.keys() - tree.in_flight.keys():
            self.activities.pop(start_seq).task.cancel()
        for start_seq, node in tree.in_flight.items():
            if start_seq not in self.activities:
                activity = self.activities[start_seq] = (
                    ModelActivity(self.execution, node)
                    if isinstance(node, RunNode)
                    else ToolActivity(self.execution, tree, node)
                )
                activity.task = tasks.create_task(activity.run(), name=tree.id)
        while self.agents.rules_to_run:
            key, call, review = self.agents.rules_to_run.pop()
            keep = partial(self.agents.rulings.__setitem__, key)
            self.rules.append(tasks.create_task(run_rule(self.execution, call, review, keep)))
        if tree.root.status != "running":
            for rule in self.rules:
                rule.cancel()

    async def step(self, change: Callable[[Draft], None], hold: bool = True) -> None:
        """Store what the activities have reported, and the change that follows from it.

        With `hold`, outlast any outage rather than lose the outcome of an activity.
        """
        failures = refusals = 0
        while True:
            # Every few refusals, try once without the largest outcome, then the two largest...
            too_large = [] if refusals % _REFUSALS else self.largest(refusals // _REFUSALS)
            last_commit = self.writing
            try:
                if await self.try_step(change, too_large):
                    if too_large:
                        log.error("Run %s lost a result too large to store", self.tree.id)
                    return
            except StorageError as error:
                lasting = failures >= len(_RETRY_PAUSES)
                holding = hold and self.activities and not self.backend.closed
                hopeless = not holding or isinstance(error, UnreadableData)
                if self.backend.database.closed or (lasting and hopeless):
                    raise
                if not lasting or failures % _REMIND_EVERY == 0:
                    log.warning("Run %s will try again: %s", self.tree.id, error)
                await anyio.sleep(_RETRY_PAUSES[-1 if lasting else failures])
                failures += 1
                in_commit = self.writing is not last_commit  # a failed read says nothing of size
                suspect = lasting and in_commit and self.largest(1)
                refused = suspect and await self.small_writes_work()
                refusals = refusals + 1 if refused else 0
            self.watch.changed = True

    def largest(self, count: int) -> list[Activity]:
        """Up to `count` of the activities that have ended with a large outcome."""
        if not count:
            return []
        large = [one for one in self.activities.values() if one.ended and one.size() > _LARGE]
        return sorted(large, key=lambda one: one.size(), reverse=True)[:count]

    async def small_writes_work(self) -> bool:
        with suppress(StorageError):
            return await self.backend.write(partial(leases.renew, lease=self.lease))
        return False

    async def try_step(
        self, change: Callable[[Draft], None], too_large: Sequence[Activity]
    ) -> bool:
        if self.activities:
            self.agents.forget_reviews()
        if self.watch.changed:
            await self.reload()
        tree, lease = self.tree, self.lease
        draft = Draft(tree, self.backend.database.now())
        if tree.root.moved.fence != lease.fence:
            dead_fence = None if lease.last_owner_may_live else lease.fence - 1
            control.take(draft, lease.fence, dead_fence, lease.deaths, self.execution.trace.mark)
        for start_seq, activity in self.activities.items():
            if start_seq in tree.in_flight:
                (activity.report_too_large if activity in too_large else activity.report)(draft)
        self.agents.grants = ()
        if self.agents.needs_grants(tree):
            self.agents.grants = await self.backend.read(
                partial(grants.standing, scope=self.execution.scope)
            )
        if tree.root.status == "running":
            change(draft)
        return not draft.entries or await self.commit(draft)

    async def commit(self, draft: Draft) -> bool:
        self.watch.seq = draft.tree.seq
        self.writing = self.backend.database.write(self.storing(draft))
        try:
            self.root = await finished(self.writing)
        except Outdated:
            return False
        self.watch.owner = self.lease.owner
        self.execution.trace.committed(draft)
        return True

    def storing(self, draft: Draft) -> Operation[Root]:
        last, granted = self.root, self.agents.grants
        definitions = self.agents.new_definitions(draft)
        return lambda tx: leases.commit(tx, self.lease, draft, last, definitions, granted)

    async def reload(self) -> None:
        self.watch.changed = False
        snapshot = await self.caught_up() or await self.backend.read(
            partial(leases.snapshot, scope=None, run_id=self.tree.id)
        )
        if not self.lease.fits(snapshot):
            raise Displaced
        check_can_continue(self.agents, snapshot, running=self.activities)
        self.agents.definitions = snapshot.definitions  # the tree may have been moved
        self.root, self.tree, self.watch.seq = snapshot.root, snapshot.tree, snapshot.tree.seq

    async def caught_up(self) -> Snapshot | None:
        """Fold only the entries that others have appended. None if it must all be read again."""
        has_draft = self.tree.seq != self.root.seq  # which may never have been stored
        if has_draft or not self.lease.is_held(self.root):
            return None
        read = partial(leases.new_entries, lease=self.lease, tree=self.tree)
        if (found := await self.backend.read(read)) is None:
            return None
        snapshot, entries = found
        journal.folded(self.tree, entries)
        return snapshot

    async def hand_back(self) -> None:
        """Leave the tree `ready`. If that fails too, the next executor recovers it as a crash."""
        with anyio.CancelScope(shield=True):
            try:
                if self.writing:  # a commit still under way may be the one that takes the lease
                    with suppress(Outdated, StorageError):
                        await finished(self.writing)
                await self.reload()
                if self.lease.is_held(self.root):
                    await self.step(control.hand_back, hold=False)
            except Displaced:
                pass
            except Exception as error:
                log.warning("Run %s could not be handed back: %s", self.tree.id, error)
                with suppress(StorageError):
                    await self.backend.write(partial(leases.release, lease=self.lease))
