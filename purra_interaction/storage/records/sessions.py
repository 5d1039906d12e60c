"""The sessions of people who have signed in to `purra serve`."""

import sqlalchemy as sa

from purra_interaction.base.times import SECOND
from purra_interaction.storage.engine.query import Query, Tx, insert, param, scalar
from purra_interaction.storage.tables import sessions

_c = sessions.c
_ADD = Query[None](insert(sessions))
_FIND = Query[str](
    sa.select(_c.proof).where(_c.id == param("id"), _c.expires_at > param("now")), scalar
)
_REMOVE = Query[None](sessions.delete().where(_c.id == param("id")))
_REMOVE_EXPIRED = Query[None](sessions.delete().where(_c.expires_at <= param("now")))


def add(tx: Tx, id: str, proof: str, seconds: float) -> None:
    _REMOVE_EXPIRED.run(tx, now=tx.now)
    _ADD.run(tx, id=id, proof=proof, expires_at=tx.now + round(seconds * SECOND))


def find(tx: Tx, id: str) -> str | None:
    return _FIND.first(tx, id=id, now=tx.now)


def remove(tx: Tx, id: str) -> None:
    _REMOVE.run(tx, id=id)
