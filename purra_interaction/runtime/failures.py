"""Telling a failure of users' code from an interruption that only passes through it."""

import asyncio
import math
import traceback
from types import FrameType

import anyio


def is_failure(error: BaseException) -> bool:
    """Whether the code raised this of itself. If not, it must be raised on.

    A library may call `sys.exit`, or await a task that someone else cancels. Neither may end a
    worker. But a signal handler's `sys.exit` surfaces in whatever code it interrupts, and to take
    that for the code's failure would hide that it was cut short.
    """
    if isinstance(error, SystemExit):
        frames = traceback.walk_tb(error.__traceback__)
        return not any(_handles_signal(frame) for frame, _ in frames)
    if isinstance(error, asyncio.CancelledError):
        return not _being_cancelled()
    return isinstance(error, Exception)


def _being_cancelled() -> bool:
    """By a cancel scope, or by asyncio itself."""
    try:
        task = asyncio.current_task()
    except RuntimeError:  # trio
        task = None
    return anyio.current_effective_deadline() == -math.inf or bool(task and task.cancelling())


def _handles_signal(frame: FrameType) -> bool:
    """A handler is passed the frame that it interrupts, by name or as the last of `*args`."""
    values = (v[-1] if type(v) is tuple and v else v for v in frame.f_locals.values())
    return frame.f_back is not None and any(value is frame.f_back for value in values)
