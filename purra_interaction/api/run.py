"""A handle on one run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Self

import anyio

from purra_interaction.base.times import Duration, seconds
from purra_interaction.concurrency.sync import Blocking, blocking, blocking_stream
from purra_interaction.domain.types.budgets import Extension
from purra_interaction.domain.types.events import Event
from purra_interaction.domain.types.people import By, name_of, person_of
from purra_interaction.domain.types.runs import CALL_PRESET, RunInfo, RunResult
from purra_interaction.domain.types.states import ENDED, EXECUTABLE
from purra_interaction.errors import InvalidArgument, WaitTimeout
from purra_interaction.runtime.agents.move import move_tree
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.follow.feed import Feed
from purra_interaction.runtime.follow.outcome import conclude
from purra_interaction.runtime.follow.waiting import wait_for_rest
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import control, leases
from purra_interaction.storage.operations.leases import Snapshot
from purra_interaction.storage.records import rows
from purra_interaction.storage.records.rows import Scope

if TYPE_CHECKING:
    from purra_interaction.api.agent import Agent


class Run:
    """A stored run. The handle holds no task: get another from any process with `store.get_run`.

    A handle that was made without an agent can only follow the run, not execute it.
    """

    def __init__(
        self,
        backend: Backend,
        scope: Scope,
        id: str,
        spec: AgentSpec | None,
        seen: Snapshot | None = None,
    ) -> None:
        self.id = id
        self._backend, self._scope, self._spec = backend, scope, spec
        self._seen = [seen] if seen and seen.free else []  # saves the first execution a read

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def sync(self) -> "SyncRun":
        """The same methods, blocking."""
        return SyncRun(self)

    async def result(self) -> RunResult:
        """Execute the run here if nobody else does, follow it otherwise, and return its result.

        If the calling task is cancelled, the run is handed back as `ready`.

        Raises:
            UserInputRequired: It waits for a person.
            RunFailed, RunCancelled, RunStopped: It came to rest with no output.
            AgentMismatch: This agent cannot continue it.
        """
        return await self._result(None)

    async def wait(self, timeout: Duration | None = None) -> RunResult:
        """Like `result`, but never executes the run. Raises `WaitTimeout` after `timeout`."""
        allowed = seconds("timeout", timeout)
        with anyio.move_on_after(allowed):
            snapshot, _ = await wait_for_rest(self._backend, self._scope, self.id, None)
            return await conclude(self._backend, snapshot, self.id, None, self._spec)
        # Read only once: an answer between two reads would make the run ready after the timeout.
        snapshot = await self._backend.read_after_timers(self._scope, self._snapshot, self.id)
        run = snapshot.tree.run(self.id)
        if snapshot.root.status in EXECUTABLE and run.status not in ENDED:
            why = _why_not_done(await self.info())
            raise WaitTimeout(f"Run {self.id} is not done after {allowed} s. {why}")
        return await conclude(self._backend, snapshot, self.id, None, self._spec)

    @asynccontextmanager
    async def stream(self, after: int = 0) -> AsyncIterator[AsyncIterator[Event]]:
        """Execute like `result`, and yield the tree's events whose `seq` is above `after`.

        They end when the run comes to rest; call `result` then. Leaving early hands the run back.

        Raises:
            AgentMismatch: From the iterator, if this agent cannot continue the run.
        """
        async with self._feed(after).executing(self._execute) as events:
            yield events

    @asynccontextmanager
    async def watch(self, after: int = 0) -> AsyncIterator[AsyncIterator[Event]]:
        """Like `stream`, but never executes the run."""
        async with self._feed(after).following() as events:
            yield events

    async def events(self, after: int = 0) -> list[Event]:
        """The tree's events so far whose `seq` is above `after`."""
        return await self._feed(after).read()

    async def info(self) -> RunInfo:
        """Its status, usage and budgets, and why it cannot go on, if it cannot."""
        return await self._backend.read_after_timers(self._scope, self._info, self.id)

    async def cancel(self, *, by: By = None) -> RunInfo:
        """End the run and the runs under it, for good. A completed run is left as it is."""
        person = person_of(by)
        await self._backend.write(lambda tx: control.cancel(tx, self._scope, self.id, person))
        return await self.info()

    async def stop(self, *, by: By = None) -> RunInfo:
        """Interrupt the whole tree until `proceed`. A run that has ended is left as it is."""
        name = name_of(by)
        await self._backend.write(lambda tx: control.stop(tx, self._scope, self.id, name))
        return await self.info()

    async def proceed(self, extend: Extension | None = None, *, by: By = None) -> Self:
        """Make a stopped or failed tree ready again. `result`, or a worker, then executes it.

        Args:
            extend: `Budgets` whose given fields are added to the run's; a `deadline` replaces
                the old one. A bare amount goes to the budget that the run failed on.
        """
        name = name_of(by)
        await self._backend.write(
            lambda tx: control.proceed(tx, self._scope, self.id, extend, name)
        )
        return self

    async def move_to(self, agent: "Agent", *, by: By = None) -> Self:
        """Move the whole tree, at rest, to this agent: another revision, or today's code.

        A call that would now run with a value that nobody was shown is asked again. It executes
        nothing, and changes nothing if nothing differs. This handle then executes with `agent`.

        Raises:
            AgentMismatch: The preset's id differs, or a call that has started could not go on.
            Conflict: The run is being executed, or has ended for good.
        """
        spec = spec_of(agent)
        await move_tree(self._backend, self._scope, self.id, spec, name_of(by))
        self._spec, self._seen = spec, []
        return self

    async def _result(self, model_error: BaseException | None) -> RunResult:
        """`model_error` is from an execution in this process that has just ended."""
        snapshot, cause = await self._execute()
        return await conclude(self._backend, snapshot, self.id, cause or model_error, self._spec)

    async def _execute(self) -> tuple[Snapshot, BaseException | None]:
        seen = self._seen.pop() if self._seen else None
        return await wait_for_rest(self._backend, self._scope, self.id, self._spec, seen)

    def _feed(self, after: int) -> Feed:
        if type(after) is not int or after < 0:
            raise InvalidArgument(f"`after` must be 0 or an event's `seq`, an int, not {after!r}.")
        return Feed(self._backend, self._scope, self.id, after)

    def _snapshot(self, tx: Tx) -> Snapshot:
        return leases.snapshot(tx, self._scope, self.id)

    def _info(self, tx: Tx) -> RunInfo:
        return rows.run_view(tx, rows.run(tx, self._scope, self.id))


class SyncRun(Blocking):
    result = blocking(Run.result, shared=True)
    wait = blocking(Run.wait)
    stream = blocking_stream(Run.stream, shared=True)
    watch = blocking_stream(Run.watch)
    events = blocking(Run.events)
    info = blocking(Run.info)
    cancel = blocking(Run.cancel)
    stop = blocking(Run.stop)
    proceed = blocking(Run.proceed)
    move_to = blocking(Run.move_to)


def _why_not_done(info: RunInfo) -> str:
    if info.blocked:
        return f"No worker can continue it. {info.reason}"
    if info.queued:
        return "It is queued until the earlier turns of its conversation have ended."
    if info.retry_at:
        return f"Its model refused a call, so it is parked until {info.retry_at:%F %X} UTC."
    if info.preset == CALL_PRESET:
        return "Only `store.call`, with its key, executes it."
    return "Is a worker running?"


def spec_of(agent: "Agent") -> AgentSpec:
    if not isinstance(getattr(agent, "_spec", None), AgentSpec):
        raise InvalidArgument(f"`agent` must be an Agent, not {type(agent).__name__}.")
    return agent._spec
