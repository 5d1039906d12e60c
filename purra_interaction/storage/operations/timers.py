"""Finding the deadlines and expiries that have come, and storing what the rules make of them.

A run's or a request's `due_at` column says when time will next change it.
"""

from collections.abc import Set
from contextlib import suppress
from functools import cache

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id
from purra_interaction.domain.rules.timers import has_come
from purra_interaction.errors import NotFound
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, damage_in, param, unindexed
from purra_interaction.storage.operations import asks
from purra_interaction.storage.operations.control import change_tree
from purra_interaction.storage.records import rows
from purra_interaction.storage.records.rows import Root, Scope

_PAGE = 100

Due = tuple[str | None, str]  # the id of a run or request that is due, after that of its root

_asked, _runs = tables.requests.c, tables.runs.c
# Nearly every read asks what is due, and nearly always nothing is.
# This finds that out more cheaply than the query that lists what is due.
_ANY_DUE = Query[tuple[bool | None, bool | None]](
    sa.select(
        *(
            sa.select(sa.func.min(c.due_at)).where(c.due_at.is_not(None)).scalar_subquery()
            <= param("now")
            for c in (_runs, _asked)
        )
    )
)
_EXPIRING = Query[tuple[int]](
    sa.select(_asked.num).where(
        _asked.root_id == param("root_id"), _asked.state == "waiting", _asked.due_at <= param("now")
    )
)


def apply_if_due(tx: Tx, root: Root) -> Root:
    """Apply a locked tree's deadline and expiries, if any has come."""
    is_due = has_come(root.due_at, tx.now) or has_request_due(tx, root.id)
    return change_tree(tx, root) if is_due else root


def has_request_due(tx: Tx, root_id: str) -> bool:
    return bool(_EXPIRING.all(tx, root_id=root_id, now=tx.now))


def due(tx: Tx, scope: Scope, skip: Set[Due], only: str | None = None) -> list[Due]:
    """A page of what is due. With `only`, an id, just of that run's or request's own tree."""
    if (only is not None and not could_be_id(only)) or not any(_ANY_DUE.all(tx, now=tx.now)[0]):
        return []
    query = _due(scope is not None, only is not None)
    found = query.all(tx, scope=scope, now=tx.now, id=only, limit=_PAGE + len(skip))
    return [item for item in found if item not in skip]


def apply_timers(tx: Tx, item: Due) -> None:
    """Raises `Damaged` if the item stays due, or the caller would find it again for ever."""
    root_id, id = item
    with suppress(NotFound):  # pruned since it was found due
        if root_id:
            apply_if_due(tx, rows.root(tx, None, root_id, lock=True))
        else:
            asks.lock(tx, None, id)
    if not could_be_id(id) or item in due(tx, None, frozenset(), id):
        raise damage_in(f"expiry of {id}")


@cache
def _due(by_scope: bool, by_id: bool) -> Query[Due]:
    id = param("id", type_=sa.Text)
    named, root, request = tables.runs.alias(), tables.runs.alias(), tables.requests.alias()
    of_run = sa.select(root.c.id).where(
        named.c.id == id, root.c.num == sa.func.coalesce(named.c.root, named.c.num)
    )
    of_request = sa.select(request.c.root_id).where(request.c.id == id)
    its_root = sa.func.coalesce(of_run.scalar_subquery(), of_request.scalar_subquery())
    parts = []
    for c, root_id in ((_runs, _runs.id), (_asked, _asked.root_id)):
        part = sa.select(root_id.label("root_id"), c.id)
        if by_id:  # the sum stops the planner from going through all that is due
            part = part.where((root_id == its_root) | (c.id == id), c.due_at + 0 <= param("now"))
        else:
            part = part.where(c.due_at <= param("now"))
        if by_scope:
            part = part.where(unindexed(c.scope) == param("scope", type_=c.scope.type))
        parts.append(part)
    return Query(sa.union_all(*parts).limit(param("limit")))
