"""Emptying the outbox: claiming a delivery, and recording what became of it."""

from collections import namedtuple
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from purra_interaction.base.jsontext import loads
from purra_interaction.base.times import moment
from purra_interaction.domain.types.notifications import (
    Delivery,
    DeliveryState,
    Notification,
    NotificationType,
    back_off,
)
from purra_interaction.storage.engine.query import Query, Tx, damage_in, param, select, update
from purra_interaction.storage.records import journal, lists, outbox, rows
from purra_interaction.storage.records.rows import Scope
from purra_interaction.storage.tables import deliveries, receivers

_CUT_SHORT = "The last attempt has not reported back."
_GONE = "The receiver answered with status 410 (Gone), so nothing is sent to it until a retry."


class Failure(NamedTuple):
    """Why an attempt failed, and what the receiver asked of all its deliveries."""

    reason: str
    pause: int = 0  # send it nothing for this long
    gone: bool = False  # send it nothing until `retry`


class Attempt(NamedTuple):
    """A claimed delivery. `attempts` counts this one. An update needs it unchanged in the row."""

    receiver_id: str
    id: str
    type: NotificationType
    at: int
    request_id: str | None
    run_id: str | None
    attempts: int
    num: int


_c = deliveries.c
_due = select(deliveries, Attempt).where(_c.receiver_id == param("of"), _c.due_at <= param("now"))
# Workers that share a receiver may differ in its types during a deploy. Each sends only its own.
_due = _due.where(outbox.includes(param("types", type_=sa.Text), _c.type))
_next = _due.order_by(_c.due_at, _c.num).limit(1)
_NEXT = Query(_next, Attempt)
_TAKE = Query(_next.with_for_update(skip_locked=True), Attempt)
_this = (_c.receiver_id == param("of")) & (_c.id == param("which"))
_DELETE = Query[None](deliveries.delete().where(_this))
_GIVE_UP = Query[None](update(deliveries, "num", "error").values(due_at=sa.null()))
_UPDATE = Query[None](
    deliveries.update()
    .where(_this, _c.attempts == param("fence"))
    .values({name: param(name) for name in ("attempts", "due_at", "error")})
)
_FAIL_ALL = Query[None](
    deliveries.update()
    .where(_c.receiver_id == param("of"), _c.due_at.is_not(None))
    .values(due_at=sa.null(), error=param("error"))
)

# A transaction that locks both a receiver and its deliveries locks the receiver first.
_r = receivers.c
_receiver = sa.select(_r.id).where(_r.id == param("of"))
_IS_PAUSED = Query[tuple[str]](
    _receiver.where(_r.paused_until > param("now"), _r.gone_at.is_(None))
)
_IS_GONE = Query[tuple[str]](
    _receiver.where(_r.gone_at.is_not(None)).with_for_update(key_share=True)
)
_MARK_GONE = Query[None](update(receivers, "id", "gone_at"))
_PAUSE = Query[None](
    update(receivers, "id", "paused_until").where(
        _r.paused_until.is_(None) | (_r.paused_until < param("paused_until"))
    )
)


def with_work(tx: Tx, wanted: Mapping[str, Collection[NotificationType]]) -> set[str]:
    """Those of these receivers for which something of their types is due."""
    return {
        id
        for id, types in wanted.items()
        if _NEXT.all(tx, of=id, now=tx.now, types=outbox.joined(types)) and not _paused(tx, id)
    }


def _paused(tx: Tx, receiver_id: str) -> bool:
    return bool(_IS_PAUSED.all(tx, of=receiver_id, now=tx.now))


def claim(
    tx: Tx, receiver_id: str, types: Collection[NotificationType], lease: int
) -> Attempt | None:
    """The attempt is counted now, so that one which kills its worker is not made for ever."""
    if _paused(tx, receiver_id):
        return None
    if _IS_GONE.all(tx, of=receiver_id):
        _FAIL_ALL.run(tx, of=receiver_id, error=_GONE)
        return None
    due = {"of": receiver_id, "now": tx.now, "types": outbox.joined(types)}
    while (taken := _TAKE.checked(tx, **due)) and taken[0].damaged:
        row = taken[0].row
        _GIVE_UP.run(tx, which=row.num, error=str(damage_in(f"delivery {row.id}")))
    if not taken:
        return None
    found = taken[0].row
    attempts = found.attempts + 1
    if back_off(attempts) is None:
        _update(tx, found, attempts, None, _CUT_SHORT)
    else:
        _update(tx, found, attempts, tx.now + lease, None)
    return found._replace(attempts=attempts)


