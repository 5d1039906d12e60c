"""SQLite: one writer thread that commits whatever is queued together, and a few readers."""

import itertools
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from purra_interaction.errors import StorageError
from purra_interaction.storage import migrate
from purra_interaction.storage.database import Database
from purra_interaction.storage.filelocks import FileLocks
from purra_interaction.storage.lanes import Job, Lane
from purra_interaction.storage.query import Tx

LOCK_WAIT = 30.0  # seconds
POLL = 0.02  # seconds between looks for other processes' commits, while anyone listens

_DIALECT = sqlite.dialect(paramstyle="named")
_FIXES = {
    "SQLITE_BUSY": "Another program is writing to it. Close that program, and try again.",
    "SQLITE_CANTOPEN": "Check that its folder exists, and that you may write there.",
    "SQLITE_CORRUPT": "It is damaged. Restore a backup.",
    "SQLITE_FULL": "Free some disk space, and try again.",
    "SQLITE_IOERR": "Check the disk and its free space, and try again.",
    "SQLITE_NOTADB": "Check the path, or restore a backup.",
    "SQLITE_READONLY": "Check that you may write to the file and its folder.",
}


class SqliteDatabase(Database):
    def __init__(self, path: Path, clock: Callable[[], int], create: bool) -> None:
        self.name = str(path)
        self.path = path.resolve()  # so that every name of the file shares one lock
        self.locks = FileLocks(self.path)
        self.readers = Lane("purra-reader", lambda: _Reader(self), threads=4, batch=1)
        self.writers = Lane("purra-writer", lambda: _Writer(self), threads=1, batch=256)
        self._clock, self._create = clock, create
        self._owners = itertools.count(1)
        self._checked = False
        self._checking = threading.Lock()

    def now(self) -> int:
        return self._clock()

    def listen(self) -> None:
        self.writers.rouse()

    def new_owner(self) -> str:
        with self.translating():
            return f"{self.locks.process()}:{next(self._owners)}"

    def is_dead(self, owner: str) -> bool:
        return self.locks.is_dead(owner.partition(":")[0])

    def close(self) -> None:
        super().close()
        self.locks.close()

    def connect(self) -> sqlite3.Connection:
        """A connection to a database that has today's schema."""
        with self._checking:
            if not self._checked:
                self._bring_up_to_date()
                self._checked = True
        connection = self._open("rw")
        connection.execute("PRAGMA foreign_keys=ON")
        return connection

    def _open(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, LOCK_WAIT, isolation_level=None, uri=True)
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA fullfsync=ON")  # macOS flushes only with this
        return connection

    def disconnect(self, connection: sqlite3.Connection) -> None:
        # The last connection to close checkpoints. If the lock cannot be had, its holder has a
        # connection open, so this one is not the last.
        with ExitStack() as held:
            with suppress(OSError):
                held.enter_context(self.locks.writing(timeout=1))
            connection.close()

    def _bring_up_to_date(self) -> None:
        if not self._create and not self.path.exists():
            raise StorageError(
                f"There is no database at {self.name}. "
                "Check the path, or create one with `purra db upgrade`."
            )
        connection = self._open("rwc")
        try:
            query = "SELECT 1 FROM sqlite_master WHERE name = ?"
            ours = connection.execute(query, [migrate.VERSION_TABLE]).fetchall()
            version = migrate.stored_version(connection) if ours else None
            logged = connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
        finally:
            self.disconnect(connection)
        if migrate.is_behind(version, self.name, self._create) or not logged:
            with self.migration() as wrapped:
                migrate.upgrade(wrapped)

    @contextmanager
    def migration(self) -> Iterator[sa.Connection]:
        # Foreign keys are off, and checked at the end, because rebuilding a table would
        # otherwise delete the rows that refer to it.
        with self.locks.writing(LOCK_WAIT), closing(self._open("rwc")) as connection:
            connection.execute("PRAGMA journal_mode=WAL").fetchall()
            engine = sa.create_engine(
                "sqlite://", creator=lambda: connection, poolclass=sa.StaticPool
            )
            with engine.begin() as wrapped:
                connection.execute("BEGIN IMMEDIATE")
                yield wrapped
                if connection.execute("PRAGMA foreign_key_check").fetchall():
                    raise StorageError(f"{self.name} has broken references. Restore a backup.")

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sa.exc.DBAPIError, OSError) as error:
            raise self.translate(getattr(error, "orig", error)) from error

    def translate(self, error: Exception) -> StorageError:
        if isinstance(error, TimeoutError):
            cause = f"its write lock has been held for {LOCK_WAIT:.0f} s"
            fix = "Look for a frozen process that uses it."
        elif isinstance(error, OSError):
            cause, fix = str(error.strerror), "Check its folder's permissions and free space."
        else:
            family = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            cause, fix = str(error), _FIXES.get(family, "Run `purra db check`.")
        return StorageError(f"Cannot use the database {self.name}: {cause}. {fix}")


