"""What the rest of the library needs from a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.engine.threads import ConnectionThreads

T = TypeVar("T")
Operation = Callable[[Tx], T]


class Listener(Protocol):
    """Called on a storage thread after commits. A call can be missed, so it must also poll."""

    listening: bool

    def committed(self, tx: Tx) -> None:
        """This process has committed an operation, and it is on disk."""

    def changed(self) -> None:
        """Another process may have committed something."""


class Database(ABC):
    """Runs each operation in a transaction, on a storage thread. The driver's errors become
    `StorageError`, and whatever the operation itself raises is passed on."""

    name: str  # has no password, so it is safe to show
    location: str  # the path or URL that opens it, which may hold a password
    dialect: sa.Dialect
    listener: Listener | None = None
    readers: ConnectionThreads
    writers: ConnectionThreads

    def read(self, operation: Operation[T]) -> Future[T]:
        """Run the operation on one consistent snapshot."""
        return self.readers.submit(operation)

    def read_long(self, operation: Operation[T]) -> T:
        """Read one snapshot with no time limit, in this thread, without delaying other reads."""

        def without_timeout(tx: Tx) -> T:
            self.disable_idle_timeout(tx)
            return operation(tx)

        return self.readers.run_in_this_thread(without_timeout)

    def refusing_newer(self, operation: Operation[T]) -> Operation[T]:
        """Wrap an operation that would lose or misjudge the tables and columns of a newer schema,
        so that it raises `NewerData` on one, even where ordinary work may go on."""

        def checked(tx: Tx) -> T:
            migrate.refuse_newer(migrate.stored_version(tx.cursor), self.name)
            return operation(tx)

        return checked

    def write(self, operation: Operation[T]) -> Future[T]:
        """Run the operation, perhaps again after a rollback. When the future resolves, what it
        wrote is on disk."""
        return self.writers.submit(operation)

    @property
    def identity(self) -> str:
        """The same for two stores on one database, even if they name a file differently."""
        return self.name if "://" in self.name else self.location

    @property
    def closed(self) -> bool:
        return self.writers.closed

    def tx(self, cursor: Any) -> Tx:
        return Tx(cursor, self.dialect, self.now(), self.is_dead)

    @abstractmethod
    def now(self) -> int:
        """The time that leases and expiries are measured by."""

    @abstractmethod
    def listen(self) -> None:
        """Start watching for other processes' commits, and report them to the listener."""

    @abstractmethod
    def new_owner(self) -> str:
        """A unique name for the holder of one lease."""

    @abstractmethod
    def migration(self) -> AbstractContextManager[sa.Connection]:
        """One transaction in which to migrate, while every other writer waits."""

    def integrity(self, tx: Tx) -> list[str]:
        """What the database itself finds wrong with its files, if it has such a check."""
        return []

    @abstractmethod
    def backup(self, target: Path) -> None:
        """Write a consistent copy to a new file, in this thread."""

    @abstractmethod
    def is_outdated(self) -> bool:
        """Whether it has an older release's schema. Unlike any other use, this does not migrate."""

    @abstractmethod
    def backup_outdated(self, target: Path) -> None:
        """Like `backup`, but the database and the copy keep their older schema."""

    def purge_deleted(self) -> None:  # noqa: B027
        """Leave no trace of deleted rows in the files, if those are ours to rewrite. It blocks."""

    def file_mode(self) -> int:
        """The permissions to give a file that holds a copy of this database."""
        return 0o600

    def create_file(self, mode: int) -> None:  # noqa: B027
        """If the database is a file that does not exist yet, create it with these permissions."""

    def disable_idle_timeout(self, tx: Tx) -> None:  # noqa: B027
        """Stop the server from ending this transaction when it sends no statement for a while."""

    def reset_sequences(self, tx: Tx) -> None:  # noqa: B027
        """Make the numbers of new rows continue after those of the rows that were copied in."""

    def is_dead(self, owner: str) -> bool:
        """Whether the owner's process is known to have exited."""
        return False

    def close_nowait(self) -> None:
        """Close without waiting. Safe in a finalizer."""
        self.readers.close_nowait()
        self.writers.close_nowait()

    def close(self) -> None:
        self.readers.close()
        self.writers.close()
