"""Pages of all that a database holds, as (number, id, scope), for upkeep to go through."""

import sqlalchemy as sa

from purra_interaction.storage.engine.query import Query, param
from purra_interaction.storage.tables import requests, runs


def _pages(table: sa.Table, parent: str) -> Query[tuple[int, str, str]]:
    c = table.c
    rows = sa.select(c.num, c.id, c.scope).where(c[parent].is_(None), c.num > param("after"))
    return Query(rows.order_by(c.num).limit(100))


ROOTS = _pages(runs, "root")
ASKS = _pages(requests, "root_id")  # questions with no run behind them
