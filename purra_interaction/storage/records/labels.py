"""Rows of `labels`, by which runs and requests are found."""

from collections.abc import Mapping
from typing import Literal

import sqlalchemy as sa

from purra_interaction.storage.engine.query import Query, Tx, insert, param
from purra_interaction.storage.tables import labels, requests, runs

Owner = Literal["run", "request"]

_ADD = {
    owner: Query[None](
        insert(labels, "name", "value").values(
            {owner: sa.select(table.c.num).where(table.c.id == param("id")).scalar_subquery()}
        )
    )
    for owner, table in (("run", runs), ("request", requests))
}


def add(tx: Tx, owner: Owner, id: str, pairs: Mapping[str, str] | None) -> None:
    if pairs:
        _ADD[owner].run_many(tx, ({"id": id, "name": n, "value": v} for n, v in pairs.items()))
