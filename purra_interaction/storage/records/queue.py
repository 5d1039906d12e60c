"""Reading the queue of ready trees, at a cost that does not grow with its length.

The queue is the index `purra_runs_by_queue`. A lane is the part of it that has one preset and one
value of `skipped`. A lane is ordered by scope, and then by how long each tree has been ready. So
one step in the index finds the next scope that has work, or the oldest trees of a scope, and no
statement here reads a tree of another preset.
"""

from collections.abc import Sequence, Set
from functools import cache
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from purra_interaction.domain.types.runs import Preset
from purra_interaction.storage.engine.query import Query, Tx, param, spread
from purra_interaction.storage.records.rows import Root, Scope
from purra_interaction.storage.tables import AnyText, in_queue, runs

_ZERO, _ONE = sa.literal_column("0", sa.Integer), sa.literal_column("1", sa.Integer)


def oldest_by_scope(
    tx: Tx,
    presets: Sequence[Preset],
    scope: Scope,
    *,
    after: str,
    worker: str,
    busy: Set[str],
    limit: int,
    lock: bool,
) -> list[list[Root]]:
    """The oldest trees of up to `limit` scopes: those that follow `after`, and then the first ones.

    There are enough to take `limit` in turn. Left out are those that are `busy`, and those that
    the worker has skipped.
    """
    query = _oldest_by_scope(tx.dialect.name, len(presets), scope is not None, lock)
    values = {"after": after, "me": f"%{worker}%", "busy": " ".join(busy), "limit": limit}
    found = {root: turn for turn, root in query.all(tx, scope=scope, **values, **_spread(presets))}
    in_order = sorted(found, key=lambda root: (found[root], root.runnable_at, root.num))
    return [list(roots) for _, roots in groupby(in_order, found.get)]


def stale(
    tx: Tx, presets: Sequence[Preset], scope: Scope, limit: int, lock: bool = False
) -> list[Root]:
    """Trees that nobody has skipped, with one of these preset ids but none of these revisions."""
    query = _stale(tx.dialect.name, len(presets), scope is not None, lock)
    return query.all(tx, scope=scope, limit=limit, **_spread(presets))


def not_skipped(table: Any) -> Any:
    """By the worker whose id the pattern `me` matches."""
    return sa.func.coalesce(table.c.skipped_by, "").not_like(param("me"))


@cache
def _oldest_by_scope(
    dialect: str, presets: int, by_scope: bool, lock: bool
) -> Query[tuple[int, Root]]:
    lanes, tree = _lanes(presets, skipped=(0, 1)), runs.alias("tree")
    busy = param("busy", type_=sa.Text)
    takeable = _in_lane(tree, lanes, lock).where(
        not_skipped(tree), sa.func.replace(busy, tree.c.id, "") == busy
    )
    if by_scope:
        scope = sa.cast(param("scope", type_=AnyText), AnyText)
        turns = sa.select(scope.label("scope"), _ONE.label("turn")).cte("turns")
    else:
        turns = _turns(takeable, tree, lanes)
    # Each of the other scopes has at least one tree to give.
    scopes = sa.select(sa.func.count()).select_from(turns).correlate(None).scalar_subquery()
    share = param("limit", type_=sa.Integer) - scopes + _ONE
    oldest = takeable.where(tree.c.scope == turns.c.scope).order_by(tree.c.runnable_at)
    rows = _for_each(turns.join(lanes, sa.true()), oldest, share, dialect)
    statement = rows.add_columns(turns.c.turn)
    return Query(statement, lambda *values: (values[-1], Root(*values[:-1])))


