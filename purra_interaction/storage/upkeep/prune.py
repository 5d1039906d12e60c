"""Deletes runs that ended long enough ago.

Each turn of a conversation needs the earlier ones. So a conversation is deleted only once all of
it is old enough, and from its last turn back, which leaves it readable after every commit.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from purra_interaction.base.ids import is_run_id
from purra_interaction.domain.types.states import PENDING
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, select
from purra_interaction.storage.records import audit, earlier_turns, runs
from purra_interaction.storage.records.rows import Root
from purra_interaction.storage.upkeep import delete
from purra_interaction.storage.upkeep.delete import Item

_runs, _requests = tables.runs, tables.requests
_old = select(_runs, Root).where(_runs.c.id == param("id"), _runs.c.ended_at <= param("before"))
_OLD = Query(_old.with_for_update(), Root)
_OLD_ASK = Query[tuple[int]](
    sa.select(_requests.c.num).where(
        _requests.c.id == param("id"),
        _requests.c.changed_at <= param("before"),
        *(_requests.c.state != state for state in PENDING),
    )
)


def count_prunable(tx: Tx, ids: list[str], before: int) -> int:
    """How many trees and questions `prune_some` would delete in all."""
    return sum(1 for _ in _prunable(tx, ids, before))


def prune_some(tx: Tx, ids: list[str], before: int) -> tuple[int, list[str]]:
    """Delete those of these trees and questions that ended by `before`, as far as one transaction
    may. Return how many, and the ids to go on with."""
    items: list[Item] = []
    total, left = 0, []
    for position, item in _prunable(tx, ids, before):
        total += delete.size(tx, item)
        if total > delete.TRANSACTION_SIZE and items:
            left = [delete.id_of(item), *ids[position + 1 :]]
            break
        items.append(item)
    delete.delete(tx, items)
    audit.delete(tx, map(delete.id_of, items))
    return len(items), left


def _prunable(tx: Tx, ids: list[str], before: int) -> Iterator[tuple[int, Item]]:
    """Each tree's root or question's id, with the position in `ids` that led to it."""
    for position, id in enumerate(ids):
        if is_run_id(id):
            yield from ((position, root) for root in reversed(_deletable(tx, id, before)))
        elif _OLD_ASK.all(tx, id=id, before=before):
            yield position, id


def _deletable(tx: Tx, id: str, before: int) -> list[Root]:
    if not (root := _OLD.first(tx, id=id, before=before)):
        return []
    if root.conversation is None:
        return [root]
    last = runs.last_turn(tx, root.scope, root.conversation)
    if not last or last.id != root.id:
        return []
    # An earlier turn can end later: one that failed may be cancelled at any time.
    earlier = earlier_turns.roots(tx, root)
    return [*earlier, root] if all(_OLD.all(tx, id=t.id, before=before) for t in earlier) else []
