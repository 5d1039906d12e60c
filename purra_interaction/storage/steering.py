"""Cancel, stop, proceed and the passing of time: they need no lease, and outrank its holder."""

from collections.abc import Callable
from functools import cache

import sqlalchemy as sa

from purra_interaction.domain import steering
from purra_interaction.domain.budgets import Extension
from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.tree import Draft
from purra_interaction.errors import Conflict
from purra_interaction.storage import asks, journal, rows, runs, tables
from purra_interaction.storage.query import Query, Tx, param, unindexed
from purra_interaction.storage.rows import Root, Scope

_PAGE = 100

_asked, _runs = tables.requests.c, tables.runs.c
_EXPIRING = Query[tuple[int]](
    sa.select(_asked.num).where(
        _asked.root_id == param("root_id"),
        _asked.state == "waiting",
        _asked.expires_at <= param("now"),
    )
)


def steer(tx: Tx, root: Root, change: Callable[[Draft], None] = lambda draft: None) -> Root:
    """Apply a change to a locked tree, after whatever time has already decided."""
    draft = Draft(journal.load(tx, root), tx.now)
    freed: Json = {}
    if root.status == "running" and runs.is_free(tx, root):
        # Close the lost executor's books first, so that its silence does not count as work.
        steering.take(draft, 0, root.fence if root.owner_is_dead(tx) else None, root.deaths)
        freed.update(owner=None, runnable_at=tx.now, strikes=root.deaths)
    steering.lapse(draft)
    change(draft)
    return journal.append(tx, root, draft.entries, draft.now, draft.tree, **freed)


def cancel(tx: Tx, scope: Scope, run_id: str, by: str | None) -> None:
    root = rows.root(tx, scope, run_id, lock=True)
    steer(tx, root, lambda draft: steering.cancel(draft, run_id, by))


def stop(tx: Tx, scope: Scope, run_id: str, by: str | None) -> None:
    steer(tx, rows.root(tx, scope, run_id, lock=True), lambda draft: steering.stop(draft, by))


def proceed(tx: Tx, scope: Scope, run_id: str, extend: Extension | None, by: str | None) -> None:
    root = rows.root(tx, scope, run_id, lock=True)
    if run_id != root.id and (ended := rows.run(tx, scope, run_id).status):
        raise Conflict(
            f"Run {run_id} is a child that is {ended} for good: its parent gets that as a result. "
            f"Only its root, {root.id}, can proceed."
        )
    last = root.conversation and runs.last_turn(tx, root.scope, root.conversation)
    if last and last.id != root.id:
        raise Conflict(f"Run {root.id} cannot proceed: its conversation has moved on to {last.id}.")
    steer(tx, root, lambda draft: steering.proceed(draft, extend, by))


def catch_up(tx: Tx, root: Root) -> Root:
    """Apply a locked tree's deadline and expiries, if any has come."""
    late = root.due_at is not None and root.due_at <= tx.now
    return steer(tx, root) if late or _EXPIRING.all(tx, root_id=root.id, now=tx.now) else root


def due(tx: Tx, scope: Scope) -> list[tuple[str | None, str]]:
    """Some of what time has decided and no row shows yet: (root id, id of the run or request)."""
    return _due(scope is not None).all(tx, scope=scope, now=tx.now)


def lapse(tx: Tx, root_id: str | None, id: str) -> None:
    """Apply one item of `due`."""
    if root_id:
        catch_up(tx, rows.root(tx, None, root_id, lock=True))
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
