"""Calling users' functions, and running tasks, on asyncio or trio."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import anyio.abc
import anyio.lowlevel

from purra_interaction.concurrency.shared_loop import SharedLoop


def is_async(function: Callable[..., object]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A sync one gets a thread, which runs on if we are cancelled."""
    if is_async(function):
        return await function(*args, **kwargs)
    returned: Future[None] = Future()

    def run() -> list[Any]:  # a list, as trio refuses a thread that returns a coroutine
        if not returned.set_running_or_notify_cancel():
            return []
        try:
            return [function(*args, **kwargs)]
        finally:
            returned.set_result(None)

    # Its own limiter, so that it never queues behind other calls while its timeout runs.
    limiter = anyio.CapacityLimiter(1)
    try:
        [result] = await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=limiter)
    finally:
        if not returned.cancel() and returned.running() and SharedLoop.of_this_thread():
            _delay_exit_until(returned)
    return await result if inspect.isawaitable(result) else result


def _delay_exit_until(returned: Future[None]) -> None:
    """Threads that a blocking call starts may be daemons, which Python's exit would end midway."""
    with suppress(RuntimeError):  # no thread can be started
        threading.Thread(target=returned.result, name="purra-exit-wait", daemon=False).start()


@asynccontextmanager
async def background() -> AsyncIterator[anyio.abc.TaskGroup]:
    """Tasks that are cancelled when the block ends."""
    async with task_group() as tasks:
        yield tasks
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def task_group() -> AsyncIterator[anyio.abc.TaskGroup]:
    """anyio's, except that a lone error is raised bare."""
    lone: BaseException
    of_block: BaseException | None = None
    try:
        async with anyio.create_task_group() as tasks:
            try:
                yield tasks
            except (SystemExit, KeyboardInterrupt) as error:
                of_block = error
                raise
        return
    except BaseExceptionGroup as group:
        # Trio groups an error with any cancellation that it met, and will deliver that again.
        cancelled = anyio.get_cancelled_exc_class()
        errors = [error for error in group.exceptions if not isinstance(error, cancelled)]
        if len(errors) != 1:
            raise
        lone = errors[0]
    exits = isinstance(lone, SystemExit | KeyboardInterrupt)
    exits_end_loop = cancelled is asyncio.CancelledError and not SharedLoop.of_this_thread()
    if exits and lone is not of_block and exits_end_loop:
        # asyncio has raised a task's exit out of the loop already, and is now shutting down. A
        # second one would abort that, and leave threads that keep the process alive.
        raise cancelled
    raise lone
