"""Ending the process when it is told to, even while a tool's thread hangs."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

# Python runs a signal's handler only when the main thread wakes. A signal that comes just as it
# goes to sleep, or that another thread receives, does not wake it. So it never sleeps for long.
LONGEST_SLEEP = 0.2  # seconds

_PATIENCE = 1.0  # seconds, for idle threads that have been told to end


def leave_threads_behind(status: int) -> None:
    """See that the process ends soon. What was cut short is already on record."""
    joined = threading.Event()
    # Python calls exit handlers once it has joined its threads, the newest handler first.
    atexit.register(joined.set)

    def watch() -> None:
        if not joined.wait(_PATIENCE):
            atexit._run_exitfuncs()
            leave_now(status)

    threading.Thread(target=watch, name="purra-exit", daemon=True).start()


def leave_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)