def _turns(takeable: sa.Select[Any], tree: Any, lanes: sa.CTE) -> sa.CTE:
    """The scopes that have a tree to take, each with its number in the order of their turns."""

    def least_scope(*conditions: Any) -> Any:
        first = takeable.with_only_columns(tree.c.scope).where(*conditions)
        first = first.order_by(tree.c.scope, tree.c.runnable_at).limit(_ONE)
        least = sa.select(sa.func.min(first.scalar_subquery())).select_from(lanes)
        return least.correlate_except(lanes).scalar_subquery()

    steps = sa.select(
        sa.cast(param("after", type_=AnyText), AnyText).label("scope"),
        sa.cast(sa.null(), AnyText).label("first"),
        _ZERO.label("turn"),
    ).cte("steps", recursive=True)
    step = steps.c
    is_new = step.scope.is_not(None) & step.scope.is_distinct_from(step.first)
    following = sa.select(
        sa.func.coalesce(least_scope(tree.c.scope > step.scope), least_scope()),
        sa.case((step.turn == _ONE, step.scope), else_=step.first),
        step.turn + _ONE,
    )
    steps = steps.union_all(following.where(is_new, step.turn < param("limit")))
    step = steps.c
    is_new = step.scope.is_not(None) & step.scope.is_distinct_from(step.first)
    return sa.select(step.scope, step.turn).where(is_new, step.turn > _ZERO).cte("turns")


@cache
def _stale(dialect: str, presets: int, by_scope: bool, lock: bool) -> Query[Root]:
    own, tree = _lanes(presets, skipped=(0,)), runs.alias("tree")

    def least_revision(lane: Any, *conditions: Any) -> Any:
        same_id = tree.c.skipped == _ZERO, tree.c.preset_id == lane.c.preset_id
        found = sa.select(tree.c.preset_revision).where(in_queue(tree), *same_id, *conditions)
        first = found.order_by(tree.c.preset_revision).limit(_ONE).correlate_except(tree)
        revision = first.scalar_subquery().label("preset_revision")
        return sa.select(lane.c.skipped, lane.c.preset_id, revision)

    steps = least_revision(own).cte("steps", recursive=True)
    following = least_revision(steps, tree.c.preset_revision > steps.c.preset_revision)
    steps = steps.union(following.where(steps.c.preset_revision.is_not(None)))
    is_own = sa.exists().where(
        own.c.preset_id == steps.c.preset_id, own.c.preset_revision == steps.c.preset_revision
    )
    others = sa.select(steps).where(~is_own).cte("others")
    oldest = _in_lane(tree, others, lock).order_by(tree.c.scope, tree.c.runnable_at)
    if by_scope:
        oldest = oldest.where(tree.c.scope == param("scope"))
    return Query(_for_each(others, oldest, param("limit"), dialect).limit(param("limit")), Root)


def _lanes(presets: int, skipped: Sequence[int]) -> sa.CTE:
    """Pass the presets with `_spread`."""
    rows = (f"({mark}, :v{2 * n}, :v{2 * n + 1})" for n in range(presets) for mark in skipped)
    values = sa.text(
        "SELECT column1 AS skipped, column2 AS preset_id, column3 AS preset_revision"
        f" FROM (VALUES {', '.join(rows)}) AS lanes"
    ).bindparams(*(param(f"v{n}", type_=AnyText) for n in range(2 * presets)))
    return values.columns(*map(sa.column, ("skipped", "preset_id", "preset_revision"))).cte("lanes")


def _spread(presets: Sequence[Preset]) -> dict[str, Any]:
    return spread([part for preset in presets for part in (preset.id, preset.revision)])


def _in_lane(tree: Any, lanes: sa.CTE, lock: bool) -> sa.Select[Any]:
    found = sa.select(*(tree.c[name] for name in Root._fields)).correlate_except(tree)
    found = found.where(in_queue(tree), *(tree.c[column.name] == column for column in lanes.c))
    return found.with_for_update(skip_locked=True) if lock else found


def _for_each(outer: Any, trees: sa.Select[Any], limit: Any, dialect: str) -> sa.Select[Any]:
    """The first of `trees` for each row of `outer`. `limit` is at most the parameter so named."""
    if dialect == "sqlite":  # which has no LATERAL
        nums = trees.with_only_columns(trees.selected_columns.num).limit(limit)
        joined = outer.join(runs, runs.c.num.in_(nums))
        return sa.select(*(runs.c[name] for name in Root._fields)).select_from(joined)
    # The planner can use only a limit that is a constant.
    first = sa.select(trees.limit(param("limit")).lateral("enough")).limit(limit).lateral("oldest")
    return sa.select(first).select_from(outer.join(first, sa.true()))
