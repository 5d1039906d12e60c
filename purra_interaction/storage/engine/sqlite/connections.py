"""SQLite's two connections: a writer that commits queued operations together, and a reader.

More readers would be slower: the driver releases the GIL at every row, so they would contend.
"""

import sqlite3
import time
from typing import Any

from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.sqlite.file import SqliteFile
from purra_interaction.storage.engine.threads import Job

# Seconds between checks for other processes' commits, while the listener is listening. A shorter
# interval makes a worker notice an answer sooner, but these checks use most of its CPU when idle.
POLL = 0.045

_Outcome = tuple[Tx | None, Any]  # (transaction, result) on success, (None, error) on failure


class _Connection:
    def __init__(self, database: Database, file: SqliteFile) -> None:
        self.database, self.file = database, file
        self.connection: sqlite3.Connection | None = None

    def opened(self) -> sqlite3.Connection:
        self.connection = self.connection or self.file.connect()
        return self.connection

    def run(self, job: Job) -> tuple[Tx, Any]:
        # Always close the cursor. One with unread rows keeps its snapshot even after a rollback,
        # and an error's traceback would keep that cursor alive.
        tx = self.database.tx(self.opened().cursor())
        try:
            return tx, job.operation(tx)
        finally:
            tx.cursor.close()

    def attempt(self, job: Job) -> _Outcome:
        try:
            return self.run(job)
        except Exception as error:
            if not self.opened().in_transaction:
                raise  # SQLite rolled back the whole transaction, as it may on a full disk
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
        """Run all the jobs on one snapshot. It is taken after they were queued, so is current."""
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
    next_poll = 0.0

    def idle_timeout(self) -> float | None:
        listener = self.database.listener
        return POLL if listener and listener.listening else 10 * POLL

    def serve(self, jobs: list[Job]) -> None:
        with self.file.translating():
            if jobs:
                self._write(jobs)
            if not jobs or time.monotonic() > self.next_poll:
                self._poll_for_commits()

    def _write(self, jobs: list[Job]) -> None:
        connection = self.opened()
        with self.file.writing():
            try:
                results = self._run_batch(connection, jobs)
                commit(connection)
            except BaseException:
                connection.rollback()
                raise
        for job, done in zip(jobs, results, strict=True):
            _resolve(job, done)
            if (tx := done[0]) and self.database.listener:
                self.database.listener.committed(tx)

    def _run_batch(self, connection: sqlite3.Connection, jobs: list[Job]) -> list[_Outcome]:
        """Run the jobs without savepoints, which are slow because they copy every changed page.
        If one fails, start again with a savepoint around each."""
        self._begin(connection)
        try:
            return [self.run(job) for job in jobs]
        except Exception:
            if len(jobs) == 1:
                raise
        connection.rollback()
        self._begin(connection)
        return [self._run_in_savepoint(connection, job) for job in jobs]

    def _begin(self, connection: sqlite3.Connection) -> None:
        # A plain BEGIN that reads and then writes fails at once if another process wrote.
        connection.execute("BEGIN IMMEDIATE")
        self.file.check_unchanged(connection)

    def _run_in_savepoint(self, connection: sqlite3.Connection, job: Job) -> _Outcome:
        """Run one operation, so that its failure undoes nothing else in the transaction."""
        connection.execute("SAVEPOINT operation")
        done = self.attempt(job)
        if done[0] is None:
            connection.execute("ROLLBACK TO operation")
        connection.execute("RELEASE operation")
        return done

    def _poll_for_commits(self) -> None:
        listener = self.database.listener
        if listener and listener.listening:
            self.next_poll = time.monotonic() + POLL
            version = self.opened().execute("PRAGMA data_version").fetchall()
            if version != self.data_version:
                self.data_version = version
                listener.changed()


def _resolve(job: Job, done: _Outcome) -> None:
    tx, value = done
    (job.future.set_result if tx else job.future.set_exception)(value)


def commit(connection: sqlite3.Connection) -> None:
    """The one place where writes become durable."""
    connection.commit()
