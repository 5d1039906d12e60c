"""The event loop that all blocking calls share, on a thread that lasts as long as the process.

An async client belongs to the loop that first used it, so every call needs the same one. Only code
that runs on that loop cannot wait for it. Its blocking calls go to a second loop, at the next
depth, and so do those of the tools that they start.
"""

import asyncio
import os
import selectors
import threading
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any

_depth = ContextVar("purra_loop_depth", default=0)
_this_thread = threading.local()  # under gevent, this greenlet
_loops: dict[tuple[int, int], "SharedLoop"] = {}  # by process id and depth


class SharedLoop:
    """A forked child keeps its parent's, unused: closing one would unregister the parent's I/O."""

    def __init__(self, depth: int) -> None:
        self._depth, self._pid = depth, os.getpid()
        self._tasks: set[asyncio.Task[None]] = set()  # asyncio holds them only weakly
        self._other_loop: asyncio.AbstractEventLoop | None = None
        selector = selectors.DefaultSelector()
        self._select = selector.select
        selector.select = self._sleep  # type: ignore[method-assign]
        self._loop = asyncio.SelectorEventLoop(selector)
        self.call_soon = self._loop.call_soon_threadsafe

    @staticmethod
    def of_this_thread() -> "SharedLoop | None":
        return getattr(_this_thread, "loop", None)

    @staticmethod
    def for_caller() -> "SharedLoop":
        """The loop that the caller can wait for. It takes no lock, as signal handlers call it."""
        own = SharedLoop.of_this_thread()
        depth = own._depth + 1 if own else _depth.get()
        key = os.getpid(), depth
        if key not in _loops:
            new = SharedLoop(depth)
            # Started before it is shared, so that a failure to start harms only this call.
            threading.Thread(target=new._run, name="purra-sync", daemon=True).start()
            if _loops.setdefault(key, new) is not new:
                new.call_soon(new._loop.stop)
        return _loops[key]

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it as a task, with a copy of the caller's context variables."""
        self.call_soon(self._start, work, context=copy_context())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        _depth.set(self._depth)
        with suppress(ImportError):
            import sniffio

            sniffio.current_async_library_cvar.set("asyncio")  # the caller's may say "trio"
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _run(self) -> None:
        _this_thread.loop = self
        while not self._loop.is_closed():
            self._other_loop = asyncio._get_running_loop()
            asyncio._set_running_loop(None)
            # asyncio raises a task's exit out of the loop, as well as to whoever awaits the task.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
                if self not in _loops.values():
                    self._loop.close()
            asyncio._set_running_loop(self._other_loop)

    def _sleep(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """Wait for I/O. The rest is for gevent, where this thread is only a greenlet.

        asyncio notes the running loop for a whole OS thread. Other greenlets must not see ours,
        or `asyncio.run` and Django's ORM would refuse to work in them.
        """
        asyncio._set_running_loop(self._other_loop)
        ready = self._select(timeout)
        if self.is_inherited:  # a greenlet survives a fork, and would do the parent's work again
            threading.Event().wait()
        self._other_loop = asyncio._get_running_loop()
        asyncio._set_running_loop(self._loop)
        return ready
