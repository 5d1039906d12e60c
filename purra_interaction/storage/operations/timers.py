"""Finding the deadlines and expiries that have come, and storing what the rules make of them.

A run's or a request's `due_at` column says when time will next change it.
"""

from functools import cache

import sqlalchemy as sa

from purra_interaction.domain.rules.timers import has_come
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, unindexed
from purra_interaction.storage.operations import asks
from purra_interaction.storage.operations.control import change_tree
from purra_interaction.storage.records import rows
from purra_interaction.storage.records.rows import Root, Scope

_PAGE = 100

_asked, _runs = tables.requests.c, tables.runs.c
_EXPIRING = Query[tuple[int]](
    sa.select(_asked.num).where(
        _asked.root_id == param("root_id"), _asked.state == "waiting", _asked.due_at <= param("now")
    )
)


def apply_if_due(tx: Tx, root: Root) -> Root:
    """Apply a locked tree's deadline and expiries, if any has come."""
    late = has_come(root.due_at, tx.now)
    return change_tree(tx, root) if late or _EXPIRING.all(tx, root_id=root.id, now=tx.now) else root


def due(tx: Tx, scope: Scope) -> list[tuple[str | None, str]]:
    """A page of the runs and requests whose `due_at` has come, as (root's id, own id)."""
    return _due(scope is not None).all(tx, scope=scope, now=tx.now)


def apply_timers(tx: Tx, root_id: str | None, id: str) -> None:
    """Apply one item of `due`."""
    if root_id:
        apply_if_due(tx, rows.root(tx, None, root_id, lock=True))
    else:
        asks.lock(tx, None, id)


@cache
def _due(by_scope: bool) -> Query[tuple[str | None, str]]:
    parts = []
    for c, root_id in ((_runs, _runs.id), (_asked, _asked.root_id)):
        part = sa.select(root_id.label("root_id"), c.id).where(c.due_at <= param("now"))
        if by_scope:
            part = part.where(unindexed(c.scope) == param("scope", type_=c.scope.type))
        parts.append(part)
    return Query(sa.union_all(*parts).limit(_PAGE))