class _Connection:
    def __init__(self, database: SqliteDatabase) -> None:
        self.database = database
        self.connection: sqlite3.Connection | None = None

    def opened(self) -> sqlite3.Connection:
        self.connection = self.connection or self.database.connect()
        return self.connection

    def tx(self) -> Tx:
        database = self.database
        return Tx(self.opened().cursor(), _DIALECT, database.now(), database.is_dead)

    def patience(self) -> float | None:
        return None

    def close(self) -> None:
        if self.connection:
            self.database.disconnect(self.connection)


class _Reader(_Connection):
    def serve(self, jobs: list[Job]) -> None:
        for job in jobs:
            with self.database.translating():
                connection = self.opened()
                connection.execute("BEGIN")
                try:
                    result = job.operation(self.tx())
                finally:
                    connection.rollback()
            job.future.set_result(result)


class _Writer(_Connection):
    data_version: object = None

    def patience(self) -> float | None:
        listener = self.database.listener
        return POLL if listener and listener.listening else 10 * POLL

    def serve(self, jobs: list[Job]) -> None:
        with self.database.translating():
            if jobs:
                self._write(jobs)
            self._look_for_others()

    def _write(self, jobs: list[Job]) -> None:
        connection = self.opened()
        with self.database.locks.writing(LOCK_WAIT):
            # A plain BEGIN that reads and then writes fails at once if another process wrote.
            connection.execute("BEGIN IMMEDIATE")
            try:
                outcomes = [self._attempt(job, alone=len(jobs) == 1) for job in jobs]
                commit(connection)
            except BaseException:
                connection.rollback()
                raise
        for job, (tx, outcome) in zip(jobs, outcomes, strict=True):
            if tx is None:
                job.future.set_exception(outcome)
                continue
            job.future.set_result(outcome)
            if self.database.listener:
                self.database.listener.committed(tx)

    def _attempt(self, job: Job, alone: bool) -> tuple[Tx | None, Any]:
        """Run one operation, so that its failure undoes nothing else in the transaction."""
        tx = self.tx()
        if alone:
            return tx, job.operation(tx)
        tx.cursor.execute("SAVEPOINT operation")
        try:
            outcome: tuple[Tx | None, Any] = tx, job.operation(tx)
        except Exception as error:
            if not self.opened().in_transaction:
                raise  # SQLite gave up the whole transaction, as it may on a full disk
            tx.cursor.execute("ROLLBACK TO operation")
            ours = self.database.translate(error) if isinstance(error, sqlite3.Error) else error
            outcome = None, ours
        tx.cursor.execute("RELEASE operation")
        return outcome

    def _look_for_others(self) -> None:
        listener = self.database.listener
        if listener and listener.listening:
            version = self.opened().execute("PRAGMA data_version").fetchall()
            if version != self.data_version:
                self.data_version = version
                listener.changed()


def commit(connection: sqlite3.Connection) -> None:
    """The one place where writes become durable."""
    connection.commit()
