"""SQLite: one thread that reads and one that writes, on the clock of this machine."""

import itertools
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from purra_interaction.errors import StorageError
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.backup_file import write_backup
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.sqlite.connections import Reader, Writer
from purra_interaction.storage.engine.sqlite.file import SqliteFile
from purra_interaction.storage.engine.threads import ConnectionThreads
from purra_interaction.storage.tables import metadata

_NOT_PURGED = "The rows are deleted, but their text stays in the files until you erase again."


class SqliteDatabase(Database):
    # Not "named": the driver releases the GIL to look up each parameter's name.
    dialect = sqlite.dialect(paramstyle="qmark")

    def __init__(self, path: Path, clock: Callable[[], int], create: bool) -> None:
        self.file = file = SqliteFile(path, clock, create)
        self.name, self.location = file.name, str(file.path)
        self.readers = ConnectionThreads(
            "purra-reader", lambda: Reader(self, file), threads=1, batch=64
        )
        self.writers = ConnectionThreads(
            "purra-writer", lambda: Writer(self, file), threads=1, batch=256
        )
        self._clock = clock
        self._owners = itertools.count(1)

    def now(self) -> int:
        return self._clock()

    def listen(self) -> None:
        self.writers.ensure_started()

    def new_owner(self) -> str:
        with self.file.translating():
            return f"{self.file.locks.process()}:{next(self._owners)}"

    def is_dead(self, owner: str) -> bool:
        return self.file.is_dead(owner)

    def migration(self) -> AbstractContextManager[sa.Connection]:
        return self.file.migration()

    def integrity(self, tx: Tx) -> list[str]:
        faults = [line for [line] in tx.cursor.execute("PRAGMA integrity_check") if line != "ok"]
        for table in metadata.tables:
            if tx.cursor.execute(f"PRAGMA foreign_key_check({table})").fetchall():
                faults.append(f"{table} has rows that refer to nothing.")
        return faults

    def backup(self, target: Path) -> None:
        with self.file.translating():
            mode, connection = self.file_mode(), self.file.connect()
        try:
            write_backup(partial(_copy, connection), target, mode)
        finally:
            self.file.disconnect(connection)

    def purge_deleted(self) -> None:
        # `secure_delete` is not enough: moving rows between pages leaves copies that it never
        # clears. VACUUM rebuilds every page, in the log, and the checkpoint then empties that.
        try:
            with self.file.unmigrated() as connection, self.file.writing():
                connection.execute("VACUUM")
                [(blocked, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except StorageError as error:
            raise StorageError(f"{_NOT_PURGED} {error}") from error
        if blocked:
            raise StorageError(f"{_NOT_PURGED} A long read, such as a backup, must end first.")

    def is_outdated(self) -> bool:
        return migrate.is_older(self.file.version().revision)

    def backup_outdated(self, target: Path) -> None:
        with self.file.unmigrated() as connection:
            write_backup(partial(_copy, connection), target, self.file_mode())

    def file_mode(self) -> int:
        return self.file.path.stat().st_mode & 0o666

    def create_file(self, mode: int) -> None:
        with suppress(OSError):  # opening the file later reports the problem properly
            self.file.path.touch(mode, exist_ok=False)

    def close(self) -> None:
        super().close()
        self.file.locks.close()


def _copy(connection: sqlite3.Connection, path: Path) -> None:
    # VACUUM INTO only reads the database, so it needs no write lock and holds up no worker.
    connection.execute("VACUUM INTO ?", [str(path)])
