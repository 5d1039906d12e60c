"""Crossing between threads and an event loop, whether asyncio's or trio's."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import anyio.abc
import anyio.lowlevel

T = TypeVar("T")

_this_thread = threading.local()


class _LoopWaker:
    """Schedules calls on an event loop from other threads. Calls that come together wake it once.

    `anyio.from_thread` would block the calling thread until the loop has answered.
    """

    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.is_asyncio = isinstance(loop, asyncio.AbstractEventLoop)
        self._soon = loop.call_soon_threadsafe if self.is_asyncio else loop.run_sync_soon
        self._calls: deque[Callable[[], None]] = deque()
        self._scheduled = False

    @staticmethod
    def here() -> "_LoopWaker":
        try:
            task = asyncio.current_task()
        except RuntimeError:
            task = None
        loop = task.get_loop() if task else anyio.lowlevel.current_token().native_token
        waker: _LoopWaker | None = getattr(_this_thread, "waker", None)
        if waker is None or waker.loop is not loop:
            waker = _this_thread.waker = _LoopWaker(loop)
        return waker

    def send(self, call: Callable[[], None]) -> None:
        self._calls.append(call)
        if not self._scheduled:
            self._scheduled = True
            with suppress(RuntimeError):  # the loop has closed, so nobody waits
                self._soon(self._run_calls)

    def _run_calls(self) -> None:
        self._scheduled = False
        while self._calls:
            self._calls.popleft()()


class Signal:
    """Wakes one task. It stays set until that task has waited for it."""

    def __init__(self) -> None:
        self._waker = _LoopWaker.here()
        self._is_set = False
        # On asyncio a bare future, which costs a fraction of an event.
        self._sleep: asyncio.Future[None] | anyio.Event | None = None

    def set(self) -> None:
        self._is_set, sleep = True, self._sleep
        if isinstance(sleep, asyncio.Future):
            if not sleep.done():
                sleep.set_result(None)
        elif sleep:
            sleep.set()

    def set_from_thread(self, *_: object) -> None:
        self._waker.send(self.set)

    async def wait(self) -> None:
        if not self._waker.is_asyncio:
            self._sleep = event = anyio.Event()
            if self._is_set:
                event.set()
            await event.wait()
        elif not self._is_set:
            self._sleep = future = self._waker.loop.create_future()
            await future
        self._is_set = False


async def finished(future: Future[T]) -> T:
    """Wait for a thread's result. Cancelling the wait does not stop the thread's work."""
    done = Signal()
    future.add_done_callback(done.set_from_thread)
    await done.wait()
    return future.result()