def notification(tx: Tx, attempt: Attempt) -> Notification | None:
    """None if there is nothing left to tell: the run that was blocked no longer is."""
    with rows.reading_stored(f"delivery {attempt.id}"):
        return _notification(tx, attempt)


def _notification(tx: Tx, attempt: Attempt) -> Notification | None:
    head: dict[str, Any] = {"id": attempt.id, "type": attempt.type, "at": moment(attempt.at)}
    if attempt.request_id:
        request = rows.request_view(rows.request(tx, None, attempt.request_id))
        return Notification(**head, scope=request.scope, request=request)
    run = rows.run_view(tx, rows.run(tx, None, str(attempt.run_id)))
    if attempt.type == "run.blocked" and not run.blocked:
        return None
    if attempt.type == "run.completed":
        ended = journal.load(tx, rows.root(tx, None, run.id)).root
        typed = ended.moved.output
        head |= {"output": ended.output or "", "value": None if typed is None else loads(typed)}
    return Notification(**head, scope=run.scope, run=run)


def record(tx: Tx, attempt: Attempt, failure: Failure | None) -> None:
    if failure is None:
        _DELETE.run(tx, of=attempt.receiver_id, which=attempt.id)
    elif failure.gone:
        _MARK_GONE.run(tx, which=attempt.receiver_id, gone_at=tx.now)
        _FAIL_ALL.run(tx, of=attempt.receiver_id, error=_GONE)
    else:
        if failure.pause:
            _PAUSE.run(tx, which=attempt.receiver_id, paused_until=tx.now + failure.pause)
        wait = back_off(attempt.attempts)
        due_at = wait and tx.now + max(wait, failure.pause)
        _update(tx, attempt, attempt.attempts, due_at, failure.reason)


def release(tx: Tx, attempt: Attempt) -> None:
    """Undo the claim of a worker that is stopping."""
    _update(tx, attempt, attempt.attempts - 1, 0, None)


def _update(tx: Tx, old: Attempt, attempts: int, due_at: int | None, error: str | None) -> None:
    which = {"of": old.receiver_id, "which": old.id, "fence": old.attempts}
    _UPDATE.run(tx, **which, attempts=attempts, due_at=due_at, error=error)


def page(tx: Tx, scope: Scope, state: DeliveryState | None, limit: int) -> list[Delivery]:
    found = lists.scan(tx, _page(scope is not None, state), 0, scope=scope, limit=limit)
    return lists.readable(tx, "delivery", found, _view, limit)


def _view(row: Any) -> Delivery:
    fields = row._asdict() | {"at": moment(row.at), "next_attempt_at": moment(row.due_at or None)}
    del fields["num"], fields["due_at"]
    return Delivery(**fields, state="failed" if row.due_at is None else "pending")


def retry(tx: Tx, scope: Scope, name: str | None) -> int:
    resumed = _resume(scope is not None, name is not None).count(tx, scope=scope, name=name)
    count = _retry(scope is not None, name is not None).count(tx, scope=scope, name=name)
    tx.woke |= resumed + count > 0
    return count


def _chosen(**by: bool) -> list[sa.ColumnElement[bool]]:
    return [receivers.c[column] == param(column) for column, wanted in by.items() if wanted]


@cache
def _page(by_scope: bool, state: DeliveryState | None) -> Query[Any]:
    columns = {
        "num": _c.num,
        **{name: _c[name] for name in Delivery.model_fields if name in _c},
        "receiver": receivers.c.name,
        "receiver_scope": receivers.c.scope,
        "due_at": _c.due_at,
    }
    listed = sa.select(*columns.values()).join_from(deliveries, receivers)
    if state:
        listed = listed.where(_c.due_at.is_(None) if state == "failed" else _c.due_at.is_not(None))
    listed = listed.where(_c.num > param("after"), *_chosen(scope=by_scope))
    row = namedtuple("row", columns)  # type: ignore[misc]
    return Query(listed.order_by(_c.num).limit(param("limit")), row)


@cache
def _resume(by_scope: bool, by_name: bool) -> Query[None]:
    held = _r.paused_until.is_not(None) | _r.gone_at.is_not(None)
    theirs = receivers.update().where(held, *_chosen(scope=by_scope, name=by_name))
    return Query(theirs.values(paused_until=sa.null(), gone_at=sa.null()))


@cache
def _retry(by_scope: bool, by_name: bool) -> Query[None]:
    theirs = sa.select(receivers.c.id).where(*_chosen(scope=by_scope, name=by_name))
    failing = deliveries.update().where(_c.error.is_not(None), _c.receiver_id.in_(theirs))
    return Query(failing.values(attempts=0, due_at=0, error=sa.null()))
