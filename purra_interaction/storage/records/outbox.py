"""Adding to the outbox. Each receiver's delivery is stored in the commit that it reports."""

from typing import Any

import sqlalchemy as sa

from purra_interaction.base.jsontext import digest
from purra_interaction.domain.types.notifications import NotificationType
from purra_interaction.errors import NotFound
from purra_interaction.storage.engine.query import Query, Tx, insert, param
from purra_interaction.storage.records.rows import Root, Scope
from purra_interaction.storage.tables import AnyText, deliveries, receivers, requests

_c, _asked = receivers.c, requests.c
_this = _c.id == param("id")
_EXISTS = Query[tuple[str]](sa.select(_c.id).where(_this))
_REGISTER = Query[None](insert(receivers, "id", "name", "scope"), suffix=" ON CONFLICT DO NOTHING")
_FORGET = Query[None](receivers.delete().where(_this))


def _queue(subject: str, scope: Any, **values: Any) -> sa.Select[Any]:
    """A new delivery for each receiver that serves the scope. `subject` is the column to fill."""
    values = {
        "receiver_id": _c.id,
        "id": param("id", type_=sa.Text),
        "type": param("type", type_=sa.Text),
        "at": param("at", type_=sa.BigInteger),
        "attempts": sa.literal_column("0"),
        "due_at": sa.literal_column("0"),
        subject: param("subject", type_=sa.Text),
        **values,
    }
    rows = sa.select(*(value.label(name) for name, value in values.items()))
    # The lock has PostgreSQL skip a receiver that is being forgotten, rather than fail the commit.
    rows = rows.with_for_update(read=True, key_share=True, of=receivers)
    return rows.where(_c.scope.is_(None) | (_c.scope == scope))


def _inserting(rows: sa.Select[Any]) -> Query[None]:
    return Query(deliveries.insert().inline().from_select(rows.selected_columns.keys(), rows))


_its_scope = sa.select(_asked.scope).where(_asked.id == param("subject", type_=sa.Text))
_OF_REQUEST = _inserting(_queue("request_id", _its_scope.scalar_subquery()))
_OF_RUN = _inserting(_queue("run_id", param("scope", type_=AnyText)))
_opened = {"id": _asked.id + "_opened", "at": _asked.created_at, "request_id": _asked.id}
_OF_WAITING = _inserting(
    _queue("request_id", _asked.scope, **_opened)
    .where(_this, _asked.state == "waiting")
    .order_by(_asked.num)
)


def tell_of_request(tx: Tx, type: NotificationType, request_id: str, at: int) -> None:
    id = f"{request_id}_{type.removeprefix('request.')}"
    tx.woke |= _OF_REQUEST.run(tx, id=id, type=type, at=at, subject=request_id) > 0


def tell_of_failure(tx: Tx, root: Root, at: int) -> None:
    id = f"{root.id}_failed_{root.seq}"  # a run that proceeds can fail again
    tx.woke |= (
        _OF_RUN.run(tx, id=id, type="run.failed", at=at, subject=root.id, scope=root.scope) > 0
    )


def receiver_id(scope: Scope, name: str) -> str:
    return digest([scope, name])


def register(tx: Tx, scope: Scope, name: str) -> None:
    """A new receiver is told of the requests that already wait."""
    id = receiver_id(scope, name)
    if _EXISTS.all(tx, id=id):
        return
    if tx.dialect.name == "postgresql":
        # Without the lock, a request that is opening now would not see this receiver, and the
        # statement below would not see that request.
        tx.cursor.execute(f"LOCK TABLE {receivers.name} IN EXCLUSIVE MODE")
    if _REGISTER.run(tx, id=id, name=name, scope=scope):
        _OF_WAITING.run(tx, id=id, type="request.opened")


def forget(tx: Tx, scope: Scope, name: str) -> None:
    if not _FORGET.run(tx, id=receiver_id(scope, name)):
        served = "every scope" if scope is None else f"the scope {scope!r} alone"
        raise NotFound(f"No receiver {name!r} serves {served}. Check its name and its scope.")
