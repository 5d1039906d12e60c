"""Rows of `runs` and `requests`: how they are found, and what users see of them.

A damaged row raises `Damaged` until it is cancelled. Nothing acts on it after that, so it is shown
with blanks for what cannot be read.
"""

from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id
from purra_interaction.base.jsontext import dumps, loads
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import codec, entries, to_requests
from purra_interaction.domain.journal.progress import Progress
from purra_interaction.domain.journal.summary import error_kind
from purra_interaction.domain.rules.timers import has_come, request_due
from purra_interaction.domain.types.budgets import from_stored
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import PlanStep, Preset, RunInfo
from purra_interaction.domain.types.states import EXECUTABLE, RequestKind, RequestState, RunStatus
from purra_interaction.errors import Damaged, NewerData, NotFound
from purra_interaction.storage.engine.query import Checked, Query, Tx, damage_in, param, select
from purra_interaction.storage.tables import requests, runs

Scope = str | None  # None is every scope

Row = TypeVar("Row")

UNREADABLE = (
    *(ArithmeticError, AssertionError, AttributeError, LookupError),
    *(RuntimeError, TypeError, ValueError),
)
_BLANK_SUMMARY = dumps({"usage": [], "limits": {}, "active_time": 0})


class Root(NamedTuple):
    """The part of a root's row that guards its tree. Every writer locks it first."""

    num: int
    id: str
    scope: str
    conversation: str | None
    turn: int | None
    status: RunStatus
    seq: int
    fence: int
    owner: str | None
    runnable_at: int | None
    deaths: int
    due_at: int | None

    @property
    def deaths_on_takeover(self) -> int:
        """What `deaths` becomes if the tree is claimed now: a present owner counts as one more."""
        return self.deaths + (self.owner is not None)

    def owner_is_dead(self, tx: Tx) -> bool:
        """Whether it has an owner whose process is known to have exited."""
        return self.owner is not None and tx.is_dead(self.owner)

    def comes_after(self, other: "Root") -> bool:
        """Whether it is a later turn than `other`, which is of the same conversation."""
        return (self.turn or 0) > (other.turn or 0)


class RunRow(NamedTuple):
    num: int
    id: str
    root: int | None
    parent_id: str | None
    scope: str
    preset_id: str
    preset_revision: str
    definition: str
    title: str
    conversation: str | None
    status: RunStatus | None
    summary: str
    blocked: str | None
    created_at: int
    ended_at: int | None

    @property
    def is_blocked(self) -> bool:
        return self.blocked is not None and self.status in EXECUTABLE


class RequestRow(NamedTuple):
    num: int
    id: str
    root_id: str | None
    run_id: str | None
    scope: str
    kind: RequestKind
    state: RequestState
    revision: int
    body: str
    settlement: str | None
    created_at: int
    settled_at: int | None
    expires_at: int | None
    progress: str | None

    def opened(self) -> entries.Opened:
        with reading_stored(f"request {self.id}"):
            body, run_id = codec.decode_request_body(self.body), self.run_id or ""
            return entries.Opened(self.id, self.kind, body, expires_at=self.expires_at, run=run_id)

    def so_far(self) -> Progress:
        with reading_stored(f"request {self.id}"):
            return Progress.decode(self.progress)

    def settled(self) -> entries.Settled | None:
        if not self.settlement:
            return None
        with reading_stored(f"request {self.id}"):
            return codec.decode_settlement(self.settlement)


_named = runs.alias("named")
_root_num = sa.select(sa.func.coalesce(_named.c.root, _named.c.num)).where(
    _named.c.id == param("id")
)
_root = select(runs, Root).where(runs.c.num == _root_num.scalar_subquery())
_ROOT = {False: Query(_root, Root), True: Query(_root.with_for_update(), Root)}
_request = select(requests, RequestRow).where(requests.c.id == param("id"))
_REQUEST = {False: Query(_request, RequestRow), True: Query(_request.with_for_update(), RequestRow)}
_RUN = Query(select(runs, RunRow).where(runs.c.id == param("id")), RunRow)
_RUN_BY_NUM = Query(select(runs, RunRow).where(runs.c.num == param("num")), RunRow)


def root(tx: Tx, scope: Scope, run_id: str, lock: bool = False, salvage: bool = False) -> Root:
    """The root of the tree that holds this run. With `salvage`, even if its row is damaged."""
    return _find(tx, _ROOT[lock], "run", scope, run_id, salvage)


def run(tx: Tx, scope: Scope, run_id: str, salvage: bool = False) -> RunRow:
    return _find(tx, _RUN, "run", scope, run_id, salvage)


