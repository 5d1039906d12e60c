"""A worker: executes whatever is ready, for as long as it runs."""

from collections.abc import Iterable
from concurrent.futures import Future

from purra_interaction.api.agent import Agent
from purra_interaction.api.blocking import Blocking, blocking
from purra_interaction.api.store import ClarificationStore
from purra_interaction.domain.limits import check_count
from purra_interaction.domain.runs import Preset
from purra_interaction.domain.times import Duration, seconds
from purra_interaction.errors import Conflict, InvalidArgument
from purra_interaction.runtime.bridge import finished
from purra_interaction.runtime.dispatcher import Dispatcher
from purra_interaction.runtime.roles import Role


class Worker:
    """Takes up the runs of its agents that are ready or abandoned, and applies what has expired.

    It outlives any run's failure and a passing storage fault, and logs to `purra_interaction`.

    Args:
        agents: List an old revision beside the new one until its paused runs have ended.
        store: By default the agents' own. On `ALL_SCOPES`, the worker serves every scope.
        concurrency: How many run trees it executes at once.
    """

    def __init__(
        self,
        agents: Agent | Iterable[Agent],
        store: ClarificationStore | None = None,
        concurrency: int = 16,
    ) -> None:
        agents = [agents] if isinstance(agents, Agent) else list(agents)
        self._roles = _roles(agents)
        self._store = store or _common_store(agents)
        self._concurrency = check_count("concurrency", concurrency)
        self._grace: float | None = None
        self._running: tuple[Dispatcher, Future[None]] | None = None

    @property
    def sync(self) -> "SyncWorker":
        """The same methods, blocking."""
        return SyncWorker(self)

    async def run(self) -> None:
        """Work until `stop`. If the calling task is cancelled, its runs are handed back at once."""
        await self._run(until_idle=False)

    async def run_until_idle(self) -> None:
        """Work until nothing is left that this worker can take up."""
        await self._run(until_idle=True)

    async def stop(self, grace: Duration = 30) -> None:
        """Stop for good, from any thread, and return once every run has been handed back.

        Tools and model calls that are running get `grace` to finish. Nothing new starts.
        """
        self._grace = seconds("grace", grace or 0)
        if running := self._running:
            running[0].watch.signal.set_from_thread()
            await finished(running[1])

    async def _run(self, until_idle: bool) -> None:
        if self._running:
            raise Conflict(
                "This worker is already running. Make another, or raise its concurrency."
            )
        hub, scope = self._store._hub, self._store._scope
        dispatcher = Dispatcher(hub, scope, self._roles, self._concurrency, lambda: self._grace)
        done: Future[None] = Future()
        self._running = dispatcher, done
        try:
            await dispatcher.run(until_idle)
        finally:
            self._running = None
            done.set_result(None)


class SyncWorker(Blocking):
    run = blocking(Worker.run)
    run_until_idle = blocking(Worker.run_until_idle)
    stop = blocking(Worker.stop)


def _roles(agents: list[Agent]) -> dict[Preset, Role]:
    if not agents:
        raise InvalidArgument("A worker needs at least one agent.")
    roles: dict[Preset, Role] = {}
    for agent in agents:
        if roles.setdefault(agent.preset, agent._role) is not agent._role:
            raise InvalidArgument(f"Two agents have the preset {agent.preset}. Give each its own.")
    return roles


def _common_store(agents: list[Agent]) -> ClarificationStore:
    stores = {(s._hub.database.name, s.scope): s for agent in agents if (s := agent.store)}
    if len(stores) != 1:
        fault = "use different stores" if stores else "have no store"
        raise InvalidArgument(f"The worker's agents {fault}. Pass store= to the worker.")
    return stores.popitem()[1]
