"""A SQLite file: opening it safely, bringing it up to date, and saying what is wrong with it."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from purra_interaction.errors import StorageError
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.sqlite.filelocks import FileLocks
from purra_interaction.storage.tables import metadata

LOCK_WAIT = 30.0  # seconds

_FIXES = {
    "SQLITE_BUSY": "Another program is writing to it. Close that program, and try again.",
    "SQLITE_CANTOPEN": "Check that its folder exists, and that you may write there.",
    "SQLITE_CONSTRAINT": "This is a bug in purra-interaction. Please report it.",
    "SQLITE_CORRUPT": "It is damaged. Restore a backup.",
    "SQLITE_FULL": "Free some disk space, and try again.",
    "SQLITE_IOERR": "Check the disk and its free space, and try again.",
    "SQLITE_NOTADB": "Check the path, or restore a backup.",
    "SQLITE_READONLY": "Check that you may write to the file and its folder.",
}


class SqliteFile:
    def __init__(self, path: Path, clock: Callable[[], int], create: bool) -> None:
        self._clock = clock
        self.name = str(path)
        self.path = Path(os.path.realpath(path))  # so that every name of the file shares one lock
        self.locks = FileLocks(self.path)
        self._create = create
        self._identity: os.stat_result | None = None  # set once the schema is up to date

    def connect(self) -> sqlite3.Connection:
        """A connection to a database that has been brought up to date."""
        if self._identity is None:
            self._bring_up_to_date()
            self._identity = self.path.stat()
        self._check_same_file()
        connection = self._open("rw")
        connection.execute("PRAGMA foreign_keys=ON")
        return connection

    @contextmanager
    def unmigrated(self) -> Iterator[sqlite3.Connection]:
        """A connection to the existing file, whatever its schema."""
        with self.translating():
            self._check_path()
            connection = self._open("rw")
            try:
                yield connection
            finally:
                self.disconnect(connection)

    def version(self) -> migrate.Version:
        with self.unmigrated() as connection:
            return _version(connection)

    def disconnect(self, connection: sqlite3.Connection) -> None:
        # The last connection to close checkpoints the log. If the lock cannot be had, its holder
        # has a connection open, so this one is not the last.
        with ExitStack() as held:
            with suppress(OSError):
                if Path(f"{self.path}-wal").exists():
                    held.enter_context(self.locks.writing(timeout=1))
            connection.close()

    def writing(self) -> AbstractContextManager[None]:
        """Hold the write lock that all processes share."""
        return self.locks.writing(LOCK_WAIT)

    def is_dead(self, owner: str) -> bool:
        return self.locks.is_dead(owner.partition(":")[0])

    def check_unchanged(self, connection: sqlite3.Connection) -> None:
        """Raise if the file was deleted, replaced, or migrated to a schema that we cannot use."""
        self._check_same_file()
        migrate.refuse_incompatible(migrate.stored_version(connection), self.name)

    @contextmanager
    def migration(self) -> Iterator[sa.Connection]:
        with self.translating():
            self._check_path()
            if self.path.exists():  # fail now if it is no database, before making a lock folder
                self.disconnect(self._open("rw"))
            with self.writing(), closing(self._open("rwc")) as connection:
                migrate.refuse_incompatible(_version(connection), self.name)
                connection.execute("PRAGMA journal_mode=WAL").fetchall()
                engine = sa.create_engine(
                    "sqlite://", creator=lambda: connection, poolclass=sa.StaticPool
                )
                with engine.begin() as wrapped:
                    connection.execute("BEGIN IMMEDIATE")
                    if _version(connection).revision in migrate.SHUT_OUT:
                        now = self._clock()
                        migrate.refuse_while_executing(connection, self.name, now, self.is_dead)
                    yield wrapped
                    self._check_references(connection)

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sa.exc.DBAPIError, OSError) as error:
            raise self.translate(getattr(error, "orig", error)) from error

    def translate(self, error: Exception) -> StorageError:
        if isinstance(error, TimeoutError):
            cause = f"its write lock has been held for {LOCK_WAIT:g} s"
            return self._unusable(cause, "Look for a frozen process that uses it.")
        if isinstance(error, OSError):
            cause = f"{error.strerror} ({error.filename or self.path})"
            return self._unusable(cause, "Check that path, its permissions and the free space.")
        family = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        # The driver's message can quote a whole damaged value.
        cause = "".join(c if c.isprintable() else " " for c in str(error)[:120])
        return self._unusable(cause, _FIXES.get(family, "If it is damaged, restore a backup."))

    def _unusable(self, cause: str, fix: str) -> StorageError:
        return StorageError(f"Cannot use the database {self.name}: {cause}. {fix}")

    def _open(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, timeout=LOCK_WAIT, isolation_level=None, uri=True)
        connection.text_factory = _text
        try:
            # Check before the first read. If the file was just replaced, this connection would
            # stay on the new file and use the old file's write-ahead log.
            if self._identity:
                self._check_same_file()
            connection.execute("PRAGMA synchronous=FULL")
            connection.execute("PRAGMA fullfsync=ON")  # macOS flushes only with this
        except BaseException:
            connection.close()
            raise
        return connection

    def _bring_up_to_date(self) -> None:
        self._check_path()
        connection = self._open("rwc")
        try:
            version = _version(connection)
            in_wal_mode = connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
        finally:
            self.disconnect(connection)
        if migrate.is_behind(version, self.name, self._create) or not in_wal_mode:
            with self.migration() as wrapped:
                migrate.upgrade(wrapped)

    def _check_same_file(self) -> None:
        if not (self._identity and os.path.samestat(self._identity, os.stat(self.path))):
            raise self._unusable("it was replaced while in use", "Restart this program.")

    def _check_path(self) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
            cause = f"this Python has SQLite {sqlite3.sqlite_version}"
            raise self._unusable(cause, "Use one with 3.35 or later.")
        if not self.path.parent.is_dir():
            raise self._unusable("its folder does not exist", "Check the path, or create it.")
        if not self.path.exists():
            if not self._create:
                raise StorageError(
                    f"There is no database at {self.name}. "
                    "Check the path, or create one with `purra db upgrade`."
                )
        elif not self.path.is_file():
            raise self._unusable("it is not a file", "Give the path of a file, not of a folder.")
        elif not os.access(self.path, os.W_OK, effective_ids=True):
            # SQLite would open it, and leave read-only -wal and -shm files that go on refusing
            # writes after the database's own permissions have been put right.
            raise self._unusable("it is read-only", _FIXES["SQLITE_READONLY"])

    def _check_references(self, connection: sqlite3.Connection) -> None:
        # Foreign keys are off in a migration, because rebuilding a table would otherwise delete
        # the rows that refer to it. Check ours now, but not the application's own tables.
        for table in _tables(connection) & metadata.tables.keys():
            if connection.execute(f"PRAGMA foreign_key_check({table})").fetchall():
                raise self._unusable(f"{table} has broken references", "Restore a backup.")


def _text(stored: bytes) -> str | bytes:
    """The driver would fail a whole query over bad UTF-8. As bytes, it damages only its row."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for [name] in connection.execute("SELECT tbl_name FROM sqlite_master")}


def _version(connection: sqlite3.Connection) -> migrate.Version:
    ours = migrate.VERSION_TABLE in _tables(connection)
    return migrate.stored_version(connection) if ours else migrate.Version()
