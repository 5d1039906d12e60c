"""A tree's events after a cursor. They come from the journal: no gap, and no repeat."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from purra_interaction.concurrency.tasks import background
from purra_interaction.domain.journal.entries import Entry
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.to_events import fold_event
from purra_interaction.domain.types.events import Event
from purra_interaction.domain.types.states import EXECUTABLE
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.watcher import LOOK_EVERY, Watch
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import journal, rows
from purra_interaction.storage.records.rows import Scope


class Feed:
    def __init__(self, backend: Backend, scope: Scope, run_id: str, after: int) -> None:
        self._backend, self._scope, self._run_id, self._after = backend, scope, run_id, after
        self._tree: Tree | None = None
        self._unread: deque[Event] = deque()
        self._over = False  # no more will be read
        self._executed = False
        self._error: Exception | None = None  # of the execution, until the reader has had it

    @property
    def tree(self) -> Tree:
        """The state that the events read so far add up to."""
        assert self._tree
        return self._tree

    async def read(self) -> list[Event]:
        """The events stored since the last read."""
        seq = self._tree.seq if self._tree else 0

        def tail(tx: Tx) -> tuple[rows.Root, list[tuple[Entry, int]]]:
            root = rows.root(tx, self._scope, self._run_id)
            return root, journal.read(tx, root, seq)

        root, entries = await self._backend.read_after_timers(self._scope, tail, self._run_id)
        if self._after > root.seq:
            raise InvalidArgument(
                f"`after` is {self._after}, but run {root.id} has only {root.seq} events. "
                "Pass the `seq` of one of its events, or 0."
            )
        tree = self._tree = self._tree or Tree(root.id)
        self._over |= root.status not in EXECUTABLE
        with rows.reading_stored(f"journal of run {root.id}"):
            events = [fold_event(tree, entry, at) for entry, at in entries]
        return [event for event in events if event.seq > self._after]

    @asynccontextmanager
    async def following(self) -> AsyncIterator[AsyncIterator[Event]]:
        """Iterate until the tree is neither ready nor running."""
        self._unread.extend(await self.read())
        assert self._tree
        with self._backend.watcher.watching(Watch(self._tree.id, self._tree.seq)) as self._watch:
            try:
                yield self
            finally:
                self._over = True

    @asynccontextmanager
    async def executing(
        self, execute: Callable[[], Awaitable[object]]
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """Iterate while `execute` runs.

        The feed ends when `execute` does: by the next read the tree may be ready again, with nobody
        to execute it. An error of `execute` is raised by the iterator, and cancels no other code.
        """

        async def run() -> None:
            try:
                await execute()
            except Exception as error:
                self._error = error
            self._executed = True
            self._watch.signal.set()

        async with self.following(), background() as tasks:
            if not self._over:
                tasks.start_soon(run)
            yield self
        self._raise_error()

    def __aiter__(self) -> "Feed":
        return self

    async def __anext__(self) -> Event:
        while not self._unread:
            if self._over:
                self._raise_error()
                raise StopAsyncIteration
            if not self._executed:
                assert self._tree
                self._watch.seq, self._watch.ticks = self._tree.seq, LOOK_EVERY
                await self._watch.signal.wait()
            is_last = self._executed
            self._unread.extend(await self.read())
            self._over |= is_last
        return self._unread.popleft()

    def _raise_error(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error
