"""What a store and its scoped views share: a database, its watcher, and what is executing."""

import os
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import anyio

from purra_interaction.base.log import log
from purra_interaction.concurrency.wakeups import finished
from purra_interaction.errors import StorageError, UnreadableData
from purra_interaction.runtime.watcher import Watcher
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import timers
from purra_interaction.storage.records.rows import Scope

T = TypeVar("T")


class Backend:
    def __init__(self, database: Database, lease: int) -> None:
        self.database = database
        self.lease = lease
        self.closed = False
        self._damaged: set[tuple[str | None, str]] = set()  # due timers of unreadable runs
        self.watcher = database.listener = Watcher(database)
        self._forget()
        _BACKENDS.add(self)
        weakref.finalize(self, database.close_nowait).atexit = False

    def _forget(self) -> None:
        self._executions: set[Future[None]] = set()
        self._mutex = threading.Lock()
        self.watcher.reset()

    async def write(self, operation: Operation[T]) -> T:
        return await finished(self.database.write(operation))

    async def read(self, operation: Operation[T]) -> T:
        return await finished(self.database.read(operation))

    async def read_after_timers(self, scope: Scope, operation: Operation[T]) -> T:
        """Read, after storing the expiries and deadlines that are due, so they need no worker."""
        tried = set(self._damaged)
        due: list[tuple[str | None, str]] = []

        def attempt(tx: Tx) -> list[T]:
            due[:] = (item for item in timers.due(tx, scope) if item not in tried)
            return [] if due else [operation(tx)]

        while not (found := await self.read(attempt)):
            tried.update(due)
            writes = [
                self.database.write(partial(timers.apply_timers, root_id=r, id=i)) for r, i in due
            ]
            for item, write in zip(due, writes, strict=True):
                try:
                    await finished(write)
                except StorageError as error:  # one damaged run must not hide the others
                    log.warning("Could not store an expiry: %s", error)
                    if isinstance(error, UnreadableData):
                        self._damaged.add(item)
        return found[0]

    @contextmanager
    def executing(self) -> Iterator[None]:
        done: Future[None] = Future()
        with self._mutex:
            self._executions.add(done)
        try:
            yield
        finally:
            with self._mutex:
                self._executions.discard(done)
            done.set_result(None)

    async def close(self) -> None:
        self.closed = True  # workers claim no more, or this could wait for ever
        while active := self._any_execution():
            await finished(active)
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.database.close)

    def _any_execution(self) -> Future[None] | None:
        with self._mutex:
            return next(iter(self._executions), None)


_BACKENDS: "weakref.WeakSet[Backend]" = weakref.WeakSet()


def _after_fork() -> None:
    for backend in _BACKENDS:
        backend._forget()


os.register_at_fork(after_in_child=_after_fork)
