"""Finding a run, request or grant by the start of its id."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param
from purra_interaction.storage.records.rows import Scope, not_found

Thing = Literal["run", "request", "grant"]

_KINDS = {
    "run": ("run_", tables.runs),
    "request": ("req_", tables.requests),
    "grant": ("grant_", tables.grants),
}


def resolve(tx: Tx, scope: Scope, typed: str, things: Sequence[Thing]) -> str:
    """The one id that starts so, with or without its `run_`, `req_` or `grant_`."""
    text = typed.strip().lower()
    found: list[str] = []
    for thing in things if could_be_id(text) else ():
        head = _KINDS[thing][0]
        start = text if text.startswith(head) else head + text
        matches = _matches(thing).all(tx, low=start, high=start + "z" * 13)
        found += [id for id, owner in matches if scope in (None, owner)]
    if not found:
        raise not_found(" or ".join(things), typed)
    if len(found) > 1:
        raise InvalidArgument(f"{typed!r} could be {found[0]} or {found[1]}. Type more of the id.")
    return found[0]


@cache
def _matches(thing: Thing) -> Query[tuple[str, str]]:
    c = _KINDS[thing][1].c
    # Not BETWEEN: PostgreSQL's grammar refuses the COLLATE that its lower bound would be given.
    return Query(sa.select(c.id, c.scope).where(c.id >= param("low"), c.id <= param("high")))
