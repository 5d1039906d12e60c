"""PostgreSQL: a few connections that each run one transaction at a time, on the server's clock."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from purra_interaction.base.ids import new_id
from purra_interaction.errors import StorageError
from purra_interaction.storage.engine import copy, migrate
from purra_interaction.storage.engine.backup_file import write_backup
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.postgres.address import Address
from purra_interaction.storage.engine.postgres.connections import Reader, Writer
from purra_interaction.storage.engine.postgres.listener import NotifyListener
from purra_interaction.storage.engine.postgres.pool import Pool
from purra_interaction.storage.engine.postgres.server import PostgresServer, locally, timeouts
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.sqlite.database import SqliteDatabase
from purra_interaction.storage.engine.threads import ConnectionThreads
from purra_interaction.storage.tables import metadata


class PostgresDatabase(Database):
    dialect = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

    def __init__(
        self, address: Address, pool_size: int, clock: Callable[[], int] | None, create: bool
    ) -> None:
        self.server = server = PostgresServer(address, clock, create)
        self.name, self.location = address.name, address.url
        pool = Pool(server)

        def long_reader() -> Reader:
            # It has a pool of its own, as a fork does not wait for it. The idle connections make
            # room, in case the server grants no more.
            pool.close_idle()
            return Reader(self, server, Pool(server))

        self.readers = ConnectionThreads(
            "purra-reader",
            lambda: Reader(self, server, pool),
            pool_size // 2,
            batch=1,
            connect_in_caller=long_reader,
        )
        self.writers = ConnectionThreads(
            "purra-writer", lambda: Writer(self, server, pool), -(-pool_size // 2), batch=32
        )
        self.listeners = ConnectionThreads(
            "purra-listener", lambda: NotifyListener(self, server, pool), threads=1, batch=1
        )

    def now(self) -> int:
        return self.server.now()

    def tx(self, cursor: Any) -> Tx:
        return super().tx(psycopg.RawCursor(cursor.connection))  # our parameters are $1, $2...

    def listen(self) -> None:
        self.listeners.ensure_started()

    def new_owner(self) -> str:
        return new_id("owner")

    def migration(self) -> AbstractContextManager[sa.Connection]:
        return self.server.migration()

    def backup(self, target: Path) -> None:
        """The copy is a SQLite file, which `purra db copy` can put back."""

        def fill(path: Path) -> None:
            with closing(SqliteDatabase(path, self.now, create=True)) as file:
                self.read_long(self.refusing_newer(lambda tx: copy.copy(tx, file)))

        write_backup(fill, target, self.file_mode())

    def is_outdated(self) -> bool:
        return migrate.is_older(self.server.version().revision)

    def backup_outdated(self, target: Path) -> None:
        raise StorageError(
            f"{self.name} has an older release's schema. Reading it would migrate it, and lock "
            "that release out, so nothing was done. Run `purra db backup before.db` with the "
            "older release, and repeat this command with `--db before.db`."
        )

    def disable_idle_timeout(self, tx: Tx) -> None:
        tx.cursor.execute(locally(timeouts(frozen_waits=0)))

    def reset_sequences(self, tx: Tx) -> None:
        for table in (table.name for table in metadata.sorted_tables if "num" in table.c):
            sequence = f"pg_get_serial_sequence('{table}', 'num')"
            tx.cursor.execute(f"SELECT setval({sequence}, max(num)) FROM {table}")

    def close_nowait(self) -> None:
        super().close_nowait()
        self.listeners.close_nowait()

    def close(self) -> None:
        super().close()
        self.listeners.close()
