"""The future by which a storage thread reports."""

import sys
import threading
from functools import partial

import pytest

from purra_interaction.concurrency.futures import Future


def test_a_callback_is_called_once_whether_it_comes_before_or_after_the_result():
    future, told = Future(), []
    future.add_done_callback(lambda done: told.append(("before", done.result())))
    assert not future.done() and not told
    future.set_result(None)
    future.add_done_callback(lambda done: told.append(("after", done.result())))
    assert future.done() and told == [("before", None), ("after", None)]


def test_an_error_is_raised_as_often_as_it_is_asked_for():
    future, error = Future(), KeyError("lost")
    future.set_exception(error)
    assert future.exception() is error
    for _ in range(2):
        with pytest.raises(KeyError):
            future.result()


def test_a_wait_that_times_out_leaves_the_future_usable():
    future = Future()
    with pytest.raises(TimeoutError):
        future.result(0)
    threading.Thread(target=future.set_result, args=[7]).start()
    assert future.result() == 7


def interrupted(step, first, second):
    """Run `first`, and all of `second` before its nth bytecode. False if it has fewer."""
    steps = iter(range(step, -1, -1))

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps, None) == 0:
            second()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        first()
    finally:
        sys.settrace(before)
    return next(steps, None) is None


@pytest.mark.parametrize("order", [list, reversed])
def test_wherever_the_threads_switch_a_callback_is_called_once(order):
    for step in range(1000):
        future, told = Future(), []
        future.add_done_callback(told.append)
        both = partial(future.set_result, 1), partial(future.add_done_callback, told.append)
        if not interrupted(step, *order(both)):
            break
        assert told == [future, future], step
    assert 10 < step < 999
