"""Rows of `requests`: kept in step with the journal."""

from functools import cache

import sqlalchemy as sa

from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.journal import codec
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.progress import Progress, Step
from purra_interaction.domain.rules.timers import waiting_due
from purra_interaction.domain.search import text_of_request
from purra_interaction.domain.types.notifications import NotificationType
from purra_interaction.domain.types.states import REQUEST, RequestState
from purra_interaction.storage.engine.query import (
    LARGEST_INTEGER,
    Query,
    Tx,
    insert,
    param,
    select,
    update,
)
from purra_interaction.storage.records import labels, outbox, rows
from purra_interaction.storage.records.rows import RequestRow, Root
from purra_interaction.storage.tables import requests

PROJECTED = (e.Opened, e.Voted, e.Escalated, e.Reminded, e.Settled, e.Closed)

_STEP_TYPES: dict[type[e.Entry], NotificationType] = {
    e.Voted: "request.voted",
    e.Escalated: "request.escalated",
    e.Reminded: "request.reminder",
}

_c = requests.c
_INSERT = Query[None](insert(requests))
_PROGRESS = Query[None](update(requests, "id", "progress", "revision", "changed_at", "due_at"))
_WAITING = Query(
    select(requests, RequestRow).where(_c.root_id == param("root_id"), _c.state == "waiting"),
    RequestRow,
)


def project(tx: Tx, root: Root, entry: e.Entry, at: int, task: str) -> None:
    """`task` is the root's title, which only a new request needs."""
    if isinstance(entry, e.Opened):
        add(tx, root.scope, root.id, entry, at, task)
    elif isinstance(entry, Step):
        _add_step(tx, entry, at)
    elif isinstance(entry, e.Settled):
        settle(tx, entry, at)
    elif isinstance(entry, e.Closed):
        move(tx, entry.request, entry.state)


def add(tx: Tx, scope: str, root_id: str | None, opened: e.Opened, at: int, task: str = "") -> None:
    _INSERT.run(
        tx,
        id=opened.request,
        root_id=root_id,
        run_id=opened.run or root_id,
        scope=scope,
        kind=opened.kind,
        state="waiting",
        revision=1,
        body=dumps(opened.body),
        settlement=None,
        created_at=at,
        settled_at=None,
        changed_at=at,
        expires_at=opened.expires_at,
        progress=None,
        risk=opened.body.get("call", {}).get("risk"),
        search=text_of_request(task, opened.body),
        due_at=waiting_due(opened, at, Progress()),
    )
    labels.add(tx, "request", opened.request, opened.body.get("labels"))
    outbox.tell_of_request(tx, "request.opened", opened.request, at)


def _add_step(tx: Tx, entry: Step, at: int) -> None:
    row = rows.request(tx, None, entry.request)
    progress = row.so_far()
    progress.add(entry, at)
    _PROGRESS.run(
        tx,
        which=row.id,
        progress=progress.encode(),
        revision=1 + len(progress.cast),
        changed_at=at,
        due_at=waiting_due(row.opened(), row.created_at, progress),
    )
    # A vote or an escalation is numbered by its place. Only one reminder is made at one instant.
    occurrence = (
        at if isinstance(entry, e.Reminded) else len(progress.cast) + len(progress.escalated_to)
    )
    outbox.tell_of_request(tx, _STEP_TYPES[type(entry)], row.id, at, occurrence)


def settle(tx: Tx, settled: e.Settled, at: int) -> None:
    move(tx, settled.request, "ready", settlement=codec.encode(settled)[2], settled_at=at)
    outbox.tell_of_request(tx, "request.settled", settled.request, at)


def as_settled(row: RequestRow, settled: e.Settled, at: int) -> RequestRow:
    """The row as `settle` leaves it."""
    settlement, revision = codec.encode(settled)[2], row.revision + 1
    return row._replace(state="ready", revision=revision, settlement=settlement, settled_at=at)


def move(tx: Tx, request_id: str, state: RequestState, **values: object) -> None:
    if not _move(state, *values).expect_change(tx, which=request_id, changed_at=tx.now, **values):
        raise RuntimeError(f"Request {request_id} cannot become {state}.")
    if state == "expired":
        outbox.tell_of_request(tx, "request.expired", request_id, tx.now)
    elif state == "cancelled":
        outbox.tell_of_request(tx, "request.cancelled", request_id, tx.now)


@cache
def _move(state: RequestState, *columns: str, by: str = "id") -> Query[None]:
    sources = [_c.state == old for old, targets in REQUEST.items() if state in targets]
    statement = update(requests, by, "changed_at", *columns).where(sa.or_(*sources))
    # A damaged revision may be the largest integer. On PostgreSQL, adding to it would fail every
    # commit, even the one that cancels the request.
    revision = sa.case((_c.revision < LARGEST_INTEGER, _c.revision + 1), else_=_c.revision)
    return Query(statement.values(state=state, revision=revision, due_at=sa.null()))


def cancel_pending(tx: Tx, root_id: str) -> None:
    """For a tree whose journal cannot say which requests those are."""
    outbox.tell_of_cancelling(tx, root_id)
    _move("cancelled", by="root_id").run(tx, which=root_id, changed_at=tx.now)


def waiting(tx: Tx, root_id: str) -> list[RequestRow]:
    return sorted(_WAITING.all(tx, root_id=root_id))
