"""One thread that renews leases and wakes whoever waits on the database or the clock.

Being a thread, it goes on while a tool blocks the event loop. It runs only while something is
watched, so a waiting run costs nothing.
"""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from purra_interaction.concurrency.wakeups import Signal
from purra_interaction.errors import StorageError
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import leases

TICK = 0.1  # seconds
# An expiry that comes, a lease that lapses or an owner that dies writes nothing. So whoever waits
# for one also polls.
LOOK_EVERY = 5  # ticks
_LINGER = 2.0  # seconds for which the thread outlives its last watch, to be there for the next

Marks = dict[str, tuple[int, str | None]]


@dataclass(eq=False, slots=True)
class Watch:
    """Reasons to wake one task. With no `root_id`, it is woken when any run may be ready."""

    root_id: str | None = None
    seq: int = 0  # the journal is known up to here
    owner: str | None = None  # who should hold the lease
    changed: bool = False  # set when the tree is found to differ from those two
    alarm: int | None = None  # by the database's clock
    ticks: int = 0  # wake after this many ticks, if not 0
    renew: Operation[None] | None = None  # a heartbeat,
    renew_every: int = 0  # how often it is due,
    renew_at: int = 0  # and when next
    signal: Signal = field(default_factory=Signal)

    def keep_alive(self, renew: Operation[None], lease: int, now: int) -> None:
        self.renew_every, self.renew_at, self.renew = lease // 3, now + lease // 3, renew


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.reset()

    def reset(self) -> None:
        """Forget everything, as the child of a fork must."""
        self.listening = False
        self._watches: dict[str | None, tuple[Watch, ...]] = {}
        self._mutex = threading.Lock()
        self._stirred = threading.Event()
        self._running = False
        self._stride = 1  # ticks that pass at a time
        self._looking: Future[Marks] | None = None

    @contextmanager
    def watching(self, watch: Watch) -> Iterator[Watch]:
        key = watch.root_id
        with self._mutex:
            self._watches[key] = (*self._watches.get(key, ()), watch)
            self.listening = True
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="purra-watcher", daemon=True).start()
            elif self._stride > 1:
                self._stirred.set()
        try:
            yield watch
        finally:
            with self._mutex:
                if others := tuple(w for w in self._watches.pop(key, ()) if w is not watch):
                    self._watches[key] = others
                self.listening = bool(self._watches)

    def committed(self, tx: Tx) -> None:
        for root_id, seq in tx.touched.items():
            for watch in self._watches.get(root_id, ()):
                if seq > watch.seq:
                    _tell(watch)
        if tx.woke:
            self._wake_workers()

    def changed(self) -> None:
        self._wake_workers()
        self._stirred.set()

    def _wake_workers(self) -> None:
        for watch in self._watches.get(None, ()):
            if not watch.renew:
                watch.signal.set_from_thread()

    def _run(self) -> None:
        needed_at, ticked_at = time.monotonic(), -math.inf
        while True:
            self._stirred.wait(max(0, ticked_at + self._stride * TICK - time.monotonic()))
            self._stirred.clear()
            now = time.monotonic()
            with self._mutex:
                watches = [watch for some in self._watches.values() for watch in some]
                needed_at = now if watches else needed_at
                if now - needed_at > _LINGER:
                    self._running = False
                    return
                only_idle_workers = watches and not any(w.root_id or w.renew for w in watches)
                self._stride = LOOK_EVERY if only_idle_workers else 1
            if now >= ticked_at + self._stride * TICK:
                ticked_at = now
                self._tick(watches)
            self._look(watches)

    def _tick(self, watches: list[Watch]) -> None:
        now = self._database.now()
        for watch in watches:
            if watch.renew and now >= watch.renew_at:
                watch.renew_at = now + watch.renew_every
                # A heartbeat that fails is made up for by the next, or ends in a lost lease.
                with suppress(StorageError):
                    self._database.write(watch.renew)
            if 0 < watch.ticks <= self._stride or (watch.alarm is not None and now >= watch.alarm):
                watch.ticks = 0
                watch.signal.set_from_thread()
            elif watch.ticks:
                watch.ticks -= self._stride

    def _look(self, watches: list[Watch]) -> None:
        """Compare the watched trees with the database, without waiting for the answer."""
        if watches:
            self._database.listen()
        # Owners are noted before the read, which may not show a claim that is made after this.
        expected = {watch: watch.owner for watch in watches if watch.root_id}
        if expected and (self._looking is None or self._looking.done()):
            root_ids = list({str(watch.root_id) for watch in expected})
            try:
                self._looking = self._database.read(lambda tx: leases.marks(tx, root_ids))
            except StorageError:  # the store is closed, as they will find when they read
                for watch in expected:
                    _tell(watch)
            else:
                self._looking.add_done_callback(partial(_compare, expected))


def _compare(expected: dict[Watch, str | None], looked: Future[Marks]) -> None:
    if looked.exception() is None:
        for watch, holder in expected.items():
            seq, owner = looked.result().get(str(watch.root_id), (None, None))
            if seq is None or seq > watch.seq or holder not in (None, owner):
                _tell(watch)


def _tell(watch: Watch) -> None:
    watch.changed = True
    watch.signal.set_from_thread()
