"""Deletes ended runs. A conversation goes only whole, as each turn needs the earlier ones."""

from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, select
from purra_interaction.storage.records import runs
from purra_interaction.storage.records.rows import Root, Scope

_runs, _requests = tables.runs, tables.requests
_old = select(_runs, Root).where(_runs.c.id == param("id"), _runs.c.ended_at <= param("before"))
_OLD = Query(_old.with_for_update(), Root)
_DELETE = [
    Query[None](_requests.delete().where(_requests.c.root_id == param("id"))),
    Query[None](tables.journal.delete().where(tables.journal.c.root == param("num"))),
    Query[None](_runs.delete().where(_runs.c.root == param("num"))),
    Query[None](_runs.delete().where(_runs.c.num == param("num"))),
]


def prune_page(
    tx: Tx, scope: Scope, before: int, after: int, dry_run: bool
) -> tuple[list[Root], int]:
    """Delete the next page's trees that ended by `before`. Return the page, and their number."""
    roots = runs.roots_after(tx, after)
    old = [t for root in roots if scope in (None, root.scope) for t in _deletable(tx, root, before)]
    for root in [] if dry_run else old:
        for delete in _DELETE:
            delete.run(tx, id=root.id, num=root.num)
    return roots, len(old)


def _deletable(tx: Tx, root: Root, before: int) -> list[Root]:
    if not _OLD.all(tx, id=root.id, before=before):
        return []
    if root.conversation is None:
        return [root]
    last = runs.last_turn(tx, root.scope, root.conversation)
    if not last or last.id != root.id:
        return []
    # An earlier turn can end later: one that failed may be cancelled at any time.
    earlier = runs.earlier_turns(tx, root)
    return [*earlier, root] if all(_OLD.all(tx, id=t.id, before=before) for t in earlier) else []
