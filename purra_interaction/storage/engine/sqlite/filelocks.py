"""Locks between the processes that share a SQLite file. The OS frees them when a process dies."""

import fcntl
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from purra_interaction.base.ids import new_id

_QUEUE_WAIT = 0.25  # seconds


class FileLocks:
    """The lock files in the folder beside a database."""

    def __init__(self, database: Path) -> None:
        self._folder = Path(f"{database}-locks")
        self._files: dict[str, int] = {}
        self._reset()
        _ALL.add(self)
        weakref.finalize(self, _close, self._files).atexit = False  # a commit may be under way

    def _reset(self) -> None:
        _close(self._files)
        self._writing, self._naming = threading.Lock(), threading.Lock()
        self._process: str | None = None

    @contextmanager
    def writing(self, timeout: float) -> Iterator[None]:
        """Hold the write lock, or raise `TimeoutError`.

        SQLite has a lock of its own, but versions up to 3.51.2 can corrupt a WAL database when two
        connections write or checkpoint at the same instant (sqlite.org/wal.html, "The WAL-Reset
        Bug"). The process that is next in line holds the `queue` lock while it waits, so that a
        busy process cannot take the write lock again and again.
        """
        end = time.monotonic() + timeout
        if not self._writing.acquire(timeout=timeout):
            raise TimeoutError
        try:
            queue, write = self._open("queue"), self._open("write")
            # Wait only briefly for our turn, since the process that is next may be frozen.
            _lock(queue, min(end, time.monotonic() + _QUEUE_WAIT))
            try:
                if not _lock(write, end):
                    raise TimeoutError
            finally:
                fcntl.flock(queue, fcntl.LOCK_UN)
            try:
                yield
            finally:
                fcntl.flock(write, fcntl.LOCK_UN)
        finally:
            self._writing.release()

    def process(self) -> str:
        """A name for this process. Its file is locked for as long as the process lives."""
        with self._naming:
            if self._process is None:
                for old in self._folder.glob("proc_*"):
                    self.is_dead(old.name)  # deletes the file if its process has exited
                # Lock the file before giving it its real name, or others could think we had exited.
                name = new_id("proc")
                fcntl.flock(self._open(f"new_{name}"), fcntl.LOCK_EX)
                (self._folder / f"new_{name}").rename(self._folder / name)
                self._process = name
            return self._process

    def is_dead(self, process: str) -> bool:
        if process == self._process:
            return False
        path = self._folder / process
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return True
        except OSError:
            return False
        with suppress(OSError):
            path.unlink()
        return True

    def close(self) -> None:
        if self._process:
            with suppress(OSError):
                (self._folder / self._process).unlink()
        self._reset()

    def _open(self, name: str) -> int:
        if name not in self._files:
            self._folder.mkdir(exist_ok=True)
            self._files[name] = os.open(self._folder / name, os.O_RDONLY | os.O_CREAT, 0o666)
        return self._files[name]


def _lock(file: int, end: float) -> bool:
    # flock has no timeout, so poll it: quickly at first, as most commits take under a millisecond.
    pause = 0.0001
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() > end:
                return False
        time.sleep(pause)
        pause = min(pause * 1.3, 0.005)


def _close(files: dict[str, int]) -> None:
    with suppress(KeyError):  # two threads may close at once
        while True:
            os.close(files.popitem()[1])


_ALL: "weakref.WeakSet[FileLocks]" = weakref.WeakSet()


def _after_fork() -> None:
    # A child that kept these files open would keep its dead parent's locks alive.
    for locks in _ALL:
        locks._reset()


os.register_at_fork(after_in_child=_after_fork)
