"""How `.sync` is made: each blocking method runs its async twin on a short-lived event loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel

P = ParamSpec("P")
T = TypeVar("T")

# Python runs a signal handler only when the main thread wakes, and some signals do not wake it.
# So the main thread never sleeps for longer than this.
LONGEST_SLEEP = 0.2  # seconds


class Blocking:
    def __init__(self, target: Any) -> None:
        self._target = target


def blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Blocking, P], T]:
    @wraps(method)
    def call(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> T:
        work = partial(method, self._target, *args, **kwargs)
        if not _in_event_loop():
            return anyio.run(_awake, work)  # on this thread, so that Ctrl-C cancels it
        with ThreadPoolExecutor(1) as elsewhere:  # as in a notebook
            return elsewhere.submit(anyio.run, work).result()

    return call


def blocking_stream(
    method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[AsyncIterator[T]]],
) -> Callable[Concatenate[Blocking, P], AbstractContextManager[Iterator[T]]]:
    @wraps(method)
    @contextmanager
    def stream(self: Blocking, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[Iterator[T]]:
        with anyio.from_thread.start_blocking_portal() as portal:
            opened = portal.wrap_async_context_manager(method(self._target, *args, **kwargs))
            items = opened.__enter__()

            async def take() -> Any:
                return await anext(items, None)

            try:
                yield iter(partial(portal.call, take), None)
            finally:
                # The block's error stays on this thread: a KeyboardInterrupt would kill the loop.
                opened.__exit__(None, None, None)

    return stream


async def _awake(work: Callable[[], Awaitable[T]]) -> T:
    """Wake the loop regularly: asyncio misses a Ctrl-C on another thread or just as it sleeps."""

    def wake() -> None:
        asyncio.get_running_loop().call_later(LONGEST_SLEEP, wake)

    wake()
    return await work()


def _in_event_loop() -> bool:
    try:
        anyio.lowlevel.current_token()
    except RuntimeError:
        return False
    return True
