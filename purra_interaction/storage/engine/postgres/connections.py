"""PostgreSQL's readers and writers: how each runs a transaction, and reconnects after an outage.

A write leaves a receipt: a row for its writer thread, with a number that rises with each operation.
If the connection is lost during the commit, the next attempt finds from the receipt whether that
commit happened. (The transaction's id could not tell: after a crash, the server reuses ids.) If it
did not, its message may still be on the way. So the receipt is first raised past that number, which
makes the server refuse the message. Writes have even numbers, and this uses the odd ones.

A writer commits its share of the queued operations together. Such a group waits only briefly for a
lock. If it fails for any reason, its operations run one at a time.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg import errors

from purra_interaction.base.ids import new_id
from purra_interaction.base.times import SECOND
from purra_interaction.errors import StorageError
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.engine.postgres.pool import Pool
from purra_interaction.storage.engine.postgres.server import NOW, PostgresServer, locally, timeouts
from purra_interaction.storage.engine.postgres.session import Session
from purra_interaction.storage.engine.postgres.transaction import (
    AWAIT_MIGRATION,
    CHANNEL,
    PostgresTx,
    is_wrong_guess,
)
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.threads import Job

T = TypeVar("T")

_RECEIPT_LIFE = 30 * 24 * 3600 * SECOND
_RACES = (
    *(errors.UniqueViolation, errors.ForeignKeyViolation),
    *(errors.DeadlockDetected, errors.SerializationFailure),
)
_RACE_ATTEMPTS = 5
_IN_DOUBT = "The last write may or may not be stored: repeat it with the same key."
_BRIEF_LOCK_WAIT = "SET LOCAL lock_timeout = '50ms'"
_RAISE_RECEIPT = "UPDATE purra_receipts SET serial = serial + $1 WHERE writer = $2 RETURNING serial"


class _InDoubt(Exception):
    """The write failed in a way that does not show whether it was committed."""


class _Transacting:
    def __init__(self, database: Database, server: PostgresServer, pool: Pool) -> None:
        self.database, self.server, self.pool = database, server, pool
        pool.join()

    def idle_timeout(self) -> float | None:
        return None

    def close(self) -> None:
        self.pool.leave()

    def with_retries(self, attempt: Callable[[Session, bool], T]) -> T:
        """`attempt` runs one transaction. Its second argument says whether that may guess."""
        server, races, pause, lost_at, guessing = self.server, 0, 0.0, float("inf"), True
        while True:
            session = None
            try:
                session = self.pool.borrow()
                return attempt(session, guessing)
            except psycopg.Error as error:
                guessing = False
                if is_wrong_guess(error):
                    continue
                if session is None or session.closed:
                    # An idle connection may have ended long ago, so it says nothing of the server.
                    maybe_stale = session is not None and lost_at == float("inf")
                    # Time the job as well as the outage. Otherwise a job that itself breaks every
                    # connection would be retried for ever, as each reconnection ends the outage.
                    now = time.monotonic()
                    lost_at = min(lost_at, server.outage.note(now))
                    in_time = maybe_stale or server.outage.is_recent(lost_at, now)
                    again = server.reached and in_time
                else:
                    races += 1  # a retry will see the rows of the transaction that won
                    again = isinstance(error, _RACES) and races < _RACE_ATTEMPTS
                if session and isinstance(error, errors.ReadOnlySqlTransaction):
                    session.close()  # after a failover, a new one may reach the primary
                if not again:
                    raise server.address.translate(error) from error
            finally:
                if session:
                    self.give_back(session)
            time.sleep(pause)
            pause = min(max(pause * 2, 0.02), 1)

    def give_back(self, session: Session) -> None:
        try:
            session.rollback()
        except psycopg.Error:
            session.close()
        self.pool.give_back(session)


class Reader(_Transacting):
    def serve(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.future.set_result(self.with_retries(partial(self.attempt, job.operation)))

    def attempt(self, operation: Operation[T], session: Session, guessing: bool) -> T:
        result = operation(PostgresTx(self.database, self.server, session, guessing))
        session.send()  # if it read nothing, the server must still be reached
        return result


class Writer(_Transacting):
    def __init__(self, database: Database, server: PostgresServer, pool: Pool) -> None:
        super().__init__(database, server, pool)
        self.name, self.serial = new_id("writer"), 0
        self.has_lost_a_commit = False

    def serve(self, jobs: list[Job]) -> None:
        if len(jobs) > 1:
            if self.store(jobs, wait_for_locks=False) is None:
                return
            jobs = [job for job in jobs if self.meets_lock(job)]
        for job in jobs:
            if error := self.store([job], wait_for_locks=True):
                job.future.set_exception(error)

    def meets_lock(self, job: Job) -> bool:
        """Run the job, unless it would wait for a lock and so hold up the rest of its group."""
        if error := self.store([job], wait_for_locks=False):
            if isinstance(error.__cause__, errors.LockNotAvailable):
                return True
            job.future.set_exception(error)
        return False

    def store(self, jobs: list[Job], wait_for_locks: bool) -> Exception | None:
        """Commit the jobs and resolve their futures, or return why nothing was stored."""
        try:
            tx, results = self.write(jobs, wait_for_locks)
        except _InDoubt as error:  # they must not run again
            for job in jobs:
                job.future.set_exception(StorageError(f"{error} {_IN_DOUBT}"))
        except Exception as error:
            return error
        else:
            for job, result in zip(jobs, results, strict=True):
                job.future.set_result(result)
            if self.database.listener:
                self.database.listener.committed(tx)
        return None

    def write(self, jobs: list[Job], wait_for_locks: bool) -> tuple[Tx, list[Any]]:
        self.serial += 2
        # The transaction and results of an attempt whose COMMIT was sent, and may have happened.
        committing: tuple[Tx, list[Any]] | None = None

        def attempt(session: Session, guessing: bool) -> tuple[Tx, list[Any]]:
            nonlocal committing
            if committing:
                if self.was_committed(session):
                    committing[0].woke = True  # the lost reply may have said so
                    return committing
                committing = None
                self.serial += 2
            tx = self.begin(session, guessing)
            if not wait_for_locks:
                session.hold(_BRIEF_LOCK_WAIT)
            results = [job.operation(tx) for job in jobs]
            if not wait_for_locks:  # COMMIT may wait for others' commits, for its turn to notify
                session.hold(f"SET LOCAL {timeouts()[0]}")
            if tx.woke:
                session.hold(f"SELECT pg_notify('{CHANNEL}', $1)", [self.server.payload()])
            committing = done = tx, results
            try:
                commit(session)
            except psycopg.Error as error:
                if error.pgresult is not None and not session.closed:  # the server refused it
                    committing = None
                else:
                    self.has_lost_a_commit = True
                raise
            return done

        try:
            return self.with_retries(attempt)
        except StorageError as error:
            if committing:
                raise _InDoubt(error) from error
            raise

    def begin(self, session: Session, guessing: bool) -> PostgresTx:
        return PostgresTx(self.database, self.server, session, guessing, (self.name, self.serial))

    def was_committed(self, session: Session) -> bool:
        """Whether the last write was stored. If it was not, it never will be."""
        tx = self.begin(session, guessing=False)  # waits, if that write's transaction is still open
        [(serial,)] = tx.rows(_RAISE_RECEIPT, (int(tx.is_new), self.name))
        session.execute("COMMIT")  # stores only the receipt, and no operation
        return bool(serial == self.serial)

    def close(self) -> None:
        """Delete our receipt, and those left long ago. It stays if a message may yet arrive."""
        if not self.has_lost_a_commit and (session := self.pool.borrow_open(timeout=1)):
            with suppress(psycopg.Error):
                session.connection.execute(
                    f"BEGIN; {locally(self.server.settings())} SET LOCAL lock_timeout = '1s';"
                    f"{AWAIT_MIGRATION}; DELETE FROM purra_receipts WHERE writer = '{self.name}'"
                    f" OR at < {NOW} - {_RECEIPT_LIFE}; COMMIT"
                )
            self.give_back(session)
        super().close()


def commit(session: Session) -> None:
    """The one place where operations become durable."""
    session.execute("COMMIT")
