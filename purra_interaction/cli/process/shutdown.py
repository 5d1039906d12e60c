"""Ending the process when it is told to, even while a tool's thread hangs."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

_THREAD_EXIT_TIME = 1.0  # seconds, for idle threads that have been told to end


def leave_threads_behind(status: int) -> None:
    """Make the process exit soon even if a thread hangs. Interrupted calls are already stored."""
    joined = threading.Event()
    # Python calls exit handlers once it has joined its threads, the newest handler first.
    atexit.register(joined.set)

    def watch() -> None:
        if not joined.wait(_THREAD_EXIT_TIME):
            # Python would wait for the hung thread for ever, and `os._exit` skips the app's exit
            # handlers. No public function runs them, or makes Python give up on a thread.
            atexit._run_exitfuncs()  # noqa: SLF001
            leave_now(status)

    threading.Thread(target=watch, name="purra-exit", daemon=True).start()


def leave_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)
