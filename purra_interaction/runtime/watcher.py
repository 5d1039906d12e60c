"""One thread that renews leases and wakes whoever waits on the database or the clock.

A task that wants to be woken registers a `Watch`. On each tick the thread renews the leases that
are due, wakes the watches whose time has come, and reads the journal position and owner of every
watched tree in one query, to notice what other processes did. A commit in this process wakes its
watches at once, through `committed`.

It is a thread so that leases are renewed even while a tool blocks the event loop. It runs only
while something is watched, so a waiting run costs nothing.
"""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from purra_interaction.base.log import log
from purra_interaction.concurrency.wakeups import Signal
from purra_interaction.errors import StorageError
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import leases

TICK = 0.1  # seconds
# Nothing is written when a request expires, a lease runs out or its owner dies. So whoever waits
# for one of those also polls, this often.
LOOK_EVERY = 5  # ticks
_LINGER = 2.0  # seconds for which the thread stays after its last watch, in case another comes

Marks = dict[str, tuple[int, str | None]]


@dataclass(eq=False, slots=True)
class Watch:
    """Reasons to wake one task. With no `root_id`, it is woken when any run may be ready."""

    root_id: str | None = None
    seq: int = 0  # the journal is known up to here
    owner: str | None = None  # who should hold the lease
    is_stored: bool = True  # False until a new tree is stored, or it would look deleted
    changed: bool = False  # set when the stored tree differs from `seq` or `owner`
    alarm: int | None = None  # wake at this time, by the database's clock
    ticks: int = 0  # wake after this many ticks, if not 0
    renew: Operation[bool] | None = None  # the write that renews the lease, and says if it did
    renewing: Future[bool] | None = None  # that write, until its outcome has been seen
    renew_every: int = 0  # microseconds between renewals
    renew_at: int = 0  # when the next renewal is due
    signal: Signal = field(default_factory=Signal)

    def keep_alive(self, renew: Operation[bool], lease: int, now: int) -> None:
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
        self._wake_thread = threading.Event()
        self._running = False
        self._ticks_per_pass = 1
        self._fault = ""  # the last error logged, so that one which lasts is logged once
        self._looking: Future[Marks] | None = None

    @contextmanager
    def watching(self, watch: Watch) -> Iterator[Watch]:
        key = watch.root_id
        with self._mutex:
            if not self._running:  # first, so that nothing has changed if no thread can start
                threading.Thread(target=self._run, name="purra-watcher", daemon=True).start()
                self._running = True
            elif self._ticks_per_pass > 1:
                self._wake_thread.set()
            self._watches[key] = (*self._watches.get(key, ()), watch)
            self.listening = True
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
                    _report_change(watch)
        if tx.woke:
            self._wake_workers()

    def changed(self) -> None:
        self._wake_workers()
        self._wake_thread.set()

    def _wake_workers(self) -> None:
        for watch in self._watches.get(None, ()):
            if not watch.renew:
                watch.signal.set_from_thread()

    def _run(self) -> None:
        needed_at, ticked_at = time.monotonic(), -math.inf
        while True:
            self._wake_thread.wait(
                max(0, ticked_at + self._ticks_per_pass * TICK - time.monotonic())
            )
            self._wake_thread.clear()
            now = time.monotonic()
            with self._mutex:
                watches = [watch for some in self._watches.values() for watch in some]
                needed_at = now if watches else needed_at
                if now - needed_at > _LINGER:
                    self._running = False
                    return
                only_idle_workers = watches and not any(w.root_id or w.renew for w in watches)
                self._ticks_per_pass = LOOK_EVERY if only_idle_workers else 1
            if now >= ticked_at + self._ticks_per_pass * TICK:
                ticked_at = now
                with self._surviving():
                    self._tick(watches)
            with self._surviving():
                self._look(watches)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Log an error and go on, since every lease depends on this thread."""
        try:
            yield
        except Exception as error:
            if self._fault != repr(error) and not self._database.closed:
                log.warning("The thread that renews leases will keep trying: %r", error)
            self._fault = repr(error)

    def _tick(self, watches: list[Watch]) -> None:
        now = self._database.now()
        for watch in watches:
            if watch.renew:
                with self._surviving():
                    self._renew(watch, watch.renew, now)
            if 0 < watch.ticks <= self._ticks_per_pass or (
                watch.alarm is not None and now >= watch.alarm
            ):
                watch.ticks = 0
                watch.signal.set_from_thread()
            elif watch.ticks:
                watch.ticks -= self._ticks_per_pass

    def _renew(self, watch: Watch, renew: Operation[bool], now: int) -> None:
        """Keep at most one renewal of a lease under way, and repeat one that failed at once."""
        if last := watch.renewing:
            if not last.done():
                return
            watch.renewing = None
            if last.exception() or not last.result():
                watch.renew_at = now
        if now >= watch.renew_at:
            watch.renewing = self._database.write(renew)
            watch.renew_at = now + watch.renew_every

    def _look(self, watches: list[Watch]) -> None:
        """Compare the watched trees with the database, without waiting for the answer."""
        # Listening for other processes takes a connection, which executors alone can do without.
        if any(not watch.renew for watch in watches):
            self._database.listen()
        # Note the expected owners first: the read may miss a claim that commits after it began.
        expected = {watch: watch.owner for watch in watches if watch.root_id and watch.is_stored}
        if expected and (self._looking is None or self._looking.done()):
            root_ids = list({str(watch.root_id) for watch in expected})
            try:
                self._looking = self._database.read(lambda tx: leases.marks(tx, root_ids))
            except StorageError:  # the store is closed: wake the tasks, so that they find out
                for watch in expected:
                    _report_change(watch)
            else:
                self._looking.add_done_callback(partial(_compare, expected))


def _compare(expected: dict[Watch, str | None], looked: Future[Marks]) -> None:
    if looked.exception() is None:
        for watch, holder in expected.items():
            seq, owner = looked.result().get(str(watch.root_id), (None, None))
            if seq is None or seq > watch.seq or holder not in (None, owner):
                _report_change(watch)


def _report_change(watch: Watch) -> None:
    watch.changed = True
    watch.signal.set_from_thread()
