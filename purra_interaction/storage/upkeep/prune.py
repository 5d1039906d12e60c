"""Deletes ended runs. A conversation goes only whole, as each turn needs the earlier ones."""

import sqlalchemy as sa

from purra_interaction.base.ids import is_run_id
from purra_interaction.domain.types.states import PENDING
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, select
from purra_interaction.storage.records import runs
from purra_interaction.storage.records.rows import Root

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


def prune_page(tx: Tx, ids: list[str], before: int, dry_run: bool) -> int:
    """Delete those of these trees and questions that ended by `before`, and return how many."""
    roots = [root for id in ids if is_run_id(id) for root in _deletable(tx, id, before)]
    asks = [id for id in ids if not is_run_id(id) and _OLD_ASK.all(tx, id=id, before=before)]
    if not dry_run:
        for delete in _DELETE:
            delete.run_many(tx, ({"id": root.id, "num": root.num} for root in roots))
        for delete in _DELETE_ASK:
            delete.run_many(tx, ({"id": id} for id in asks))
    return len(roots) + len(asks)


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
