"""The keys by which a run is submitted, a question asked or a tool called, only once.

A key outlives what it made, and may hold a customer's name. So only salted hashes are stored: of
the key, and of the key together with the digest of what it was sent with.
"""

import hmac
import json
import secrets
from collections.abc import Iterable
from typing import Literal

import sqlalchemy as sa

from purra_interaction.errors import IdempotencyConflict
from purra_interaction.storage.engine.query import (
    Query,
    Tx,
    damage_in,
    insert,
    param,
    scalar,
    update,
)
from purra_interaction.storage.tables import keys, salts

Kind = Literal["run", "request", "call"]

_ERASED = ""  # in place of a digest, which would let a guess at the content be confirmed

_c = keys.c
_KEEP = Query[None](insert(keys), suffix=" ON CONFLICT DO NOTHING")
_USED = Query[tuple[str, str]](
    sa.select(_c.digest, _c.id).where(
        _c.scope == param("scope"), _c.kind == param("kind"), _c.key == param("key")
    )
)
_ERASE = Query[None](update(keys, "id").values(digest=_ERASED))
_SALT = Query[str](sa.select(salts.c.salt).where(salts.c.id == "keys"), scalar)
# Never once there are keys: a new salt would free them all.
_first_salt: sa.Select[str, str] = sa.select(
    sa.literal_column("'keys'"), param("salt", type_=sa.Text)
)
_ADD_SALT = Query[None](
    salts.insert().from_select(["id", "salt"], _first_salt.where(~sa.exists(keys.select()))),
    suffix=" ON CONFLICT DO NOTHING",
)
_DIFFERS = {
    "run": "another prompt",
    "request": "other questions or another checkpoint",
    "call": "another tool or other arguments",
}


def use(tx: Tx, scope: str, kind: Kind, key: str, digest: str, id: str) -> str:
    """The id that the key stands for: `id`, unless the key was used before."""
    salt = _salt(tx) or _new_salt(tx)
    stored, digest = hashed(salt, scope, key), hashed(salt, scope, key, digest)
    if _KEEP.count(tx, scope=scope, kind=kind, key=stored, digest=digest, id=id):
        return id
    [(first_digest, first_id)] = _USED.all(tx, scope=scope, kind=kind, key=stored)
    if first_digest not in (digest, _ERASED):
        raise IdempotencyConflict(
            f"The key {key!r} already made {kind} {first_id}, with {_DIFFERS[kind]}. Use a new key."
        )
    return first_id


def find(tx: Tx, scope: str, kind: Kind, key: str) -> str | None:
    """The id that the key stands for, if it has been used."""
    if (salt := _salt(tx)) is None:
        return None
    used = _USED.first(tx, scope=scope, kind=kind, key=hashed(salt, scope, key))
    return used[1] if used else None


def erase_digests(tx: Tx, ids: Iterable[str]) -> None:
    _ERASE.run_many(tx, ({"which": id} for id in ids))


def hashed(salt: str, *texts: str) -> str:
    """Part of the stored format: a change would free every key."""
    return hmac.new(salt.encode(), json.dumps(texts).encode(), "sha256").hexdigest()[:32]


def _salt(tx: Tx) -> str | None:
    return next(iter(_SALT.intact(tx, "salt of the keys")), None)


def _new_salt(tx: Tx) -> str:
    _ADD_SALT.run(tx, salt=secrets.token_hex(16))
    if (salt := _salt(tx)) is None:
        raise damage_in("salt of the keys")
    return salt
