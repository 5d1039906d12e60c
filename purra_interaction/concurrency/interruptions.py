"""Telling a failure of users' code from an interruption that only passes through it.

A library may call `sys.exit`, or await a task that someone else cancels: those are failures, and
may not end a worker. A signal handler's `sys.exit` and our own cancellation surface in whatever
code they interrupt, whose clean-up may raise another error. To take either for a failure would hide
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
    """Raise if the awaited code was interrupted. Return if the error is its own failure."""
    pass_on_exit(error, anyio.get_cancelled_exc_class())
    try:
        await anyio.lowlevel.checkpoint_if_cancelled()
        # A closing asyncio loop cancels each task directly. Yield once, so that our parent task
        # learns of that and cancels our scope.
        await anyio.lowlevel.checkpoint()
        await anyio.lowlevel.checkpoint_if_cancelled()
    except BaseException:
        if isinstance(error, Exception):
            log.warning("A call raised while it was cut short", exc_info=error)
        raise


def pass_on_exit(error: BaseException, cancelled: type = asyncio.CancelledError) -> None:
    """Raise if the called code was interrupted. Return if the error is its own failure."""
    for each in with_causes(error):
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


def with_causes(error: BaseException) -> Iterator[BaseException]:
    """The error and those chained to it, except any that our own callers are handling."""
    callers = {frame for frame, _ in traceback.walk_stack(None)}
    todo, seen = [error], set()
    while todo:
        each = todo.pop()
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            todo += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            todo += [each.__cause__] if each.__cause__ else []
            under = each.__context__
            if under and under.__traceback__ and under.__traceback__.tb_frame not in callers:
                todo.append(under)


def _exits_on_signal(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and raised_by_signal_handler(error)


def raised_by_signal_handler(error: BaseException) -> bool:
    return any(_handles_signal(frame) for frame, _ in traceback.walk_tb(error.__traceback__))


def _handles_signal(frame: FrameType) -> bool:
    """Whether this frame is a signal handler's. Python offers no direct way to ask.

    A handler's `sys.exit` raises the same `SystemExit` as a tool's. Wrapping the application's
    handlers would change process-wide state, and miss those installed later. So this looks for two
    signs, since a handler may have uninstalled itself, or deleted its arguments.
    """
    for number in signal.valid_signals():
        handler = signal.getsignal(number)
        if getattr(getattr(handler, "func", handler), "__code__", None) is frame.f_code:
            return True
    # A handler is passed the frame that it interrupts, by name or as the last of `*args`.
    values = (v[-1] if type(v) is tuple and v else v for v in frame.f_locals.values())
    return frame.f_back is not None and any(value is frame.f_back for value in values)
