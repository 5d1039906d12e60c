"""How `.sync` is made: a blocking method runs its async twin on an event loop, and waits.

A method that runs tools or models is `shared`: it uses the loop that such calls have in common. Any
other has a loop to itself, so that no tool can hold it up.
"""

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
import anyio.lowlevel

from purra_interaction.concurrency.interruptions import raised_by_signal_handler
from purra_interaction.concurrency.shared_loop import LONGEST_SLEEP, SharedLoop

P = ParamSpec("P")
T = TypeVar("T")

_ENDED: Any = object()
_callers: ContextVar[tuple[int, ...]] = ContextVar("purra_blocking_callers", default=())


class Blocking:
    def __init__(self, target: Any) -> None:
        self._target = target


def blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]], *, shared: bool = False
) -> Callable[Concatenate[Blocking, P], T]:
    @wraps(method)
    def call(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _call(lambda: method(self._target, *args, **kwargs), shared)

    return call


def run_blocking(function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return _call(lambda: function(*args, **kwargs), shared=False)


def _call(function: Callable[[], Awaitable[T]], shared: bool) -> T:
    """Whatever interrupts the wait, such as Ctrl-C, cancels the work and lets it clean up."""

    async def work(task: _Task) -> None:
        with task.cancellable():
            task.send(await function())

    with _running(work, shared, in_background=_in_event_loop()) as task:
        result: T = task.receive()
    return result


def blocking_stream(
    method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[AsyncIterator[T]]],
    *,
    shared: bool = False,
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

        # In the background, because the run goes on while the caller handles an item.
        with _running(work, shared, in_background=True) as task:
            task.receive()
            yield iter(take, _ENDED)

    return stream


def occupied_threads() -> tuple[int, ...]:
    """This thread, and those whose blocking calls led here. None of them can wait for this task."""
    return (*_callers.get(), _this_thread())


def is_among(threads: tuple[int, ...]) -> bool:
    """Whether this thread is one of those that `occupied_threads` returned."""
    return threading.get_ident() in threads or _this_thread() in threads


def _this_thread() -> int:
    """A shared loop moves between threads, so its id stands for whichever is running it."""
    loop = SharedLoop.of_this_thread()
    return id(loop) if loop else threading.get_ident()


def _in_event_loop() -> bool:
    try:
        anyio.lowlevel.current_token()
    except RuntimeError:
        return SharedLoop.of_this_thread() is not None
    return True


def _under_gevent() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("threading"))


class _Task:
    """Work on a loop, which sends values to the thread that started it."""

    def __init__(self, shared: bool) -> None:
        # Greenlets share asyncio's note of the running loop, so they cannot each run their own.
        self._shared = shared or _under_gevent()
        self.loop = SharedLoop.for_caller(self._shared)
        self._thread: threading.Thread | None = None
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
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
            if isinstance(error, SystemExit) and raised_by_signal_handler(error):
                raise  # to the main thread too, which may be running another thread's work
        finally:
            self.loop.call_soon(self._end)  # with the task's callbacks, which end anyio's threads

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
        self._wake.put(None)
        self.loop.pause()

    # On the caller's thread

    def run_loop(self) -> None:
        self.loop.run_until(lambda: self._ended, self._wake)
        if not self._shared:
            self.loop.close()

    def run_loop_in_background(self) -> None:
        thread = threading.Thread(target=self.run_loop, name="purra-sync", daemon=True)
        thread.start()
        self._thread = thread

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
        if self.loop is SharedLoop.of_this_thread() or self._thread is threading.current_thread():
            return
        if not self._thread:
            self.run_loop()
        # Until that thread has left the loop, it would run the caller's next call.
        while self._thread and self._thread.is_alive():
            self._thread.join(LONGEST_SLEEP)
        while self.receive() is not _ENDED:
            pass


@contextmanager
def _running(
    work: Callable[[_Task], Awaitable[None]], shared: bool, in_background: bool
) -> Iterator[_Task]:
    if sys.is_finalizing():
        raise RuntimeError("Python is shutting down. Make this call earlier, as with `atexit`.")
    task = _Task(shared)
    try:
        task.loop.start(task.run(work))
        if in_background:
            task.run_loop_in_background()
        else:
            task.run_loop()
        yield task
    finally:
        task.close()
