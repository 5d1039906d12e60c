"""Moving a stored tree to the agents in this process."""

from functools import partial

from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.rules import control, timers
from purra_interaction.domain.rules.move import RunMove, move
from purra_interaction.runtime.agents.compatibility import plan_move
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.storage.operations import leases
from purra_interaction.storage.operations import move as stored
from purra_interaction.storage.operations.leases import Snapshot
from purra_interaction.storage.records.rows import Scope


async def move_tree(
    backend: Backend,
    scope: Scope,
    run_id: str,
    spec: AgentSpec,
    by: str | None,
    dry_run: bool = False,
) -> list[RunMove]:
    """Returns a move for each run that differed. If someone appends meanwhile, it decides again."""
    agents = TreeAgents(spec)
    while True:
        snapshot = await backend.read(partial(leases.snapshot, scope=scope, run_id=run_id))
        draft = _brought_up_to_date(snapshot, backend.database.now())
        if not (moves := plan_move(agents, snapshot)):
            return []
        if dry_run:
            await backend.read(partial(stored.check_at_rest, root=snapshot.root))
            return moves
        move(draft, moves, by)
        definitions = [agents.spec(to.run).definition(to.run.begun.mode) for to in moves]
        commit = partial(stored.commit, seen=snapshot.root, draft=draft, definitions=definitions)
        if await backend.write(commit):
            return moves


def _brought_up_to_date(snapshot: Snapshot, now: int) -> Draft:
    """A draft that records the loss of the tree's executor, if any, and the timers that are due.

    The commit is refused if that executor turns out to hold its lease.
    """
    draft, root = Draft(snapshot.tree, now), snapshot.root
    if root.status == "running":
        dead_fence = None if snapshot.owner_may_live else root.fence
        control.take(draft, 0, dead_fence, root.deaths_on_takeover)
        if draft.tree.root.status == "running":
            control.hand_back(draft)
    timers.apply_timers(draft)
    return draft
