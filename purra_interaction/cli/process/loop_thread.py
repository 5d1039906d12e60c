"""An event loop on its own thread, so the main thread gets signals even if a tool blocks it."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")


class LoopThread(threading.Thread, Generic[T]):
    def __init__(self, name: str, work: Callable[[], Awaitable[T]]) -> None:
        super().__init__(name=name, daemon=True)
        self._work = work
        self.outcome: Future[T] = Future()

    def run(self) -> None:
        try:
            self.outcome.set_result(anyio.run(self._work))
        except BaseException as error:
            self.outcome.set_exception(error)
