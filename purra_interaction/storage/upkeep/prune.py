"""Deletes ended runs, in transactions that are small enough for a nearly full disk.

Each turn of a conversation needs the earlier ones. So a conversation is deleted only once all of
it is old enough, and from its last turn back, which leaves it readable after every commit.
"""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from purra_interaction.base.ids import is_run_id
from purra_interaction.domain.types.states import PENDING
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, scalar, select
from purra_interaction.storage.records import runs
from purra_interaction.storage.records.rows import Root

# SQLite may write all that a transaction deletes to its log, which it reuses only after a commit.
# This is how many characters of stored text one transaction deletes, unless one tree has more.
TRANSACTION_SIZE = 1024 * 1024

_runs, _requests = tables.runs, tables.requests
_old = select(_runs, Root).where(_runs.c.id == param("id"), _runs.c.ended_at <= param("before"))
_OLD = Query(_old.with_for_update(), Root)
_DELETE = [
    Query[None](_requests.delete().where(_requests.c.root_id == param("id"))),
    Query[None](tables.journal.delete().where(tables.journal.c.root == param("num"))),
    Query[None](_runs.delete().where(_runs.c.root == param("num"))),
    Query[None](_runs.delete().where(_runs.c.num == param("num"))),
]
_OLD_ASK = Query[tuple[int]](
    sa.select(_requests.c.num).where(
        _requests.c.id == param("id"),
        _requests.c.changed_at <= param("before"),
        *(_requests.c.state != state for state in PENDING),
    )
)
_DELETE_ASK = [
    Query[None](tables.asks.delete().where(tables.asks.c.request_id == param("id"))),
    Query[None](_requests.delete().where(_requests.c.id == param("id"))),
]


def _size_of(text: sa.Column[Any], key: sa.Column[Any]) -> Query[int]:
    size = sa.func.coalesce(sa.func.sum(sa.func.length(text)), 0)
    return Query(sa.select(size).where(key == param("key")), scalar)


_JOURNAL_SIZE = _size_of(tables.journal.c.body, tables.journal.c.root)
_ATTACHMENTS_SIZE = _size_of(tables.attachments.c.data, tables.attachments.c.root)
_CHECKPOINT_SIZE = _size_of(tables.asks.c.checkpoint, tables.asks.c.request_id)
_QUESTIONS_SIZE = _size_of(_requests.c.body, _requests.c.id)


def count_prunable(tx: Tx, ids: list[str], before: int) -> int:
    """How many trees and questions `prune_some` would delete in all."""
    return sum(1 for _ in _prunable(tx, ids, before))


def prune_some(tx: Tx, ids: list[str], before: int) -> tuple[int, list[str]]:
    """Delete those of these trees and questions that ended by `before`, as far as one transaction
    may. Return how many, and the ids to go on with."""
    roots: list[Root] = []
    asks: list[str] = []
    total, left = 0, []
    for position, item in _prunable(tx, ids, before):
        total += _size(tx, item)
        if total > TRANSACTION_SIZE and (roots or asks):
            left = [item.id if isinstance(item, Root) else item, *ids[position + 1 :]]
            break
        if isinstance(item, Root):
            roots.append(item)
        else:
            asks.append(item)
    for delete in _DELETE:
        delete.run_many(tx, ({"id": root.id, "num": root.num} for root in roots))
    for delete in _DELETE_ASK:
        delete.run_many(tx, ({"id": id} for id in asks))
    return len(roots) + len(asks), left


def _prunable(tx: Tx, ids: list[str], before: int) -> Iterator[tuple[int, Root | str]]:
    """Each tree's root or question's id, with the position in `ids` that led to it."""
    for position, id in enumerate(ids):
        if is_run_id(id):
            yield from ((position, root) for root in reversed(_deletable(tx, id, before)))
        elif _OLD_ASK.all(tx, id=id, before=before):
            yield position, id


def _size(tx: Tx, item: Root | str) -> int:
    if isinstance(item, Root):
        return _JOURNAL_SIZE.all(tx, key=item.num)[0] + _ATTACHMENTS_SIZE.all(tx, key=item.num)[0]
    return _CHECKPOINT_SIZE.all(tx, key=item)[0] + _QUESTIONS_SIZE.all(tx, key=item)[0]


def _deletable(tx: Tx, id: str, before: int) -> list[Root]:
    if not (root := _OLD.first(tx, id=id, before=before)):
        return []
    if root.conversation is None:
        return [root]
    last = runs.last_turn(tx, root.scope, root.conversation)
    if not last or last.id != root.id:
        return []
    # An earlier turn can end later: one that failed may be cancelled at any time.
    earlier = runs.earlier_turns(tx, root)
    return [*earlier, root] if all(_OLD.all(tx, id=t.id, before=before) for t in earlier) else []