def request(
    tx: Tx, scope: Scope, request_id: str, lock: bool = False, salvage: bool = False
) -> RequestRow:
    return _find(tx, _REQUEST[lock], "request", scope, request_id, salvage)


def _find(tx: Tx, query: Query[Row], what: str, scope: Scope, id: str, salvage: bool) -> Row:
    found: list[Checked[Any]] = query.checked(tx, id=id) if could_be_id(id) else []
    if not found or scope not in (None, found[0].row.scope):
        raise not_found(what, id)
    row: Row = found[0].row if salvage else usable(what, found[0])
    return row


def usable(what: str, found: Checked[Any]) -> Any:
    """The row, unless it is damaged and has not been cancelled."""
    row = found.row
    if found.damaged and getattr(row, "state", getattr(row, "status", None)) != "cancelled":
        raise damage_in(f"{what} {row.id}")
    return row


def not_found(what: str, id: object) -> NotFound:
    if not isinstance(id, str):
        return NotFound(f"A {what} is found by its id, a string, not by a {type(id).__name__}.")
    return NotFound(
        f"There is no {what} {id[:64]!r}. Check the id and the scope; "
        "it may have been pruned or erased."
    )


class reading_stored:
    """Around code that reads stored data: its errors mean bad data, not a bug in the caller."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # With a cause, it has been reworded by an inner `reading_stored` already.
        if isinstance(error, NewerData) and error.__cause__ is None:
            raise NewerData(f"The stored {self._what} cannot be read here. {error}") from error
        if isinstance(error, UNREADABLE):
            raise damage_in(self._what) from error


def request_view(row: RequestRow) -> Request:
    try:
        return whole_request_view(row)
    except Damaged as error:
        if row.state != "cancelled":
            raise
        blank = row._replace(
            body=dumps({"detail": str(error)}), settlement=None, settled_at=None, progress=None
        )
        return whole_request_view(blank)


def run_view(tx: Tx, row: RunRow) -> RunInfo:
    try:
        return whole_run_view(tx, row)
    except Damaged as error:
        if row.status != "cancelled":
            raise
        blank = row._replace(summary=_BLANK_SUMMARY, blocked=row.blocked or str(error))
        return whole_run_view(tx, blank)


def whole_request_view(row: RequestRow) -> Request:
    settled = row.settled()
    with reading_stored(f"request {row.id}"):
        _check_id(row.id)
        return to_requests.request_view(
            row.opened(),
            row.scope,
            row.root_id,
            row.created_at,
            row.state,
            row.revision,
            settled,
            row.settled_at,
            row.so_far(),
        )


def request_now(tx: Tx, row: RequestRow) -> Request:
    """The request, shown as expired if it has, even if that could not be stored yet."""
    if has_come(request_due(row.state, row.expires_at), tx.now):
        row = row._replace(state="expired", revision=row.revision + 1)
    return request_view(row)


def _check_id(id: str) -> None:
    """A list must not show an id that cannot be looked up, since the next page starts from it."""
    if not could_be_id(id):
        raise ValueError("no release writes such an id")


def whole_run_view(tx: Tx, row: RunRow) -> RunInfo:
    with reading_stored(f"run {row.id}"):
        _check_id(row.id)
        top = row if row.root is None else _RUN_BY_NUM.all(tx, num=row.root)[0]
        own = loads(row.summary)
        tree = own if top is row else loads(top.summary)
        budgets, error = (
            from_stored(codec.known_budgets(tree["limits"])),
            (own if row.status else tree).get("error", {}),
        )
        status = row.status or top.status
        parked = tree.get("parked", {}) if status == "ready" else {}
        assert status
        return RunInfo(
            id=row.id,
            root_run_id=top.id,
            parent_run_id=row.parent_id,
            scope=row.scope,
            preset=Preset(row.preset_id, row.preset_revision),
            status=status,
            title=row.title,
            conversation=top.conversation,
            usage=codec.decode_usage(own["usage"]),
            active_time=timedelta(microseconds=tree["active_time"]),
            budgets=budgets,
            deadline=moment(tree["limits"].get("deadline")),
            error_code=error.get("code"),
            reason=error.get("message") or top.blocked,
            uncertain_calls=own.get("uncertain", ()),
            plan=tuple(PlanStep(text=text, done=done) for text, done in own.get("plan", ())),
            created_at=moment(row.created_at),
            ended_at=moment(row.ended_at if row.status else top.ended_at),
            error_kind=error_kind(error) or parked.get("kind"),
            retry_at=moment(parked.get("until")),
            blocked=top.is_blocked and status in EXECUTABLE,
            requested_by=tree.get("requested_by"),
            labels=tree.get("labels", {}),
            queued=tree.get("queued", False),
        )
