"""What a store's connections share: how to connect and migrate, and the server's clock."""

import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa

from purra_interaction.base.ids import new_id
from purra_interaction.base.times import system_time
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.postgres.address import Address

RECONNECT_WAIT = 30.0  # seconds for which operations keep trying to reconnect
LOCK_WAIT = 30  # seconds
FROZEN_WAIT = 10  # seconds after which the server frees the locks of an idle transaction
NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
# Turns synchronous_commit on only if it is off. Every other value already waits for the disk, and
# some also wait for a replica, which must not be weakened.
DURABLY = """CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
_SENDER = new_id("sender")


def timeouts(frozen_waits: int = 1) -> list[str]:
    return [
        f"lock_timeout = '{LOCK_WAIT}s'",
        f"idle_in_transaction_session_timeout = '{FROZEN_WAIT * frozen_waits}s'",
    ]


def locally(settings: Iterable[str]) -> str:
    """SQL that applies the settings until the transaction ends."""
    return "".join(f"SET LOCAL {setting};" for setting in settings)


class Outage:
    """When the server became unreachable. A store's connections share it, so that queued
    operations all give up together, rather than each waiting `RECONNECT_WAIT` in turn."""

    def __init__(self) -> None:
        self._span: tuple[float, float] | None = None  # the first failure and the latest

    def note(self, now: float) -> float:
        """Record a failure, and return when the outage began."""
        first, latest = self._span or (now, now)
        first = first if self.is_recent(latest, now) else now  # else this is a new outage
        self._span = first, now
        return first

    @staticmethod
    def is_recent(failed_at: float, now: float) -> bool:
        return now - failed_at < RECONNECT_WAIT

    def end(self) -> None:
        self._span = None


class PostgresServer:
    def __init__(self, address: Address, clock: Callable[[], int] | None, create: bool) -> None:
        self.address, self.name = address, address.name
        self._search_path = [f'search_path = "{address.schema}"'] if address.schema else []
        self.last_version: migrate.Version | None = None  # the usable one that was last read
        self.reached = False  # whether we have ever connected. Until then, nothing is retried
        self.schema = address.schema  # if the URL names none, set at the first connection
        self.outage = Outage()
        self._clock, self._create = clock, create
        self._offset = system_time() - time.monotonic_ns() // 1000

    def settings(self, frozen_waits: int = 1) -> list[str]:
        """Those that every transaction runs under."""
        return self._search_path + timeouts(frozen_waits)

    def payload(self) -> str:
        """What this store sends with NOTIFY. It names the sender, so that it can ignore its own."""
        return f"{self.schema} {_SENDER}-{os.getpid()}-{id(self)}"

    def now(self) -> int:
        return self._clock() if self._clock else self.own_time()

    def own_time(self) -> int:
        """The server's time, as last read, plus the time since."""
        return self._offset + time.monotonic_ns() // 1000

    def set_clock(self, now: int, asked_at: int) -> None:
        """The server read `now` at some point since `asked_at`, which is by `time.monotonic_ns`.

        The estimate moves only as far as that proves it wrong, so a slow reply does not shift it.
        """
        earliest, latest = now - time.monotonic_ns() // 1000, now - asked_at // 1000
        self._offset = min(max(self._offset, earliest), latest)

    def connect(self) -> psycopg.Connection[Any]:
        """A connection to a database that has been brought up to date."""
        if not self.reached:
            # One connection at a time, so that even a migration keeps within the pool's size.
            with ExitStack() as unless_kept:
                connection = unless_kept.enter_context(self.address.connect())
                with connection.transaction():
                    self._prepare_transaction(connection)
                    version = self._version(connection)
                if not migrate.is_behind(version, self.name, self._create):
                    self.reached = True
                    unless_kept.pop_all()
                    return connection
            with self.migration() as wrapped:
                migrate.upgrade(wrapped)
            self.reached = True
        return self.address.connect()

    def version(self) -> migrate.Version:
        try:
            with self.address.connect() as connection, connection.transaction():
                self._prepare_transaction(connection)
                return self._version(connection)
        except psycopg.Error as error:
            raise self.address.translate(error) from error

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
                    self._lock_out_others(connection)
                    yield wrapped
        except psycopg.Error as error:
            raise self.address.translate(error) from error
        except sa.exc.DBAPIError as error:
            assert isinstance(error.orig, psycopg.Error)
            raise self.address.translate(error.orig) from error.orig

    def _lock_out_others(self, connection: psycopg.Connection[Any]) -> None:
        self._prepare_transaction(connection)
        schema = self.address.schema
        lock = zlib.crc32(f"purra {self.schema}".encode())
        connection.execute(f"SELECT pg_advisory_xact_lock(%s), {DURABLY}", [lock])
        found = connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount
        if schema and not found:  # IF NOT EXISTS would need the right to create one
            connection.execute(f'CREATE SCHEMA "{schema}"')
        if (version := self._version(connection)).revision is None:
            return
        if migrate.is_behind(version, self.name, create=True):
            # Every transaction locks this table first, so it waits here and sees the new version.
            connection.execute(f"LOCK TABLE {migrate.VERSION_TABLE}")
            if version.revision in migrate.SHUT_OUT:
                asked_at = time.monotonic_ns()
                [(now,)] = connection.execute(f"SELECT {NOW}").fetchall()
                self.set_clock(now, asked_at)
                migrate.refuse_while_executing(connection, self.name, self.now())
        else:  # no schema change, so block only writers: each first writes its receipt
            connection.execute("LOCK TABLE purra_receipts IN EXCLUSIVE MODE")

    def _prepare_transaction(self, connection: psycopg.Connection[Any]) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise self.address.unusable(f"it is in {encoding}", "Create it with ENCODING 'UTF8'.")
        # Allow a longer idle time than usual, since a migration pauses to import Alembic.
        connection.execute(locally(self.settings(frozen_waits=6)))
        [(current,)] = connection.execute("SELECT current_schema()").fetchall()
        self.schema = self.address.schema or current

    def _version(self, connection: psycopg.Connection[Any]) -> migrate.Version:
        # Not to_regclass: after a wait for the lock, its cache may miss a table made meanwhile.
        ours = "SELECT FROM pg_tables WHERE tablename = %s AND schemaname = current_schema()"
        found = connection.execute(ours, [migrate.VERSION_TABLE]).rowcount
        return migrate.stored_version(connection) if found else migrate.Version()
