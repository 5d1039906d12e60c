"""Telling a failure of users' code from an interruption that only passes through it.

A library may call `sys.exit`, or await a task that someone else cancels: those are failures, and
may not end a worker. A signal handler's `sys.exit` and our own cancellation surface in whatever
code they interrupt, whose clean-up may raise over them. To take either for a failure would hide
that the code was cut short, and its effect might be repeated.
"""

import asyncio
import signal
import traceback
from collections.abc import Iterator
from types import FrameType

import anyio
import anyio.lowlevel

from purra_interaction.base.log import log


async def pass_on_interruption(error: BaseException) -> None:
    """Return only if the code that was awaited raised this of itself."""
    pass_on_exit(error, anyio.get_cancelled_exc_class())
    try:
        await anyio.lowlevel.checkpoint_if_cancelled()
        # A closing asyncio loop cancels each task by itself. Our parent hears of it in this turn.
        await anyio.lowlevel.checkpoint()
        await anyio.lowlevel.checkpoint_if_cancelled()
    except BaseException:
        if isinstance(error, Exception):
            log.warning("A call raised while it was cut short", exc_info=error)
        raise


def pass_on_exit(error: BaseException, cancelled: type = asyncio.CancelledError) -> None:
    """Return only if the code that was called raised this of itself."""
    for each in _with_causes(error):
        if isinstance(each, KeyboardInterrupt) or _exits_on_signal(each):
            raise each
    expected = (Exception, SystemExit, asyncio.CancelledError, cancelled)
    if not all(isinstance(leaf, expected) for leaf in leaves(error)):
        raise error


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    """The error and all that it was raised over, but for what our own callers are handling."""
    callers = {frame for frame, _ in traceback.walk_stack(None)}
    todo, seen = [error], set()
    while todo:
        each = todo.pop()
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            todo += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            under = each.__context__
            if under and under.__traceback__ and under.__traceback__.tb_frame not in callers:
                todo.append(under)


def _exits_on_signal(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, SystemExit) and any(_handles_signal(frame) for frame, _ in frames)


def _handles_signal(frame: FrameType) -> bool:
    """Two signs, as a handler may have uninstalled itself, or have deleted its arguments."""
    for number in signal.valid_signals():
        handler = signal.getsignal(number)
        if getattr(getattr(handler, "func", handler), "__code__", None) is frame.f_code:
            return True
    # It is passed the frame that it interrupts, by name or as the last of `*args`.
    values = (v[-1] if type(v) is tuple and v else v for v in frame.f_locals.values())
    return frame.f_back is not None and any(value is frame.f_back for value in values)
