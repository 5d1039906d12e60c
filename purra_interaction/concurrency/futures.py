"""What a thread will have done. Every commit makes one, so it is kept light.

`concurrent.futures.Future` builds a lock and a condition each time, and takes them at every call.
This needs neither: it is resolved once, cannot be cancelled, and a deque hands each callback to
exactly one thread.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Future(Generic[T]):
    __slots__ = ("_callbacks", "_outcome")

    def __init__(self) -> None:
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._callbacks: deque[Callable[[Future[T]], object]] = deque()

    def set_result(self, value: T) -> None:
        self._outcome = value, None
        self._call_back()

    def set_exception(self, error: BaseException) -> None:
        self._outcome = None, error
        self._call_back()

    def add_done_callback(self, callback: "Callable[[Future[T]], object]", /) -> None:
        """The callback may run on either thread, and must not raise."""
        self._callbacks.append(callback)
        if self._outcome:
            self._call_back()

    def done(self) -> bool:
        return self._outcome is not None

    def result(self, timeout: float | None = None) -> T:
        """Block until it is done."""
        value, error = self._outcome or self._wait(timeout)
        if error is None:
            return value  # type: ignore[no-any-return]
        try:
            raise error
        finally:
            del self, error  # or the traceback would hold them in a cycle

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return (self._outcome or self._wait(timeout))[1]

    def _wait(self, timeout: float | None) -> tuple[Any, BaseException | None]:
        done = threading.Event()
        self.add_done_callback(lambda _: done.set())
        done.wait(timeout)
        if self._outcome is None:
            raise TimeoutError
        return self._outcome

    def _call_back(self) -> None:
        while self._callbacks:
            try:
                callback = self._callbacks.popleft()
            except IndexError:  # the other thread took it
                return
            callback(self)
