"""PostgreSQL: a few connections that each run one operation at a time, on the server's clock."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from purra_interaction.base.ids import new_id
from purra_interaction.base.times import system_time
from purra_interaction.storage.engine import copy, migrate
from purra_interaction.storage.engine.backup_file import write_backup
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.postgres.address import Address
from purra_interaction.storage.engine.postgres.connections import (
    DURABLY,
    NotifyListener,
    Outage,
    Reader,
    Writer,
    timeouts,
)
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.sqlite.database import SqliteDatabase
from purra_interaction.storage.engine.threads import ConnectionThreads
from purra_interaction.storage.tables import metadata


class PostgresDatabase(Database):
    dialect = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]

    def __init__(
        self, address: Address, pool_size: int, clock: Callable[[], int] | None, create: bool
    ) -> None:
        self.address, self.name, self.location = address, address.name, address.url
        self.readers = ConnectionThreads(
            "purra-reader", lambda: Reader(self), pool_size // 2, batch=1
        )
        self.writers = ConnectionThreads(
            "purra-writer", lambda: Writer(self), -(-pool_size // 2), batch=1
        )
        self.listeners = ConnectionThreads(
            "purra-listener", lambda: NotifyListener(self), threads=1, batch=1
        )
        # Every transaction begins with this. A setting for the session would not survive a pooler.
        self.search_path = f'SET LOCAL search_path = "{address.schema}";' if address.schema else ""
        self.reached = False  # whether it has ever worked. Until then, no failure is retried
        self.schema = address.schema  # if the URL names none, known once it is reached
        self.outage = Outage()
        self._clock, self._create = clock, create
        self.set_clock(system_time())

    def now(self) -> int:
        return self._clock() if self._clock else self._offset + time.monotonic_ns() // 1000

    def set_clock(self, now: int) -> None:
        """Each transaction tells the server's time. Between them, a steady clock carries it on."""
        self._offset = now - time.monotonic_ns() // 1000

    def listen(self) -> None:
        self.listeners.ensure_started()

    def new_owner(self) -> str:
        return new_id("owner")

    def backup(self, target: Path) -> None:
        """The copy is a SQLite file, which `purra db copy` can put back."""

        def fill(path: Path) -> None:
            with closing(SqliteDatabase(path, self.now, create=True)) as file:
                self.read_long(lambda tx: copy.copy(tx, file))

        write_backup(fill, target, self.file_mode())

    def disable_idle_timeout(self, tx: Tx) -> None:
        tx.cursor.execute(timeouts(frozen_waits=0))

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

    def connect(self) -> psycopg.Connection[Any]:
        """A connection to a database that has been brought up to date."""
        if not self.reached:
            # One connection at a time, so that even a migration keeps within the pool's size.
            with ExitStack() as unless_kept:
                connection = unless_kept.enter_context(self.address.connect())
                with connection.transaction():
                    self._enter(connection)
                    version = self._version(connection)
                if not migrate.is_behind(version, self.name, self._create):
                    self.reached = True
                    unless_kept.pop_all()
                    return connection
            with self.migration() as wrapped:
                migrate.upgrade(wrapped)
            self.reached = True
        return self.address.connect()

    @contextmanager
    def migration(self) -> Iterator[sa.Connection]:
        try:
            with self.address.connect() as connection:
                engine = sa.create_engine(
                    "postgresql+psycopg://", creator=lambda: connection, poolclass=sa.StaticPool
                )
                connection.autocommit = False
                connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                with engine.begin() as wrapped:
                    self._shut_others_out(connection)
                    yield wrapped
        except psycopg.Error as error:
            raise self.address.translate(error) from error
        except sa.exc.DBAPIError as error:
            assert isinstance(error.orig, psycopg.Error)
            raise self.address.translate(error.orig) from error.orig

    def _shut_others_out(self, connection: psycopg.Connection[Any]) -> None:
        self._enter(connection)
        schema = self.address.schema
        lock = zlib.crc32(f"purra {self.schema}".encode())
        connection.execute(f"SELECT pg_advisory_xact_lock(%s), {DURABLY}", [lock])
        found = connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount
        if schema and not found:  # IF NOT EXISTS would need the right to create one
            connection.execute(f'CREATE SCHEMA "{schema}"')
        if not (version := self._version(connection)):
            return
        if migrate.is_behind(version, self.name, create=True):
            # Every transaction locks this table first, so it waits here and sees the new version.
            connection.execute(f"LOCK TABLE {migrate.VERSION_TABLE}")
        else:  # only writers need wait, and each begins with its receipt
            connection.execute("LOCK TABLE purra_receipts IN EXCLUSIVE MODE")

    def _enter(self, connection: psycopg.Connection[Any]) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise self.address.unusable(f"it is in {encoding}", "Create it with ENCODING 'UTF8'.")
        # A migration is silent for longer than other work: it has Alembic to import.
        connection.execute(self.search_path + timeouts(frozen_waits=6))
        [(current,)] = connection.execute("SELECT current_schema()").fetchall()
        self.schema = self.address.schema or current

    def _version(self, connection: psycopg.Connection[Any]) -> str | None:
        # Not to_regclass: after a wait for the lock, its cache may lack what was made meanwhile.
        ours = "SELECT FROM pg_tables WHERE tablename = %s AND schemaname = current_schema()"
        found = connection.execute(ours, [migrate.VERSION_TABLE]).rowcount
        return migrate.stored_version(connection) if found else None
