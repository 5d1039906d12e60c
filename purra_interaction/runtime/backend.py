"""What a store and its scoped views share: a database, its watcher, and what is executing."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

import anyio

from purra_interaction.concurrency.wakeups import finished
from purra_interaction.domain.types.messages import Message, attachments_of
from purra_interaction.runtime.timers import DueTimers
from purra_interaction.runtime.watcher import Watcher
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.records import attachments
from purra_interaction.storage.records.past_turns import PastTurns
from purra_interaction.storage.records.rows import Scope

T = TypeVar("T")


class Backend:
    def __init__(self, database: Database, lease: int) -> None:
        self.database = database
        self.lease = lease
        self.closed = False
        self.watcher = database.listener = Watcher(database)
        self._forget()
        _BACKENDS.add(self)
        weakref.finalize(self, database.close_nowait).atexit = False

    def _forget(self) -> None:
        self._executions: set[Future[None]] = set()
        self._mutex = threading.Lock()
        self._timers = DueTimers(self.database)
        self.watcher.reset()
        self.forget_past_turns()

    def forget_past_turns(self) -> None:
        self.past_turns = PastTurns()

    async def write(self, operation: Operation[T]) -> T:
        return await finished(self.database.write(operation))

    async def read(self, operation: Operation[T]) -> T:
        return await finished(self.database.read(operation))

    async def read_after_timers(
        self, scope: Scope, operation: Operation[T], about: str | None = None
    ) -> T:
        """Read, after storing the expiries and deadlines that are due. See `DueTimers.read`."""
        return await self._timers.read(scope, operation, about)

    async def with_attachments(self, messages: Sequence[Message]) -> list[Message]:
        """A folded journal's messages, with the data of their attachments, if they have any."""
        if not any(map(attachments_of, messages)):
            return list(messages)
        return await self.read(lambda tx: attachments.load(tx, messages))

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
        self.forget_past_turns()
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
