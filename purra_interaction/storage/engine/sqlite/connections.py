"""The threads' connections: one commits whatever is queued together, and one reads.

More readers would be slower: the driver gives up the GIL at every row, and they would fight for it.
"""

import sqlite3
import time
from typing import Any

from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.sqlite.file import SqliteFile
from purra_interaction.storage.engine.threads import Job

# Seconds between looks for other processes' commits, while anyone listens. It is most of an idle
# worker's CPU, and half of it is most of the time that a worker takes to hear of an answer.
POLL = 0.045

_Done = tuple[Tx | None, Any]  # an operation's result, or no transaction and its error


class _Connection:
    def __init__(self, database: Database, file: SqliteFile) -> None:
        self.database, self.file = database, file
        self.connection: sqlite3.Connection | None = None

    def opened(self) -> sqlite3.Connection:
        self.connection = self.connection or self.file.connect()
        return self.connection

    def run(self, job: Job) -> tuple[Tx, Any]:
        # A cursor left amid its rows keeps its snapshot past a rollback, and an error's
        # traceback keeps the cursor.
        tx = self.database.tx(self.opened().cursor())
        try:
            return tx, job.operation(tx)
        finally:
            tx.cursor.close()

    def attempt(self, job: Job) -> _Done:
        try:
            return self.run(job)
        except Exception as error:
            if not self.opened().in_transaction:
                raise  # SQLite gave up the whole transaction, as it may on a full disk
            if isinstance(error, sqlite3.Error | OSError):
                return None, self.file.translate(error)
            return None, error

    def idle_timeout(self) -> float | None:
        return None

    def close(self) -> None:
        if self.connection:
            self.file.disconnect(self.connection)


class Reader(_Connection):
    def serve(self, jobs: list[Job]) -> None:
        """One snapshot does for all: it is taken after each of them was asked for."""
        if not jobs:
            return
        with self.file.translating():
            connection = self.opened()
            connection.execute("BEGIN")
            try:
                self.file.check_unchanged(connection)
                results = [self.attempt(job) for job in jobs]
            finally:
                connection.rollback()
        for job, done in zip(jobs, results, strict=True):
            _resolve(job, done)


class Writer(_Connection):
    data_version: object = None
    next_look = 0.0

    def idle_timeout(self) -> float | None:
        listener = self.database.listener
        return POLL if listener and listener.listening else 10 * POLL

    def serve(self, jobs: list[Job]) -> None:
        with self.file.translating():
            if jobs:
                self._write(jobs)
            if not jobs or time.monotonic() > self.next_look:
                self._look_for_others()

    def _write(self, jobs: list[Job]) -> None:
        connection = self.opened()
        with self.file.writing():
            try:
                results = self._operate(connection, jobs)
                commit(connection)
            except BaseException:
                connection.rollback()
                raise
        for job, done in zip(jobs, results, strict=True):
            _resolve(job, done)
            if (tx := done[0]) and self.database.listener:
                self.database.listener.committed(tx)

    def _operate(self, connection: sqlite3.Connection, jobs: list[Job]) -> list[_Done]:
        """Savepoints copy every page that changes, so they wait until an operation has failed."""
        self._begin(connection)
        try:
            return [self.run(job) for job in jobs]
        except Exception:
            if len(jobs) == 1:
                raise
        connection.rollback()
        self._begin(connection)
        return [self._run_guarded(connection, job) for job in jobs]

    def _begin(self, connection: sqlite3.Connection) -> None:
        # A plain BEGIN that reads and then writes fails at once if another process wrote.
        connection.execute("BEGIN IMMEDIATE")
        self.file.check_unchanged(connection)

    def _run_guarded(self, connection: sqlite3.Connection, job: Job) -> _Done:
        """Run one operation, so that its failure undoes nothing else in the transaction."""
        connection.execute("SAVEPOINT operation")
        done = self.attempt(job)
        if done[0] is None:
            connection.execute("ROLLBACK TO operation")
        connection.execute("RELEASE operation")
        return done

    def _look_for_others(self) -> None:
        listener = self.database.listener
        if listener and listener.listening:
            self.next_look = time.monotonic() + POLL
            version = self.opened().execute("PRAGMA data_version").fetchall()
            if version != self.data_version:
                self.data_version = version
                listener.changed()


def _resolve(job: Job, done: _Done) -> None:
    tx, value = done
    (job.future.set_result if tx else job.future.set_exception)(value)


def commit(connection: sqlite3.Connection) -> None:
    """The one place where writes become durable."""
    connection.commit()
