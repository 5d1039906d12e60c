"""A worker: executes whatever is ready, for as long as it runs."""

import math
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from purra_interaction.api.agent import Agent
from purra_interaction.api.store import ClarificationStore, checked_store
from purra_interaction.base.limits import check_count, check_name
from purra_interaction.base.times import Duration, seconds
from purra_interaction.concurrency.sync import Blocking, blocking, is_among, occupied_threads
from purra_interaction.concurrency.wakeups import finished
from purra_interaction.domain.types.notifications import Receiver, ReceiverFunction
from purra_interaction.domain.types.runs import Preset
from purra_interaction.errors import Conflict, InvalidArgument
from purra_interaction.runtime.agents.outages import Outages
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.worker.dispatcher import Dispatcher
from purra_interaction.runtime.worker.notifier import notifying

_Notified = Receiver | ReceiverFunction


class _Running(NamedTuple):
    dispatcher: Dispatcher
    threads: tuple[int, ...]
    done: Future[None]


class Worker:
    """Takes up the runs of its agents that are ready or abandoned, and applies what has expired.

    It outlives any run's failure and a passing storage fault, and logs to `purra_interaction`.

    Args:
        agents: List an old revision beside the new one until its paused runs have ended.
        store: By default the agents' own. On `ALL_SCOPES`, the worker serves every scope.
        concurrency: How many run trees it executes at once.
        notify: Receivers: functions of a `Notification`, sync or async, or webhooks. Wrap one in a
            `Receiver` to choose its types. What is owed to each is stored under its `__name__`,
            or its key if this is a mapping. With receivers, `agents` may be empty.
        per_scope: The most trees of one scope that it executes at once. By default, no limit.
    """

    def __init__(
        self,
        agents: Agent | Iterable[Agent],
        store: ClarificationStore | None = None,
        concurrency: int = 16,
        *,
        notify: _Notified | Iterable[_Notified] | Mapping[str, _Notified] = (),
        per_scope: int | None = None,
    ) -> None:
        agents = list(agents) if isinstance(agents, Iterable) else [agents]
        self._specs = _specs(agents)
        self._receivers = _receivers(notify)
        if not (self._specs or self._receivers):
            raise InvalidArgument("A worker needs at least one agent, or a receiver to notify.")
        store = None if store is None else checked_store(store)
        self._store = store or _common_store(agents)
        self._concurrency = check_count("concurrency", concurrency)
        self._per_scope = None if per_scope is None else check_count("per_scope", per_scope)
        self._stop_by: float | None = None
        self._outages = Outages()  # kept from one `run_until_idle` to the next
        self._running: _Running | None = None

    @property
    def sync(self) -> "SyncWorker":
        """The same methods, blocking."""
        return SyncWorker(self)

    async def run(self) -> None:
        """Work until `stop`. If the calling task is cancelled, its runs are handed back at once."""
        await self._run(until_idle=False)

    async def run_until_idle(self) -> None:
        """Work until nothing is left that this worker can take up.

        That includes the notifications that are due, until a receiver fails three times in a row.
        """
        await self._run(until_idle=True)

    async def stop(self, grace: Duration | None = 30) -> None:
        """Stop for good, from any thread, and return once every run has been handed back.

        Tools and model calls that are running get `grace` to finish, or with None as long as they
        take. Nothing new starts. A second call can shorten the grace.
        """
        if running := self._begin_to_stop(grace):
            await finished(running.done)

    def _begin_to_stop(self, grace: Duration | None) -> _Running | None:
        allowed = seconds("grace", grace)
        stop_by = math.inf if allowed is None else time.monotonic() + allowed
        self._stop_by = stop_by if self._stop_by is None else min(stop_by, self._stop_by)
        if running := self._running:
            running.dispatcher.begin_to_stop()
        return running

    async def _run(self, until_idle: bool) -> None:
        if self._running:
            raise Conflict(
                "This worker is already running. Make another, or raise its concurrency."
            )
        backend, scope = self._store._backend, self._store._scope
        room = self._concurrency if self._specs else 0
        dispatcher = Dispatcher(
            backend, scope, self._specs, room, self._per_scope, lambda: self._stop_by, self._outages
        )
        done: Future[None] = Future()
        self._running = _Running(dispatcher, occupied_threads(), done)
        try:
            if self._receivers:
                wake = dispatcher.watch.signal.set
                async with notifying(backend, scope, self._receivers, wake) as notifier:
                    await dispatcher.run(until_idle, notifier.caught_up)
            else:
                await dispatcher.run(until_idle, None)
        finally:
            self._running = None
            done.set_result(None)


class SyncWorker(Blocking):
    run = blocking(Worker.run, shared=True)
    run_until_idle = blocking(Worker.run_until_idle, shared=True)

    def stop(self, grace: Duration | None = 30) -> None:
        """On the thread that runs the worker, as in a signal handler, it only begins the stop."""
        running = self._target._begin_to_stop(grace)
        if running and not is_among(running.threads):
            running.done.result()


def _specs(agents: list[Agent]) -> dict[Preset, AgentSpec]:
    specs: dict[Preset, AgentSpec] = {}
    for agent in agents:
        if not isinstance(agent, Agent):
            raise InvalidArgument(f"A worker takes agents, not a {type(agent).__name__}.")
        if specs.setdefault(agent.preset, agent._spec) is not agent._spec:
            raise InvalidArgument(f"Two agents have the preset {agent.preset}. Give each its own.")
    return specs


def _receiver(given: Any) -> Receiver:
    return given if isinstance(given, Receiver) else Receiver(given)


def _receivers(notify: object) -> dict[str, Receiver]:
    if isinstance(notify, Mapping):
        named = [(name, _receiver(each)) for name, each in notify.items()]
    else:
        given = notify if isinstance(notify, Iterable) and not callable(notify) else [notify]
        named = [
            (getattr(each.function, "__name__", type(each.function).__name__), each)
            for each in map(_receiver, given)
        ]
    receivers: dict[str, Receiver] = {}
    for name, receiver in named:
        if check_name("receiver's name", name) in receivers:
            raise InvalidArgument(
                f"Two receivers are named {name!r}. Give `notify` a dict from name to receiver."
            )
        receivers[name] = receiver
    return receivers


def _common_store(agents: list[Agent]) -> ClarificationStore:
    stores = {(s._backend.database.identity, s.scope): s for agent in agents if (s := agent.store)}
    if len(stores) != 1:
        fault = "use different stores" if stores else "have no store"
        raise InvalidArgument(f"The worker's agents {fault}. Pass store= to the worker.")
    return stores.popitem()[1]
