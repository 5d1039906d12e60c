"""An event loop that is run by the threads that wait for it, one at a time.

An async client belongs to the loop that first used it, so the blocking calls that run users' code
share one. Only code that runs on that loop cannot wait for it. Its blocking calls go to a second
loop, at the next depth, and so do those of the tools that they start.
"""

import asyncio
import os
import queue
import selectors
import signal
import threading
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any

from purra_interaction.concurrency.interruptions import raised_by_signal_handler

# Python runs a signal handler only when the main thread wakes, and some signals do not wake it.
# So the main thread never sleeps for longer than this.
LONGEST_SLEEP = 0.2  # seconds

_depth = ContextVar("purra_loop_depth", default=0)
_this_thread = threading.local()  # under gevent, this greenlet
_loops: dict[tuple[int, int], "SharedLoop"] = {}  # by process id and depth


class SharedLoop:
    """A forked child keeps its parent's, unused: closing one would unregister the parent's I/O."""

    def __init__(self, depth: int) -> None:
        self._depth, self._pid = depth, os.getpid()
        self._tasks: set[asyncio.Task[None]] = set()  # asyncio holds them only weakly
        self.kept_open: list[object] = []  # never collected, so their sockets do not warn at exit
        self._running = threading.Lock()
        self._waiting: set[queue.SimpleQueue[None]] = set()
        self._last_exit: BaseException | None = None
        self._other_loop: asyncio.AbstractEventLoop | None = None
        selector = selectors.DefaultSelector()
        self._select = selector.select
        selector.select = self._sleep  # type: ignore[method-assign]
        self._loop = asyncio.SelectorEventLoop(selector)
        self.pause, self.close = self._loop.stop, self._loop.close

    @staticmethod
    def of_this_thread() -> "SharedLoop | None":
        return getattr(_this_thread, "loop", None)

    @staticmethod
    def for_caller(shared: bool) -> "SharedLoop":
        """A loop that the caller can wait for. It takes no lock, as signal handlers call it."""
        own = SharedLoop.of_this_thread()
        depth = own._depth + 1 if own else _depth.get()
        if not shared:
            return SharedLoop(depth)
        key = os.getpid(), depth
        if key not in _loops:
            new = SharedLoop(depth)
            if _loops.setdefault(key, new) is not new:
                new.close()
        return _loops[key]

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()

    def call_soon(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed, so its work has ended
            self._loop.call_soon_threadsafe(callback)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it as a task, with a copy of the caller's context variables."""
        self._loop.call_soon_threadsafe(self._start, work, context=copy_context())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        _depth.set(self._depth)
        with suppress(ImportError):
            import sniffio

            sniffio.current_async_library_cvar.set("asyncio")  # the caller's may say "trio"
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # its caller has it, so asyncio need not log it

    def run_until(self, ended: Callable[[], bool], wake: queue.SimpleQueue[None]) -> None:
        """Run the loop here, or wait for `wake` while another thread does.

        Whatever makes `ended` true must call `pause` and put to `wake`.
        """
        try:
            self._waiting.add(wake)
            while not ended():
                with self._turn() as ours:
                    while ours and not ended():
                        self._run()
                if not ours:
                    with suppress(queue.Empty):
                        wake.get(timeout=LONGEST_SLEEP)
        finally:
            self._waiting.discard(wake)

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """Whether this thread may run the loop. Afterwards, one of those that wait takes over."""
        outer, ours = SharedLoop.of_this_thread(), False
        try:
            _this_thread.loop = self
            ours = not self.is_inherited and self._running.acquire(blocking=False)
            yield ours
        finally:
            if ours:
                self._running.release()
                for wake in self._waiting.copy():
                    wake.put(None)
            _this_thread.loop = outer

    def _run(self) -> None:
        with self._pausing_on_ctrl_c():
            self._other_loop = asyncio._get_running_loop()
            try:
                asyncio._set_running_loop(None)
                self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt) as error:
                # asyncio raises an exit out of the loop from each task that it ends, as well as to
                # whoever awaits the task. Only a signal's is meant for this thread, and only once.
                if error is not self._last_exit and _is_from_signal(error):
                    self._last_exit = error
                    raise
            finally:
                asyncio._set_running_loop(self._other_loop)

    @contextmanager
    def _pausing_on_ctrl_c(self) -> Iterator[None]:
        """Raise a first Ctrl-C after the loop has paused, not in whichever task is running."""
        default, pressed = signal.default_int_handler, False

        def pause(*_: object) -> None:
            nonlocal pressed
            pressed = True
            signal.signal(signal.SIGINT, default)
            self.call_soon(self.pause)

        is_main = threading.current_thread() is threading.main_thread()
        try:
            if is_main and signal.getsignal(signal.SIGINT) is default:
                with suppress(ValueError):  # an embedded Python may have no signals
                    signal.signal(signal.SIGINT, pause)
            yield
        finally:
            if signal.getsignal(signal.SIGINT) is pause:
                signal.signal(signal.SIGINT, default)
        if pressed:
            raise KeyboardInterrupt

    def _sleep(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """Wait for I/O. The rest is for gevent, where this thread is only a greenlet.

        asyncio notes the running loop for a whole OS thread. Other greenlets must not see ours,
        or `asyncio.run` and Django's ORM would refuse to work in them.
        """
        asyncio._set_running_loop(self._other_loop)
        try:
            ready = self._select(LONGEST_SLEEP if timeout is None else min(timeout, LONGEST_SLEEP))
            if self.is_inherited:  # a greenlet survives a fork, and would repeat the parent's work
                threading.Event().wait()
            return ready
        finally:
            self._other_loop = asyncio._get_running_loop()
            asyncio._set_running_loop(self._loop)


def _is_from_signal(error: BaseException) -> bool:
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    in_task = asyncio.Handle._run.__code__ in codes
    return not in_task or raised_by_signal_handler(error)
