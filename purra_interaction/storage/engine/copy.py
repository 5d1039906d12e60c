"""Copying every row of one database into another, of either kind, in one transaction."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from purra_interaction.errors import Conflict, Damaged, StorageError
from purra_interaction.storage import tables
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.query import Query, Tx, insert, param, scalar

Progress = Callable[[int, int], None]  # called with the number done and the total
Row = Sequence[Any]

_PAGE = 200
_TABLES = [table for table in tables.metadata.sorted_tables if table is not tables.receipts]


def copy(
    tx: Tx,
    target: Database,
    progress: Progress = lambda done, total: None,
    source_checksum: Callable[[], int] | None = None,
) -> int:
    """Copy what `tx` sees, verify it, and return the number of rows. A failure copies nothing.

    `source_checksum` reads the source again, to find out whether it changed during the copy.
    """
    total, done, written = _count(tx), 0, 0
    with target.migration() as connection:
        migrate.upgrade(connection)
        into = target.tx(connection.connection.cursor())
        migrate.refuse_newer(migrate.stored_version(into.cursor), target.name)
        target.disable_idle_timeout(into)
        if _count(into):
            raise Conflict(f"{target.name} already holds data. Copy into a new database or schema.")
        for table, page in _pages(tx):
            names = table.c.keys()
            _insert(table).run_many(into, (dict(zip(names, row, strict=True)) for row in page))
            done, written = done + len(page), written + _hash(page)
            progress(done, total)
        target.reset_sequences(into)
        if not _reads_back(into, written):
            raise StorageError(f"{target.name} did not read back as written. Nothing was copied.")
        if source_checksum and source_checksum() != written:
            raise Conflict(
                "The source changed meanwhile, so nothing was copied. Stop what uses it."
            )
    return done


def _reads_back(target: Tx, written: int) -> bool:
    try:
        return checksum(target) == written
    except Damaged:  # its advice, to restore a backup, is not meant for a new copy
        return False


def _count(tx: Tx) -> int:
    counts = (sa.select(sa.func.count()).select_from(table) for table in _TABLES)
    return sum(Query[int](count, scalar).all(tx)[0] for count in counts)


def checksum(tx: Tx) -> int:
    return sum(_hash(page) for _, page in _pages(tx))


def _hash(rows: list[Row]) -> int:
    # A sum does not depend on the order of rows, and the two databases may sort text differently.
    return sum(int.from_bytes(hashlib.sha256(ascii(row).encode()).digest()) for row in rows)


def _pages(tx: Tx) -> Iterator[tuple[sa.Table, list[Row]]]:
    for table in _TABLES:
        first, following = _selects(table)
        page = first.intact(tx, name := f"table {table.name}")
        while page:
            yield table, page
            page = following.intact(tx, name, **dict(zip(table.c.keys(), page[-1], strict=True)))


@cache
def _selects(table: sa.Table) -> tuple[Query[Row], Query[Row]]:
    key = list(table.primary_key)
    first = table.select().order_by(*key).limit(1 if table is tables.attachments else _PAGE)
    last = sa.tuple_(*(param(column.name, type_=column.type) for column in key))
    return Query(first), Query(first.where(sa.tuple_(*key) > last))


@cache
def _insert(table: sa.Table) -> Query[None]:
    return Query(insert(table, *table.c.keys()))
