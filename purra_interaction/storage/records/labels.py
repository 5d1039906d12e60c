"""Rows of `labels`, by which runs and requests are found."""

from collections.abc import Mapping
from typing import Literal

from purra_interaction.storage.engine.query import Query, Tx, insert
from purra_interaction.storage.tables import labels

Owner = Literal["run", "request"]

_ADD = {
    owner: Query[None](insert(labels, "scope", "name", "value", owner))
    for owner in ("run", "request")
}


def add(tx: Tx, scope: str, owner: Owner, num: int, pairs: Mapping[str, str] | None) -> None:
    if pairs:
        common = {"scope": scope, owner: num}
        _ADD[owner].run_many(tx, ({**common, "name": n, "value": v} for n, v in pairs.items()))
