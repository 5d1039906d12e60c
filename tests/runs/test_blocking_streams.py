"""Streams with no event loop of the caller's, and across processes."""

import asyncio
import os
import signal
import sys
import threading
import time

import pytest

from purra_interaction import AgentMismatch, Preset, RunStopped, TextDelta, open_store
from purra_interaction.testing import FunctionModel
from tests.support import Script, make_agent
from tests.support.processes import Child, preload
from tests.support.streaming import read_until, shown, statuses, writing

preload(__name__)
pytestmark = pytest.mark.timeout(30)


def first_text(events):
    return next(event for event in events if isinstance(event, TextDelta))


def test_a_blocking_stream_executes_and_a_blocking_watch_replays(store):
    run = make_agent(store, Script("Done")).sync.submit("Go")
    with run.sync.stream() as events:
        seen = list(events)
    with run.sync.watch(after=2) as events:
        assert list(events) == seen[2:]
    assert shown(seen) == [run.sync.wait(0).output]


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt, SystemExit, GeneratorExit])
def test_whatever_leaves_the_block_arrives_bare_and_hands_the_run_back(store, kind, caplog):
    run, error = make_agent(store, Script(writing("Half"))).sync.submit("Go"), kind()
    with pytest.raises(kind) as raised, run.sync.stream() as events:
        first_text(events)
        raise error
    assert raised.value is error and error.__context__ is None
    assert (run.sync.info().status, caplog.text) == ("ready", "")


def test_a_mismatch_raises_rather_than_hangs(store):
    make_agent(store, Script("Done")).sync.submit("Go", key="once")
    newer = make_agent(store, Script("Done"), preset=Preset("assistant", "2"))
    with pytest.raises(AgentMismatch), newer.sync.submit("Go", key="once").sync.stream() as events:
        list(events)


def test_cancelling_an_asyncio_task_that_streams_hands_the_run_back(store):
    run = make_agent(store, Script(writing("Half"))).sync.submit("Go")

    async def consume():
        async with run.stream() as events:
            await read_until(events, TextDelta)
            asyncio.current_task().cancel()
            await anext(events)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(consume())
    assert run.sync.info().status == "ready"


def _execute(line, db, run_id):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open_store(db).sync as store:
        run = store.get_run(run_id, make_agent(None, Script(writing("Half"))))
        try:
            with run.sync.stream() as events:
                line.send(first_text(events).text)
                return statuses(events)
        except KeyboardInterrupt:
            return run.sync.info().status


@pytest.fixture
def executing(db, reopen):
    """A run that another process is streaming, and that process."""
    run = make_agent(reopen(clock=None), Script("Whole", " and the rest")).sync.submit("Go")
    child = Child(_execute, db, run.id)
    try:
        assert child.hear() == "Half"
        yield run, child
    finally:
        child.kill()


def test_ctrl_c_in_a_blocking_stream_hands_the_run_back(executing):
    run, child = executing
    os.kill(child.process.pid, signal.SIGINT)
    assert child.hear() == "ready"
    assert run.sync.info().status == "ready"


def test_a_run_is_watched_stopped_and_continued_from_another_process(executing):
    run, child = executing
    with run.sync.watch() as events:
        seen = [first_text(events)]
        run.sync.stop()
        seen += events
    assert child.hear() == ["stopped"]
    with pytest.raises(RunStopped):
        run.sync.result()
    with run.sync.proceed().sync.stream(after=seen[-1].seq) as events:
        seen += events
    assert seen == run.sync.events(after=seen[0].seq - 1)
    assert shown(seen) == ["Half", " and the rest"]


def test_ctrl_c_ends_a_blocking_call_whichever_thread_it_reaches(store):
    over = threading.Event()

    def hang(request):
        while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "select":
            time.sleep(0.001)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        over.wait()

    try:
        with pytest.raises(KeyboardInterrupt):
            make_agent(store, FunctionModel(hang)).sync.run("Go")
    finally:
        over.set()
    assert [run.status for run in store.sync.list_runs()] == ["ready"]
