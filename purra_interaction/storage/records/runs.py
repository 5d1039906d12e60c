"""Rows of `runs`, and the definitions that they began with."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Literal

import sqlalchemy as sa

from purra_interaction.base.times import NEVER
from purra_interaction.domain.journal.codec import Definition, decode_definition
from purra_interaction.domain.journal.entries import PresetMoved, RunBegun
from purra_interaction.domain.search import folded
from purra_interaction.domain.types.requests import Risk
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.states import EXECUTABLE, RUN, RunStatus
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage.engine.query import (
    Checked,
    Query,
    Tx,
    insert,
    param,
    scalar,
    select,
    update,
)
from purra_interaction.storage.records import labels, lists, outbox, rows
from purra_interaction.storage.records.matching import ANY, Match, Shape, narrowed, numbered, one_of
from purra_interaction.storage.records.rows import Root, RunRow, Scope
from purra_interaction.storage.tables import definitions, requests, runs

TITLE_LENGTH = 80

_c = runs.c
_BEGIN = ("id", "scope", "preset_id", "preset_revision", "definition", "title", "created_at")
_blank = {"summary": "{}", "seq": 0, "fence": 0, "deaths": 0}
_INSERT_ROOT = Query[int](
    insert(runs, *_BEGIN, "conversation", "turn", "queued", "search", "runnable_at", "due_at")
    .values(status="ready", **_blank)
    .returning(_c.num),
    scalar,
)
_INSERT_CHILD = Query[None](insert(runs, *_BEGIN, "root", "parent_id").values(**_blank))
_SET_PRESET = Query[None](update(runs, "id", "preset_id", "preset_revision", "definition"))
_DEFINE = Query[None](insert(definitions), suffix=" ON CONFLICT DO NOTHING")
_DEFINITION = Query[str](
    sa.select(definitions.c.body).where(definitions.c.id == param("id")), scalar
)
_DEFINITION_OF = Query[tuple[str, str]](
    sa.select(definitions.c.id, definitions.c.body).join(runs).where(_c.id == param("id"))
)
_COUNT = Query[int](sa.select(sa.func.count()).where(_c.root.is_(None)), scalar)
_turns = select(runs, Root).where(_c.scope == param("scope"), _c.conversation == param("name"))
_last_turn = _turns.order_by(_c.turn.desc()).limit(1)
_LAST_TURN = {False: Query(_last_turn, Root), True: Query(_last_turn.with_for_update(), Root)}
_current = _last_turn.where(_c.queued.is_(None))
_CURRENT_TURN = {False: Query(_current, Root), True: Query(_current.with_for_update(), Root)}
_later_live = _turns.where(_c.turn > param("after"), _c.ended_at.is_(None))
_NEXT_LIVE_TURN = Query(_later_live.order_by(_c.turn).limit(1).with_for_update(), Root)
_DEQUEUE = Query[None](update(runs, "num").values(queued=sa.null()))
_RESCHEDULE = Query[None](update(runs, "num", "runnable_at").where(_c.runnable_at.is_not(None)))
_ROOT = Query(select(runs, Root).where(_c.num == param("num")), Root)
_CANCEL = Query[None](
    update(runs, "num", "fence", "blocked", "ended_at").values(
        status="cancelled", **dict.fromkeys(("owner", "runnable_at", "due_at"), sa.null())
    )
)


def define(tx: Tx, definition: Definition) -> None:
    _DEFINE.run(tx, id=definition.id, body=definition.text)


def definition(tx: Tx, id: str, text: str | None = None) -> Definition:
    """`text` saves a read."""
    with rows.reading_stored(f"definition {id}"):
        return decode_definition(text or _DEFINITION.all(tx, id=id)[0])


def definition_of(tx: Tx, run_id: str) -> dict[str, str]:
    """The stored text of a run's definition, by its id."""
    return dict(_DEFINITION_OF.all(tx, id=run_id))


def title(begun: RunBegun) -> str:
    return begun.prompt[:TITLE_LENGTH]


def insert_root(
    tx: Tx,
    id: str,
    scope: str,
    begun: RunBegun,
    at: int,
    conversation: str | None,
    turn: int | None,
) -> Root:
    due_at = (begun.limits or {}).get("deadline")
    values = {"conversation": conversation, "turn": turn, "runnable_at": tx.now, "due_at": due_at}
    values["queued"] = 1 if begun.queued else None
    values["search"] = folded(title(begun))
    [num] = _INSERT_ROOT.all(tx, **_beginning(id, scope, begun, at), **values)
    labels.add(tx, scope, "run", id, begun.labels)
    return Root(num, id, scope, conversation, turn, "ready", 0, 0, None, tx.now, 0, due_at)


def insert_child(tx: Tx, root: Root, begun: RunBegun, parent_id: str, at: int) -> None:
    values = _beginning(begun.run, root.scope, begun, at)
    _INSERT_CHILD.run(tx, **values, root=root.num, parent_id=parent_id)


def _beginning(id: str, scope: str, begun: RunBegun, at: int) -> dict[str, object]:
    values = (id, scope, *begun.preset, begun.definition, title(begun), at)
    return dict(zip(_BEGIN, values, strict=True))


def set_preset(tx: Tx, run_id: str, moved: PresetMoved) -> None:
    id, revision = moved.preset
    _SET_PRESET.run(
        tx, which=run_id, preset_id=id, preset_revision=revision, definition=moved.definition
    )


def mark_cancelled(tx: Tx, root: Root, reason: str) -> None:
    """End a locked tree with no journal entry. The new fence refuses any executor's commit."""
    _CANCEL.run(tx, which=root.num, fence=root.fence + 1, blocked=reason, ended_at=tx.now)
    outbox.tell_of_run(tx, "run.cancelled", root, tx.now)
    tx.touched[root.id] = root.seq


def count_roots(tx: Tx) -> int:
    return _COUNT.all(tx)[0]


def last_turn(tx: Tx, scope: str, conversation: str, lock: bool = False) -> Root | None:
    """A new turn is added only under the lock of the one before it."""
    return _LAST_TURN[lock].first(tx, scope=scope, name=conversation)


def current_turn(tx: Tx, scope: str, conversation: str, lock: bool = False) -> Root | None:
    """The latest turn that is not queued. It may have ended."""
    return _CURRENT_TURN[lock].first(tx, scope=scope, name=conversation)


def lock_next_live_turn(tx: Tx, root: Root) -> Root | None:
    return _NEXT_LIVE_TURN.first(tx, scope=root.scope, name=root.conversation, after=root.turn)


def mark_dequeued(tx: Tx, root: Root, damaged: bool = False) -> None:
    """A damaged turn gets no entry, so it is made runnable here, for an executor to report."""
    _DEQUEUE.run(tx, which=root.num)
    if damaged:
        _RESCHEDULE.run(tx, which=root.num, runnable_at=tx.now)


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


def is_free(tx: Tx, root: Root) -> bool:
    """Whether the tree can be executed, and nobody holds it."""
    if root.runnable_at is None or root.runnable_at == NEVER:
        return False
    return root.owner is None or root.runnable_at <= tx.now or root.owner_is_dead(tx)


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
