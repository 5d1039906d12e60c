"""Questions with no run behind them, and the leased claim under which one is continued."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from purra_interaction.base.ids import new_id
from purra_interaction.base.jsontext import Json, digest, dumps, loads
from purra_interaction.domain.journal.entries import Opened
from purra_interaction.domain.rules.opening import question_body
from purra_interaction.domain.rules.settle import check_answered
from purra_interaction.domain.rules.timers import has_come, request_due
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import (
    Conflict,
    RequestClosed,
    SubmitUncertain,
    WrongRequestKind,
)
from purra_interaction.storage.engine.query import Query, Tx, insert, param, scalar, select, update
from purra_interaction.storage.records import keys, requests, rows
from purra_interaction.storage.records.rows import RequestRow, Scope
from purra_interaction.storage.tables import asks


class _Hold(NamedTuple):
    owner: str | None
    held_until: int | None


_c = asks.c
_this = _c.request_id == param("id")
_ADD = Query[None](insert(asks, "request_id", "checkpoint"))
_CHECKPOINT = Query[str](sa.select(_c.checkpoint).where(_this), scalar)
_HOLD = Query(select(asks, _Hold).where(_this), _Hold)
_hold = update(asks, "request_id", "owner", "held_until")
_CLAIM = Query[None](_hold)
_RENEW = Query[None](_hold.where(_c.owner == param("holder")))


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to continue an answered request. If `uncertain`, an earlier try was cut short."""

    request: Request
    checkpoint: Any
    uncertain: bool


def ask(
    tx: Tx,
    scope: str,
    questions: list[Json],
    checkpoint: Any,
    key: str | None,
    expires_in: int | None,
    to: str | None,
    labels: dict[str, str],
) -> Request:
    id = new = new_id("req")
    if key is not None:
        id = keys.use(
            tx, scope, "request", key, digest([questions, checkpoint, *([to] if to else ())]), new
        )
    if id == new:
        expires_at = None if expires_in is None else tx.now + expires_in
        body = question_body(questions, to) | ({"labels": labels} if labels else {})
        opened = Opened(id, "question", body, expires_at=expires_at)
        requests.add(tx, scope, None, opened, tx.now)
        _ADD.run(tx, request_id=id, checkpoint=dumps(checkpoint))
    return rows.request_view(lock(tx, scope, id))


def lock(tx: Tx, scope: Scope, id: str) -> RequestRow:
    """Lock the request, and return it after any expiry that is due."""
    row = rows.request(tx, scope, id, lock=True)
    if has_come(request_due(row.state, row.expires_at), tx.now):
        requests.move(tx, id, "expired")
        return rows.request(tx, scope, id)
    return row


def claim(
    tx: Tx, scope: Scope, id: str, revision: int | None, owner: str, length: int, can_find: bool
) -> Claim | str:
    """A claim, or the id of the run that the request has already led to."""
    if rows.request(tx, scope, id).root_id:
        raise WrongRequestKind(f"Request {id} belongs to a run. Use store.resume(agent, id).")
    request = rows.request_view(lock(tx, scope, id))
    if request.state == "resumed":
        return str(request.run_id)
    uncertain = request.state == "resuming"
    if uncertain:
        refuse_held(tx, id)
    else:
        check_answered(request, revision)
    if uncertain and not can_find:
        raise SubmitUncertain(
            f"An earlier submit for request {id} was cut short, and may have started its run. "
            "Call resume again with find=, which looks for the run by its continuation key."
        )
    requests.move(tx, id, "resuming")
    _CLAIM.run(tx, which=id, owner=owner, held_until=tx.now + length)
    with rows.reading_stored(f"checkpoint of request {id}"):
        return Claim(request, loads(_CHECKPOINT.all(tx, id=id)[0]), uncertain)


def refuse_held(tx: Tx, id: str) -> None:
    [(owner, until)] = _HOLD.all(tx, id=id)
    if owner and until and until > tx.now and not tx.is_dead(owner):
        raise Conflict(f"Another caller is resuming request {id}. Try again when it has finished.")


def renew(tx: Tx, id: str, owner: str, length: int) -> bool:
    return bool(_RENEW.count(tx, which=id, holder=owner, owner=owner, held_until=tx.now + length))


def release(tx: Tx, id: str, owner: str) -> None:
    _RENEW.run(tx, which=id, holder=owner, owner=None, held_until=None)


def finish(tx: Tx, id: str, run_id: str) -> str:
    """Store the run's id, even if the claim has lapsed: the run exists. The first id stands."""
    row = rows.request(tx, None, id, lock=True)
    if row.state == "cancelled":
        raise RequestClosed(f"Request {id} was cancelled, but run {run_id} has begun. Cancel it.")
    if row.run_id is None:
        requests.move(tx, id, "resumed", run_id=run_id)
    return row.run_id or run_id
