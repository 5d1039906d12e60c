"""How `.sync` is made: a blocking method runs its async twin on the shared loop, and waits."""

import asyncio
import queue
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio

from purra_interaction.concurrency.shared_loop import SharedLoop

P = ParamSpec("P")
T = TypeVar("T")

# Python runs a signal handler only when the main thread wakes, and some signals do not wake it.
# So the main thread never sleeps for longer than this.
LONGEST_SLEEP = 0.2  # seconds

_ENDED: Any = object()
_callers: ContextVar[tuple[int, ...]] = ContextVar("purra_blocking_callers", default=())


class Blocking:
    def __init__(self, target: Any) -> None:
        self._target = target


def blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Blocking, P], T]:
    @wraps(method)
    def call(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method, self._target, *args, **kwargs)

    return call


def run_blocking(function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Whatever interrupts the wait, such as Ctrl-C, cancels the work and lets it clean up."""

    async def work(task: _Task) -> None:
        with task.cancellable():
            task.send(await function(*args, **kwargs))

    with _running(work) as task:
        result: T = task.receive()
    return result


def blocking_stream(
    method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[AsyncIterator[T]]],
) -> Callable[Concatenate[Blocking, P], AbstractContextManager[Iterator[T]]]:
    @wraps(method)
    @contextmanager
    def stream(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[Iterator[T]]:
        wanted = asyncio.Semaphore(0)

        async def work(task: _Task) -> None:
            async with method(self._target, *args, **kwargs) as items:
                task.send("opened")
                with task.cancellable():
                    await wanted.acquire()
                    async for item in items:
                        task.send(item)
                        await wanted.acquire()

        def take() -> Any:
            task.loop.call_soon(wanted.release)
            return task.receive()

        with _running(work) as task:
            task.receive()
            yield iter(take, _ENDED)

    return stream


def occupied_threads() -> tuple[int, ...]:
    """This thread, and those whose blocking calls led here. None of them can wait for this task."""
    return (*_callers.get(), threading.get_ident())


class _Task:
    """Work on the shared loop, which sends values to the thread that started it."""

    def __init__(self) -> None:
        self.loop = SharedLoop.for_caller()
        self._values: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.send = self._values.put
        self._callers = occupied_threads()
        self._scope: anyio.CancelScope | None = None
        self._started = self._cancelled = self._ended = False
        self._errors: list[BaseException] = []

    # On the loop

    async def run(self, work: Callable[["_Task"], Awaitable[None]]) -> None:
        _callers.set(self._callers)
        try:
            if not self._cancelled:
                self._started = True
                await work(self)
        except BaseException as error:
            self._errors.append(error)
        self._end()

    def cancellable(self) -> anyio.CancelScope:
        self._scope = anyio.CancelScope()
        if self._cancelled:
            self._scope.cancel()
        return self._scope

    def _cancel(self) -> None:
        self._cancelled = True
        if self._scope:
            self._scope.cancel()
        elif not self._started:
            self._end()

    def _end(self) -> None:
        self._ended, self._scope = True, None
        self.send(_ENDED)

    # On the caller's thread

    def receive(self) -> Any:
        """The next value. After the last, it raises the work's error or returns `_ENDED`."""
        value = _ENDED
        while not (self._ended and self._values.empty()):
            with suppress(queue.Empty):
                value = self._values.get(timeout=LONGEST_SLEEP)
                break
        if value is _ENDED and self._errors:
            raise self._errors.pop()  # kept here, it would form a cycle with its traceback
        return value

    def close(self) -> None:
        """Cancel what is left of the work, and wait for its end."""
        # The garbage collector may close an abandoned stream where the loop cannot answer.
        if self.loop.is_inherited or sys.is_finalizing():
            return
        if not self._ended:
            self.loop.call_soon(self._cancel)
        if self.loop is not SharedLoop.of_this_thread():
            while self.receive() is not _ENDED:
                pass


@contextmanager
def _running(work: Callable[[_Task], Awaitable[None]]) -> Iterator[_Task]:
    if sys.is_finalizing():
        raise RuntimeError("Python is shutting down. Make this call earlier, as with `atexit`.")
    task = _Task()
    try:
        task.loop.start(task.run(work))
        yield task
    finally:
        task.close()
