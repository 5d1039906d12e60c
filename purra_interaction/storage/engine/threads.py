"""Threads that serve a queue of operations, each with one connection at a time."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from purra_interaction.errors import StorageError
from purra_interaction.storage.engine.query import Tx

T = TypeVar("T")


class Job(NamedTuple):
    operation: Callable[[Tx], Any]
    future: Future[Any]


class JobRunner(Protocol):
    """Runs one thread's jobs, on a connection that no other thread is using."""

    def serve(self, jobs: list[Job]) -> None:
        """Run the jobs and resolve their futures. The list is empty after an idle timeout."""

    def idle_timeout(self) -> float | None:
        """Seconds to wait for a job before `serve` is called with none. None waits for ever."""

    def close(self) -> None: ...


class ConnectionThreads:
    """Up to `threads` threads, started as needed. Each takes its share of the queue, up to `batch`.

    `run_in_this_thread` uses `connect_in_caller`, if it is given, in place of `connect`.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], JobRunner],
        threads: int,
        batch: int,
        connect_in_caller: Callable[[], JobRunner] | None = None,
    ) -> None:
        self._connect_in_caller = connect_in_caller or connect
        self._name, self._connect, self._max_threads, self._batch = name, connect, threads, batch
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: set[Future[Any]] = set()
        self._mutex = threading.Lock()
        self.closed = False
        with _registry:
            _ALL_THREADS.add(self)

    def submit(self, operation: Callable[[Tx], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._mutex:
            self._refuse_closed()
            if len(self._threads) < min(self._max_threads, len(self._unfinished) + 1):
                self._try_to_start()
            if not self._threads:
                raise StorageError(
                    "Cannot start a thread for the database. Raise this process's limit on "
                    "threads or memory, and try again."
                )
            if len(self._threads) < self._max_threads:
                # Drop a future once it finishes: its error's traceback would keep the store alive.
                self._unfinished.add(future)
                future.add_done_callback(self._unfinished.discard)
            self._queue.put(Job(operation, future))
        return future

    def run_in_this_thread(self, operation: Callable[[Tx], T]) -> T:
        """Run the operation in this thread, on a connection of its own."""
        self._refuse_closed()
        future: Future[T] = Future()
        with closing(self._connect_in_caller()) as runner:
            runner.serve([Job(operation, future)])
        return future.result()

    def ensure_started(self) -> None:
        """Try to start a thread if none is running, even though there is no job."""
        with self._mutex:
            if not self._threads and not self.closed:
                self._try_to_start()

    def close_nowait(self) -> None:
        """Tell the threads to end. It takes no lock, so a finalizer may call it at any point."""
        self.closed = True
        for _ in self._threads:
            self._queue.put(None)

    def close(self) -> None:
        with self._mutex:
            self.closed = True
            self._finish_and_join()

    def _refuse_closed(self) -> None:
        if self.closed:
            raise StorageError("The store is closed. Open a new one.")

    def _try_to_start(self) -> None:
        thread = threading.Thread(target=self._work, name=self._name, daemon=True)
        with suppress(RuntimeError):  # the system grants no more threads; the next job tries again
            thread.start()
            self._threads.append(thread)

    def _finish_and_join(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        while self._threads:
            self._threads.pop().join()

    def _work(self) -> None:
        runner = self._connect()
        try:
            while self._serve_next(runner):
                pass
        finally:
            runner.close()

    def _serve_next(self, runner: JobRunner) -> bool:
        taken: list[Job | None] = []
        with suppress(Empty):
            taken.append(self._queue.get(timeout=runner.idle_timeout()))
            share = min(self._batch, 1 + self._queue.qsize() // self._max_threads)
            while taken[-1] and len(taken) < share:
                taken.append(self._queue.get_nowait())
        jobs = [job for job in taken if job]
        try:
            runner.serve(jobs)
        except Exception as error:
            for job in jobs:
                if not job.future.done():
                    job.future.set_exception(error)
        return None not in taken


# A connection must not be open during a fork. SQLite tracks its file locks in memory, which a child
# inherits without the locks themselves, so even a new connection there would be unprotected. The
# threads therefore finish their jobs and close before a fork. Both processes restart them on use.
_ALL_THREADS: "weakref.WeakSet[ConnectionThreads]" = weakref.WeakSet()
_registry = threading.Lock()
_forking = threading.local()


def _before_fork() -> None:
    held = _forking.held = ExitStack()
    held.enter_context(_registry)  # or another thread could open a new store meanwhile
    for threads in list(_ALL_THREADS):
        held.enter_context(threads._mutex)
        threads._finish_and_join()


def _after_fork() -> None:
    _forking.held.close()


@atexit.register
def _close_all() -> None:
    with _registry:
        pools = list(_ALL_THREADS)
    for threads in pools:
        threads.close()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
