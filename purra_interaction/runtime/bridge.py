"""Crossing between threads and an event loop, whether asyncio's or trio's."""

import inspect
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import anyio.abc
import anyio.lowlevel

T = TypeVar("T")


class Signal:
    """Wakes one task. It stays set until that task has waited for it."""

    def __init__(self) -> None:
        # anyio's own way in from a thread blocks that thread until the loop has answered.
        loop: Any = anyio.lowlevel.current_token().native_token
        self._soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    def set_from_thread(self, *_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody waits
            self._soon(self.set)

    async def wait(self) -> None:
        await self._event.wait()
        self._event = anyio.Event()


async def finished(future: Future[T]) -> T:
    """Wait for a thread's result. Cancelling the wait does not stop the thread's work."""
    signal = Signal()
    future.add_done_callback(signal.set_from_thread)
    await signal.wait()
    return future.result()


def is_async(function: Callable[..., object]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A sync one gets a thread, which runs on if we are cancelled."""
    if is_async(function):
        return await function(*args, **kwargs)
    # Its own limiter, so that it never queues behind other calls while its timeout runs.
    # The list is for trio, which refuses a thread that returns a coroutine.
    [result] = await anyio.to_thread.run_sync(
        lambda: [function(*args, **kwargs)],
        abandon_on_cancel=True,
        limiter=anyio.CapacityLimiter(1),
    )
    return await result if inspect.isawaitable(result) else result


@asynccontextmanager
async def background() -> AsyncIterator[anyio.abc.TaskGroup]:
    """Tasks that are cancelled when the block ends. A lone error is raised bare."""
    lone: BaseException
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
        return
    except BaseExceptionGroup as group:
        # Trio groups an error with any cancellation that it met, and will deliver that again.
        cancelled = anyio.get_cancelled_exc_class()
        errors = [error for error in group.exceptions if not isinstance(error, cancelled)]
        if len(errors) != 1:
            raise
        lone = errors[0]
    raise lone
