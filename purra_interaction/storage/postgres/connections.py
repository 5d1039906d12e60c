"""The threads' connections: how each runs a transaction, and outlives a lost server.

A write leaves a receipt: a row for its connection, with a number that rises with each operation.
If the connection is lost during the commit, the next attempt finds from the receipt whether that
commit happened. (The transaction's id could not tell: after a crash, the server reuses ids.)
"""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import errors

from purra_interaction.domain.ids import new_id
from purra_interaction.domain.times import SECOND
from purra_interaction.errors import StorageError
from purra_interaction.storage import migrate
from purra_interaction.storage.lanes import Job
from purra_interaction.storage.query import Tx

if TYPE_CHECKING:
    from purra_interaction.storage.postgres.database import PostgresDatabase

RECONNECT_WAIT = 30.0  # seconds for which operations wait out a lost server
LOCK_WAIT = 30  # seconds
FROZEN_WAIT = 10  # seconds after which the server frees the locks of a process that is silent
_RECEIPT_LIFE = 30 * 24 * 3600 * SECOND
_RACES = (errors.UniqueViolation, errors.DeadlockDetected, errors.SerializationFailure)
_RACE_ATTEMPTS = 5
_CHANNEL = "purra"
_SENDER = new_id("sender")
_IN_DOUBT = "The last write may or may not be stored: repeat it with the same key."

_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
_STATE = f"SELECT {_NOW}, (SELECT version_num FROM {migrate.VERSION_TABLE})"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {search_path}" + _STATE
_BEGIN_WRITE = f"""
BEGIN ISOLATION LEVEL READ COMMITTED; {{search_path}}
SET LOCAL lock_timeout = '{{lock_wait}}s';
SET LOCAL idle_in_transaction_session_timeout = '{{frozen_wait}}s';
WITH receipt AS (
    INSERT INTO purra_receipts AS old VALUES ('{{writer}}', {{serial}}, {_NOW})
    ON CONFLICT (writer) DO UPDATE SET serial = excluded.serial, at = excluded.at
    WHERE old.serial < excluded.serial RETURNING 1
) {_STATE}, EXISTS (SELECT FROM receipt), CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""


class _Connection:
    def __init__(self, database: PostgresDatabase) -> None:
        self.database = database
        self.connection: psycopg.Connection[Any] | None = None

    def patience(self) -> float | None:
        return None

    def close(self) -> None:
        if self.connection:
            self.connection.close()
            self.connection = None


class _Transacting(_Connection, ABC):
    @abstractmethod
    def attempt(self, job: Job, connection: psycopg.Connection[Any]) -> None:
        """Run the job in one transaction, and resolve its future."""

    def serve(self, jobs: list[Job]) -> None:
        for job in jobs:
            self.persist(job)

    def persist(self, job: Job) -> None:
        database, races, pause = self.database, 0, 0.0
        while True:
            try:
                return self.attempt(job, self.opened())
            except psycopg.Error as error:
                lost = self.connection is None or self.connection.closed
                races += not lost
                if not (self.may_reconnect(not pause) if lost else _is_race(error, races)):
                    raise database.address.translate(error) from error
            finally:
                self.roll_back()
            time.sleep(pause)
            pause = min(max(pause * 2, 0.02), 1)

    def opened(self) -> psycopg.Connection[Any]:
        if self.connection is None:
            self.connection = self.database.connect()
            # Behind a pooler, anyone's notifications may arrive here, and would be kept for ever.
            self.connection.add_notify_handler(lambda notification: None)
        return self.connection

    def may_reconnect(self, first: bool) -> bool:
        """The wait is for each outage, so that a queue of operations does not wait once each."""
        database, now = self.database, time.monotonic()
        since = database.down_since = database.down_since or now
        return database.reached and (first or now - since < RECONNECT_WAIT)

    def roll_back(self) -> None:
        if self.connection:
            try:
                self.connection.rollback()
            except psycopg.Error:
                self.close()

    def begin(self, connection: psycopg.Connection[Any], sql: str) -> tuple[Tx, list[Any]]:
        database, cursor = self.database, connection.cursor()
        [(now, version, *rest)] = cursor.execute(sql).set_result(-1).fetchall()
        database.down_since = None
        database.set_clock(now)
        migrate.refuse_newer(version, database.name)
        return database.tx(cursor), rest


class Reader(_Transacting):
    def attempt(self, job: Job, connection: psycopg.Connection[Any]) -> None:
        tx, _ = self.begin(connection, _BEGIN_READ.format(search_path=self.database.search_path))
        job.future.set_result(job.operation(tx))


class Writer(_Transacting):
    def __init__(self, database: PostgresDatabase) -> None:
        super().__init__(database)
        self.name, self.serial = new_id("writer"), 0
        self.sent: tuple[Tx, Any] | None = None  # what this job's last COMMIT was for

    def persist(self, job: Job) -> None:
        self.serial += 1
        try:
            super().persist(job)
        except StorageError as error:
            if self.sent and self.connection is None:
                raise StorageError(f"{error} {_IN_DOUBT}") from error
            raise
        finally:
            self.sent = None

    def attempt(self, job: Job, connection: psycopg.Connection[Any]) -> None:
        database = self.database
        sql = _BEGIN_WRITE.format(
            search_path=database.search_path,
            lock_wait=LOCK_WAIT,
            frozen_wait=FROZEN_WAIT,
            writer=self.name,
            serial=self.serial,
        )
        tx, (is_new, _) = self.begin(connection, sql)
        if is_new or self.sent is None:
            self.sent = tx, job.operation(tx)
            if tx.woke:
                connection.execute("SELECT pg_notify(%s, %s)", [_CHANNEL, _news(database)])
            commit(connection)
        job.future.set_result(self.sent[1])
        if database.listener:
            database.listener.committed(self.sent[0])

    def close(self) -> None:
        """Take our receipt away, and those that killed processes left long ago."""
        if self.connection and self.sent is None:
            with suppress(psycopg.Error):
                self.connection.execute(
                    f"BEGIN; {self.database.search_path} SET LOCAL lock_timeout = '1s';"
                    f"DELETE FROM purra_receipts WHERE writer = '{self.name}'"
                    f" OR at < {_NOW} - {_RECEIPT_LIFE}; COMMIT"
                )
        super().close()


class Hearer(_Connection):
    """Hears that another process has made a run ready. It is only a hint: workers also poll."""

    pause = 0.0

    def patience(self) -> float | None:
        return self.pause

    def serve(self, jobs: list[Job]) -> None:
        database = self.database
        try:
            if self.connection is None:
                self.connection = database.address.connect()
                self.connection.execute(f"LISTEN {_CHANNEL}")
            heard = {news.payload for news in self.connection.notifies(timeout=0.1, stop_after=1)}
        except psycopg.Error:
            self.close()
            self.pause = 1
            return
        self.pause = 0
        about_us = {news for news in heard if news.partition(" ")[0] == _schema(database)}
        if about_us - {_news(database)} and database.listener:
            database.listener.changed()


def commit(connection: psycopg.Connection[Any]) -> None:
    """The one place where writes become durable."""
    connection.commit()


def _is_race(error: psycopg.Error, attempts: int) -> bool:
    """Two transactions made the same thing at once. The loser's next attempt sees the winner's."""
    return isinstance(error, _RACES) and attempts < _RACE_ATTEMPTS


def _schema(database: PostgresDatabase) -> str:
    return database.address.schema or ""


def _news(database: PostgresDatabase) -> str:
    return f"{_schema(database)} {_SENDER}-{os.getpid()}-{id(database)}"
