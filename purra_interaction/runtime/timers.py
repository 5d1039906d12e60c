"""Storing the expiries and deadlines that are due, on behalf of reads, so that they need no worker.

A read that finds some due has them stored, and then reads again. Reads that come together share
those writes. A read waits only while the writes make progress: if another writer holds the database
up, it goes ahead with what is stored, and the writes land later.
"""

import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

import anyio

from purra_interaction.base.log import log
from purra_interaction.concurrency.wakeups import finished
from purra_interaction.errors import UnreadableData
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import timers
from purra_interaction.storage.operations.timers import Due
from purra_interaction.storage.records.rows import Scope

T = TypeVar("T")

STALLED_AFTER = 0.5  # seconds in which none of the writes has finished


class DueTimers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unreadable: set[Due] = set()  # these would fail again, and must not hide the others
        self._writing: dict[Due, Future[bool]] = {}
        self._progress_at = 0.0
        self._mutex = threading.RLock()
        self._storing_a_page = threading.Lock()

    async def read(self, scope: Scope, operation: Operation[T], about: str | None) -> T:
        """`about` is the id of the one run or request that the operation reads, if there is one.

        Such a read needs only its own tree's timers, so its cost does not grow with a backlog. One
        such read at a time also stores a page of the rest, so that any use of a store clears them.
        """
        if about is None or not self._storing_a_page.acquire(blocking=False):
            return await self._read(scope, operation, about, about)
        try:
            return await self._read(scope, operation, None, about)
        finally:
            self._storing_a_page.release()

    async def _read(
        self, scope: Scope, operation: Operation[T], only: str | None, after_that: str | None
    ) -> T:
        due: list[Due] = []
        stored: set[Due] = set()

        def attempt(tx: Tx) -> list[T]:
            find_due = partial(timers.due, tx, scope, self._unreadable, only)
            tx.read_ahead(find_due, lambda: operation(tx))
            due[:] = find_due()
            return [] if due else [operation(tx)]

        while not (found := await finished(self._database.read(attempt))):
            # A frequent reminder may be due again each time that it has been stored.
            if stored.issuperset(due) or not await self._store(due):
                return await finished(self._database.read(operation))
            stored.update(due)
            only = after_that
        return found[0]

    async def _store(self, due: list[Due]) -> bool:
        """False if the writes have stalled, or the database refuses them."""
        for write in [self._write(item) for item in due]:
            while not write.done():
                patience = self._progress_at + STALLED_AFTER - time.monotonic()
                if patience <= 0:
                    return False
                with anyio.move_on_after(patience):
                    await finished(write)
            if not write.result():
                return False
        return True

    def _write(self, item: Due) -> Future[bool]:
        """Resolves to whether the item is out of the way."""
        with self._mutex:
            if not self._writing:
                self._progress_at = time.monotonic()
            if (shared := self._writing.get(item)) is None:
                write = self._database.write(partial(timers.apply_timers, item=item))
                shared = self._writing[item] = Future()
                write.add_done_callback(partial(self._written, item))
            return shared

    def _written(self, item: Due, write: Future[None]) -> None:
        with self._mutex:
            self._progress_at = time.monotonic()
            shared = self._writing.pop(item)
        if error := write.exception():
            log.warning("Could not store an expiry: %s", error)
        if is_unreadable := isinstance(error, UnreadableData):
            self._unreadable.add(item)
        shared.set_result(error is None or is_unreadable)
