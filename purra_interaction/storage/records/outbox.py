"""Adding to the outbox. Each receiver's delivery is stored in the commit that it reports."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from purra_interaction.base.jsontext import digest
from purra_interaction.domain.types.notifications import DEFAULT_TYPES, NotificationType
from purra_interaction.domain.types.states import PENDING
from purra_interaction.errors import NotFound
from purra_interaction.storage.engine.query import Query, Tx, insert, param, update
from purra_interaction.storage.records.rows import Root, Scope
from purra_interaction.storage.tables import AnyText, deliveries, receivers, requests

_c, _asked = receivers.c, requests.c
_this = _c.id == param("id")
_TYPES = Query[tuple[str | None]](sa.select(_c.types).where(_this))
_SET_TYPES = Query[None](update(receivers, "id", "types"))
_REGISTER = Query[None](
    insert(receivers, "id", "name", "scope", "types"), suffix=" ON CONFLICT DO NOTHING"
)
_FORGET = Query[None](receivers.delete().where(_this))


def joined(types: Collection[NotificationType]) -> str:
    """Types as one text, with a space on both sides of each, for `includes` to search."""
    return f" {' '.join(sorted(types))} "


def includes(types: sa.ColumnElement[str], type: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    space, nothing = sa.literal_column("' '", sa.Text), sa.literal_column("''", sa.Text)
    return sa.func.replace(types, space + type + space, nothing) != types


def _queue(subject: str, scope: Any, **values: Any) -> sa.Select[Any]:
    """A new delivery for each receiver that serves the scope and wants the type.

    `subject` is the column to fill.
    """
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
    types = sa.func.coalesce(_c.types, sa.literal_column(f"'{joined(DEFAULT_TYPES)}'"))
    return rows.where(_c.scope.is_(None) | (_c.scope == scope), includes(types, values["type"]))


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
_cancelled = {"id": _asked.id + "_cancelled", "request_id": _asked.id}
_OF_PENDING = _inserting(
    _queue("request_id", _asked.scope, **_cancelled)
    .where(_asked.root_id == param("root_id"), sa.or_(*(_asked.state == s for s in PENDING)))
    .order_by(_asked.num)
)


def tell_of_request(
    tx: Tx, type: NotificationType, request_id: str, at: int, occurrence: int | None = None
) -> None:
    """A type that can recur for one request needs an `occurrence` that differs each time."""
    id = _id(request_id, type, occurrence)
    _OF_REQUEST.wake_on_change(tx, id=id, type=type, at=at, subject=request_id)


def tell_of_run(
    tx: Tx, type: NotificationType, root: Root, at: int, occurrence: int | None = None
) -> None:
    """A type that can recur for one run needs an `occurrence` that differs each time."""
    id = _id(root.id, type, occurrence)
    _OF_RUN.wake_on_change(tx, id=id, type=type, at=at, subject=root.id, scope=root.scope)


def tell_of_cancelling(tx: Tx, root_id: str) -> None:
    """Before every pending request of a tree is cancelled at once."""
    _OF_PENDING.wake_on_change(tx, type="request.cancelled", at=tx.now, root_id=root_id)


def _id(subject: str, type: NotificationType, occurrence: int | None) -> str:
    id = f"{subject}_{type.partition('.')[2]}"
    return id if occurrence is None else f"{id}_{occurrence}"


def receiver_id(scope: Scope, name: str) -> str:
    return digest([scope, name])


def register(tx: Tx, scope: Scope, name: str, types: Collection[NotificationType]) -> None:
    """A new receiver is told of the requests that already wait. A known one gets these types."""
    id = receiver_id(scope, name)
    if stored := _TYPES.all(tx, id=id):
        if stored[0][0] != joined(types):
            _SET_TYPES.run(tx, which=id, types=joined(types))
        return
    if tx.dialect.name == "postgresql":
        # Without the lock, a request that is opening now would not see this receiver, and the
        # statement below would not see that request.
        tx.cursor.execute(f"LOCK TABLE {receivers.name} IN EXCLUSIVE MODE")
    if _REGISTER.count(tx, id=id, name=name, scope=scope, types=joined(types)):
        _OF_WAITING.run(tx, id=id, type="request.opened")


def forget(tx: Tx, scope: Scope, name: str) -> None:
    if not _FORGET.count(tx, id=receiver_id(scope, name)):
        served = "every scope" if scope is None else f"the scope {scope!r} alone"
        raise NotFound(f"No receiver {name!r} serves {served}. Check its name and its scope.")
