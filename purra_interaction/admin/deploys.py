"""Checking and moving all the runs of an agent, before and after a deploy. These calls block."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from purra_interaction.api.agent import Agent
from purra_interaction.api.open import open_store
from purra_interaction.api.store import ClarificationStore
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.people import name_of
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.states import RunStatus
from purra_interaction.errors import AgentMismatch, Conflict, NotFound, UnreadableData
from purra_interaction.runtime.agents.compatibility import check_can_finish
from purra_interaction.runtime.agents.move import move_tree
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import leases
from purra_interaction.storage.operations.move import is_final
from purra_interaction.storage.records import rows, run_lists

_LIVE: tuple[RunStatus, ...] = ("ready", "running", "waiting", "stopped")
_PAGE = 200


@dataclass(frozen=True, slots=True)
class Moved:
    """What became of one tree. `asked_again` and `not_run` name the tools of its changed calls."""

    run_id: str
    outcome: Literal["moved", "unchanged", "refused"]
    asked_again: Sequence[str] = ()
    not_run: Sequence[str] = ()
    reason: str | None = None


@contextmanager
def without_migrating(store: ClarificationStore) -> Iterator[ClarificationStore]:
    """The store, or a temporary copy if using it would migrate it under an older release."""
    database = store._backend.database
    if not database.is_outdated():
        yield store
        return
    with TemporaryDirectory(prefix="purra-") as folder:
        database.backup_outdated(path := Path(folder, "copy.db"))
        with closing((copy := open_store(path, store.scope)).sync):
            yield copy


def live_runs(store: ClarificationStore) -> list[RunInfo]:
    """The roots that have not ended. Unlike `list_runs`, this stores no expiry that is due."""
    return _listed(store, _LIVE)


def mismatch(store: ClarificationStore, run: RunInfo, agents: Sequence[Agent]) -> str | None:
    """Why none of the agents could continue the run, or None if one could."""
    try:
        load = partial(leases.snapshot, scope=store._scope, run_id=run.id)
        snapshot = run_blocking(store._backend.read, load)
    except NotFound:
        return None  # pruned since it was listed
    except UnreadableData as error:
        return str(error)
    reasons = []
    for agent in sorted(agents, key=lambda agent: agent.preset != run.preset):
        try:
            check_can_finish(TreeAgents(agent._spec), snapshot)
        except AgentMismatch as error:
            reasons.append(str(error))
        else:
            return None
    return reasons[0]


def move_all(store: ClarificationStore, agent: Agent, by: str, dry_run: bool) -> Iterator[Moved]:
    """Move each run of the agent's preset id that can still go on, in a transaction of its own."""
    name_of(by)  # refuses a faulty name before any run is moved
    for run in _listed(store, (*_LIVE, "failed")):
        if run.preset.id == agent.preset.id:
            try:
                if moved := run_blocking(_move, store, run.id, agent, by, dry_run):
                    yield moved
            except NotFound:
                continue  # pruned since it was listed
            except (AgentMismatch, Conflict, UnreadableData) as error:
                yield Moved(run.id, "refused", reason=str(error))


async def _move(
    store: ClarificationStore, run_id: str, agent: Agent, by: str, dry_run: bool
) -> Moved | None:
    backend, scope = store._backend, store._scope
    if await backend.read(lambda tx: is_final(tx, rows.root(tx, scope, run_id))):
        return None
    moves = await move_tree(backend, scope, run_id, agent._spec, by, dry_run)
    changed = [(call.name, review) for to in moves for call, review in to.changed.items()]
    return Moved(
        run_id,
        "moved" if moves else "unchanged",
        asked_again=[name for name, review in changed if isinstance(review, Review)],
        not_run=[name for name, review in changed if isinstance(review, str)],
    )


def _listed(store: ClarificationStore, statuses: Sequence[RunStatus]) -> list[RunInfo]:
    def read(tx: Tx) -> list[RunInfo]:
        """In one transaction, so that a run which changes status meanwhile is not missed."""
        found: list[RunInfo] = []
        for status in statuses:
            after = None
            while page := run_lists.page(tx, store._scope, run_lists.Filter(status), _PAGE, after):
                found += page
                after = page[-1].id
        return sorted(found, key=lambda run: run.created_at)

    return run_blocking(store._backend.read, read)
