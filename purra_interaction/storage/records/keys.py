"""The keys by which a run is submitted, a question asked or a tool called, only once."""

from typing import Literal

import sqlalchemy as sa

from purra_interaction.errors import IdempotencyConflict
from purra_interaction.storage.engine.query import Query, Tx, insert, param
from purra_interaction.storage.tables import keys

Kind = Literal["run", "request", "call"]

_c = keys.c
_KEEP = Query[None](insert(keys), suffix=" ON CONFLICT DO NOTHING")
_USED = Query[tuple[str, str]](
    sa.select(_c.digest, _c.id).where(
        _c.scope == param("scope"), _c.kind == param("kind"), _c.key == param("key")
    )
)
_DIFFERS = {
    "run": "another prompt",
    "request": "other questions or another checkpoint",
    "call": "another tool or other arguments",
}


def use(tx: Tx, scope: str, kind: Kind, key: str, digest: str, id: str) -> str:
    """The id that the key stands for: `id`, unless the key was used before."""
    if _KEEP.run(tx, scope=scope, kind=kind, key=key, digest=digest, id=id):
        return id
    [(first_digest, first_id)] = _USED.all(tx, scope=scope, kind=kind, key=key)
    if first_digest != digest:
        raise IdempotencyConflict(
            f"The key {key!r} already made {kind} {first_id}, with {_DIFFERS[kind]}. Use a new key."
        )
    return first_id


def find(tx: Tx, scope: str, kind: Kind, key: str) -> str | None:
    """The id that the key stands for, if it has been used."""
    used = _USED.first(tx, scope=scope, kind=kind, key=key)
    return used[1] if used else None
