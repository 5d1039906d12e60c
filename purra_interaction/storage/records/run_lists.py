"""Pages of runs. No journal is read."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Literal

import sqlalchemy as sa

from purra_interaction.base.times import NEVER
from purra_interaction.domain.types.requests import Risk
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.states import EXECUTABLE, RUN, RunStatus
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage.engine.query import Checked, Query, Tx, param, select
from purra_interaction.storage.records import lists, rows
from purra_interaction.storage.records.matching import ANY, Match, Shape, narrowed, numbered, one_of
from purra_interaction.storage.records.rows import Root, RunRow, Scope
from purra_interaction.storage.records.runs import is_free
from purra_interaction.storage.tables import requests, runs

_c = runs.c
_ROOT = Query(select(runs, Root).where(_c.num == param("num")), Root)


@dataclass(frozen=True, slots=True)
class Filter:
    status: RunStatus | None = None
    runnable: bool | None = None
    conversation: str | None = None
    parent: str | None = None
    newest_first: bool = False
    among: Collection[str] | None = None  # the scopes to read, if not all that are allowed
    blocked: bool | None = None
    preset_id: str | None = None
    match: Match = ANY
    held: Literal["parked", "queued"] | None = None  # why no worker will take a ready root now
    risk: Risk | None = None  # of a call in the tree that waits for a person


def page(tx: Tx, scope: Scope, only: Filter, limit: int, after: str | None) -> list[RunInfo]:
    start = rows.run(tx, scope, after, salvage=True).num if after else 2**62 * only.newest_first
    if only.parent is not None:
        if only.preset_id is not None or only.match != ANY:
            raise InvalidArgument(
                "Children cannot be listed by label, search, time or preset. Leave out `parent`."
            )
        return _children(tx, rows.root(tx, scope, only.parent, salvage=True), only, limit, start)
    scopes = [scope] if only.among is None else only.among
    statuses = [only.status] if only.status else EXECUTABLE if only.runnable else RUN
    if only.blocked:
        statuses = [status for status in statuses if status in EXECUTABLE]
    if only.risk:  # nothing waits in these, and they can be very many
        statuses = [status for status in statuses if status not in ("completed", "cancelled")]
    by = None not in scopes, only.conversation is not None, only.preset_id is not None
    match = only.match.rare_label_first(tx, "run")
    shape = *by, only.newest_first, only.blocked, only.held, bool(only.risk), match.shape
    values = {"name": only.conversation, "preset": only.preset_id, "limit": limit, **match.values()}
    values |= {"risk": only.risk, "state": "waiting"}
    # One ordered index range for each status, merged here: a single query would have to sort.
    scans = (
        lists.scan(
            tx,
            _page(len(some), len(names), *shape),
            start,
            **numbered(status=some, scope=names),
            **values,
        )
        for names, some in product(match.per_scan(scopes), match.per_scan(statuses))
    )
    found = (x for x in lists.merged(scans, only.newest_first) if _fits(tx, x.row, only.runnable))
    return lists.readable(tx, "run", found, partial(rows.run_view, tx), limit)


def _fits(tx: Tx, row: RunRow, runnable: bool | None) -> bool:
    return runnable is None or runnable == is_free(tx, _ROOT.all(tx, num=row.num)[0])


@cache
def _page(
    statuses: int,
    scopes: int,
    by_scope: bool,
    by_conversation: bool,
    by_preset: bool,
    newest_first: bool,
    blocked: bool | None,
    held: str | None,
    by_risk: bool,
    shape: Shape,
) -> Query[RunRow]:
    by_turn = by_scope and by_conversation and not shape.labels
    status = one_of(_c.status, statuses, indexed=not (by_turn or shape.labels))
    page, num = narrowed(select(runs, RunRow), runs, "run", shape)
    page = page.where(_c.root.is_(None), status)
    if by_scope:
        page = page.where(one_of(_c.scope, scopes, indexed=not shape.labels))
    if by_preset:
        page = page.where(_c.preset_id == param("preset"))
    if blocked:
        page = page.where(_c.blocked.is_not(None))
    elif blocked is not None:  # a damaged run that was cancelled keeps its reason in that column
        page = page.where(_c.blocked.is_(None) | _c.runnable_at.is_(None))
    if held:
        queued = _c.queued.is_not(None)
        page = page.where(_c.runnable_at == NEVER, queued if held == "queued" else ~queued)
    if by_risk:
        waits = requests.c.root_id == _c.id, requests.c.state == param("state")
        page = page.where(sa.exists().where(*waits, requests.c.risk == param("risk")))
    if by_conversation:
        page = page.where(_c.conversation == param("name"))
    page = page.where(num < param("after") if newest_first else num > param("after"))
    column = _c.turn if by_turn else num  # the same order
    order = column.desc() if newest_first else column
    return Query(page.order_by(order).limit(param("limit")), RunRow)


_CHILDREN = Query(
    select(runs, RunRow).where(_c.root == param("root"), _c.parent_id == param("parent")), RunRow
)


def _children(tx: Tx, root: Root, only: Filter, limit: int, start: int) -> list[RunInfo]:
    found = _CHILDREN.checked(tx, root=root.num, parent=only.parent)
    free = is_free(tx, root)
    blocked = only.blocked is not None and rows.run(tx, None, root.id, salvage=True).is_blocked
    kept = (
        Checked(row, damaged)
        for row, damaged in sorted(found, reverse=only.newest_first)
        if (row.num < start if only.newest_first else row.num > start)
        and only.status in (None, row.status or root.status)
        and only.runnable in (None, free and row.status is None)
        and only.blocked in (None, blocked and row.status is None)
        and only.conversation in (None, root.conversation)
    )
    return lists.readable(tx, "run", kept, partial(rows.run_view, tx), limit)
