"""PostgreSQL's connections: how each runs a transaction, and reconnects after an outage.

A write leaves a receipt: a row for its writer thread, with a number that rises with each operation.
If the connection is lost during the commit, the next attempt finds from the receipt whether that
commit happened. (The transaction's id could not tell: after a crash, the server reuses ids.)
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import errors

from purra_interaction.base.ids import new_id
from purra_interaction.base.times import SECOND
from purra_interaction.errors import StorageError
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.postgres.pool import Pool
from purra_interaction.storage.engine.postgres.server import DURABLY, NOW, PostgresServer, timeouts
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.threads import Job

_RECEIPT_LIFE = 30 * 24 * 3600 * SECOND
_RACES = (
    *(errors.UniqueViolation, errors.ForeignKeyViolation),
    *(errors.DeadlockDetected, errors.SerializationFailure),
)
_RACE_ATTEMPTS = 5
_CHANNEL = "purra"
_SENDER = new_id("sender")
_IN_DOUBT = "The last write may or may not be stored: repeat it with the same key."

_STATE = f"""SELECT {NOW}, (SELECT version_num FROM {migrate.VERSION_TABLE}),
    (SELECT oldest_revision FROM {migrate.VERSION_TABLE})"""
# Waits for any migration. It comes before every other lock, and before the snapshot is taken, so
# that the transaction sees the migrated schema.
_AWAIT_MIGRATION = f"LOCK TABLE {migrate.VERSION_TABLE} IN ACCESS SHARE MODE"
_RECEIPT = f"""WITH receipt AS (
    INSERT INTO purra_receipts AS old (writer, serial, at) VALUES ('{{writer}}', {{serial}}, {NOW})
    ON CONFLICT (writer) DO UPDATE SET serial = excluded.serial, at = excluded.at
    WHERE old.serial < excluded.serial RETURNING 1
)"""


class _Cursor(psycopg.Cursor[Any]):
    def executemany(self, query: Any, params_seq: Iterable[Any], **_: Any) -> None:
        """Execute one at a time, not in the driver's pipeline. The server counts a process that
        freezes in a pipeline as busy, so the idle timeout would never free its locks."""
        for params in params_seq:
            self.execute(query, params)


class _Transacting(ABC):
    def __init__(self, database: Database, server: PostgresServer, pool: Pool) -> None:
        self.database, self.server, self.pool = database, server, pool
        pool.join()

    @abstractmethod
    def attempt(self, job: Job, connection: psycopg.Connection[Any]) -> Any:
        """Run the job in one transaction, and return its result."""

    def idle_timeout(self) -> float | None:
        return None

    def close(self) -> None:
        self.pool.leave()

    def serve(self, jobs: list[Job]) -> None:
        for job in jobs:
            self.run(job)

    def run(self, job: Job) -> None:
        job.future.set_result(self.run_with_retries(job))

    def run_with_retries(self, job: Job) -> Any:
        server, races, pause, lost_at = self.server, 0, 0.0, float("inf")
        while True:
            connection = None
            try:
                connection = self.pool.borrow()
                return self.attempt(job, connection)
            except psycopg.Error as error:
                if connection is None or connection.closed:
                    # An idle connection may have ended long ago, so it says nothing of the server.
                    maybe_stale = connection is not None and lost_at == float("inf")
                    # Time the job as well as the outage. Otherwise a job that itself breaks every
                    # connection would be retried for ever, as each reconnection ends the outage.
                    now = time.monotonic()
                    lost_at = min(lost_at, server.outage.note(now))
                    in_time = maybe_stale or server.outage.is_recent(lost_at, now)
                    again = server.reached and in_time
                else:
                    races += 1
                    again = _is_race(error, races)
                if connection and isinstance(error, errors.ReadOnlySqlTransaction):
                    connection.close()  # after a failover, a new one may reach the primary
                if not again:
                    raise server.address.translate(error) from error
            finally:
                if connection:
                    self.give_back(connection)
            time.sleep(pause)
            pause = min(max(pause * 2, 0.02), 1)

    def give_back(self, connection: psycopg.Connection[Any]) -> None:
        try:
            connection.rollback()
        except psycopg.Error:
            connection.close()
        self.pool.give_back(connection)

    def begin(
        self, connection: psycopg.Connection[Any], isolation: str, query: str
    ) -> tuple[Tx, list[Any]]:
        server, cursor = self.server, _Cursor(connection)
        sql = f"BEGIN ISOLATION LEVEL {isolation}; {server.search_path} {timeouts()}"
        cursor.execute(f"{sql} {_AWAIT_MIGRATION}; {query}")
        [(now, revision, oldest, *rest)] = cursor.set_result(-1).fetchall()
        server.outage.end()
        server.set_clock(now)
        migrate.refuse_incompatible(migrate.Version(revision, oldest), server.name)
        return self.database.tx(cursor), rest


class Reader(_Transacting):
    def attempt(self, job: Job, connection: psycopg.Connection[Any]) -> Any:
        tx, _ = self.begin(connection, "REPEATABLE READ READ ONLY", _STATE)
        return job.operation(tx)


class Writer(_Transacting):
    def __init__(self, database: Database, server: PostgresServer, pool: Pool) -> None:
        super().__init__(database, server, pool)
        self.name, self.serial = new_id("writer"), 0
        # The transaction and result of an attempt whose COMMIT was sent, and may have happened.
        self.committing: tuple[Tx, Any] | None = None

    def run(self, job: Job) -> None:
        self.serial += 1
        try:
            tx, result = self.run_with_retries(job)
        except StorageError as error:
            if self.committing:
                raise StorageError(f"{error} {_IN_DOUBT}") from error
            raise
        finally:
            self.committing = None
        job.future.set_result(result)
        if self.database.listener:
            self.database.listener.committed(tx)

    def attempt(self, job: Job, connection: psycopg.Connection[Any]) -> tuple[Tx, Any]:
        server = self.server
        receipt = _RECEIPT.format(writer=self.name, serial=self.serial)
        query = f"{receipt} {_STATE}, EXISTS (SELECT FROM receipt), {DURABLY}"
        # If the last attempt's transaction is still open, this waits on its receipt until it ends.
        tx, (is_new, _) = self.begin(connection, "READ COMMITTED", query)
        if is_new or self.committing is None:
            self.committing = None
            result = job.operation(tx)
            if tx.woke:
                connection.execute("SELECT pg_notify(%s, %s)", [_CHANNEL, _payload(server)])
            self.committing = tx, result
            commit(connection)
        return self.committing

    def close(self) -> None:
        """Delete our receipt, and those that killed processes left long ago."""
        if connection := self.pool.borrow_open(timeout=1):
            with suppress(psycopg.Error):
                connection.execute(
                    f"BEGIN; {self.server.search_path} SET LOCAL lock_timeout = '1s';"
                    f"{_AWAIT_MIGRATION}; DELETE FROM purra_receipts WHERE writer = '{self.name}'"
                    f" OR at < {NOW} - {_RECEIPT_LIFE}; COMMIT"
                )
            self.give_back(connection)
        super().close()


class NotifyListener:
    """Receives NOTIFY when another process makes a run ready. Workers also poll, as a fallback."""

    def __init__(self, database: Database, server: PostgresServer, pool: Pool) -> None:
        self.database, self.server, self.pool = database, server, pool
        self.connection: psycopg.Connection[Any] | None = None
        self.behind_pooler = False
        self.pause = 0.0

    def idle_timeout(self) -> float | None:
        return None if self.behind_pooler else self.pause

    def close(self) -> None:
        if self.connection:
            self.connection.close()
            self.connection = None

    def serve(self, jobs: list[Job]) -> None:
        self.pause = 1
        # If the pool is starved, this may be the only connection that the server grants.
        if not self.behind_pooler and not self.pool.starved:
            with suppress(psycopg.Error):
                if connection := self.connection or self.listen():
                    self.receive(connection)
                    self.pause = 0
                    return
        self.close()

    def listen(self) -> psycopg.Connection[Any] | None:
        """None behind a pooler, where LISTEN would stay on a connection that others then use."""
        self.connection = connection = self.server.address.connect()
        # A pooler greets its client with a made-up process id, as it has no one process to name.
        [(pid,)] = connection.execute("SELECT pg_backend_pid()").fetchall()
        self.behind_pooler = pid != connection.info.backend_pid
        if self.behind_pooler:
            return None
        connection.execute(f"LISTEN {_CHANNEL}")
        if self.database.listener:
            self.database.listener.changed()  # we missed any notification sent before now
        return connection

    def receive(self, connection: psycopg.Connection[Any]) -> None:
        database, server = self.database, self.server
        payloads = {note.payload for note in connection.notifies(timeout=0.1, stop_after=1)}
        in_our_schema = {text for text in payloads if text.rpartition(" ")[0] == server.schema}
        if in_our_schema - {_payload(server)} and database.listener:
            database.listener.changed()


def commit(connection: psycopg.Connection[Any]) -> None:
    """The one place where writes become durable."""
    connection.commit()


def _is_race(error: psycopg.Error, attempts: int) -> bool:
    """Whether to retry after a conflict with another transaction, whose rows a retry will see."""
    return isinstance(error, _RACES) and attempts < _RACE_ATTEMPTS


def _payload(server: PostgresServer) -> str:
    """What this store sends with NOTIFY. It names the sender, so that it can ignore its own."""
    return f"{server.schema} {_SENDER}-{os.getpid()}-{id(server)}"
