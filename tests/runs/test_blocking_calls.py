"""Blocking calls behave as awaited ones do, wherever they are made."""

import os
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar

import anyio
import httpx2
import pytest

from purra_interaction import ToolContext, Worker, open_store, tool
from tests.support import Script, call, make_agent
from tests.support.bank import bank
from tests.support.processes import PATIENCE, Child

pytestmark = [pytest.mark.on("sqlite"), pytest.mark.timeout(60)]


@tool
async def pay(ctx: ToolContext):
    return (await ctx.deps.post("/ok")).text


def submit(store, a_tool, **options):
    model = Script(call(a_tool.name), "Done")
    return make_agent(store, model, a_tool, **options).sync.submit("Go")


def told(store, a_tool, streamed=False, **options):
    run = submit(store, a_tool, **options)
    if streamed:
        with run.sync.stream() as events:
            list(events)
    return run.sync.result().messages[-2].content


def client_of(url):
    return httpx2.AsyncClient(base_url=url, trust_env=False)


@pytest.fixture
def client():
    with bank() as url:
        yield client_of(url)


def test_an_async_client_serves_the_calls_and_streams_of_many_threads(store, client):
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda n: told(store, pay, n % 2, deps=client), range(12))
        assert list(results) == ["ok"] * 12


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_it_serves_calls_made_inside_a_running_loop(store, client, backend):
    async def cell():
        return told(store, pay, deps=client)

    assert [anyio.run(cell, backend=backend) for _ in range(3)] == ["ok"] * 3


def test_a_sync_tool_s_own_blocking_call_shares_the_client(store, client):
    outer = tool(name="outer")(lambda: told(store, pay, deps=client))
    assert [told(store, pay, deps=client), told(store, outer)] == ["ok"] * 2


def test_an_async_tool_uses_what_is_tied_to_the_caller_s_thread(store, client):
    @tool
    async def query(ctx: ToolContext):
        return ctx.deps.execute("SELECT 'row'").fetchone()[0]

    with closing(sqlite3.connect(":memory:")) as connection:
        assert told(store, query, deps=connection) == "row"
        assert told(store, pay, streamed=True, deps=client) == "ok"
        assert told(store, query, deps=connection) == "row"


def test_an_async_tool_that_blocks_does_not_hold_up_calls_to_the_store(store):
    def use_store():
        return submit(store, pay).sync.stop().status, store.sync.list_pending()

    @tool
    async def block():
        return threads.submit(use_store).result(PATIENCE)[0]

    with ThreadPoolExecutor(1) as threads:
        assert told(store, block) == "stopped"


def test_a_call_goes_on_when_the_thread_that_ran_the_loop_leaves(store):
    began, left, later = anyio.Event(), threading.Event(), []

    @tool
    async def first():
        later.append(threads.submit(told, store, second))
        await began.wait()
        return "first"

    @tool
    async def second():
        began.set()
        await anyio.to_thread.run_sync(left.wait, PATIENCE)
        return "second"

    with ThreadPoolExecutor(1) as threads:
        assert told(store, first) == "first"
        left.set()
        assert later[0].result() == "second"


def nested(store):
    inner = tool(name="inner")(lambda: store.sync.list_runs(limit=1)[0].scope and "deep")

    @tool
    async def outer():
        return told(store, inner)

    return told(store, outer)


def test_blocking_calls_nest_through_async_and_sync_tools(store):
    assert nested(store) == "deep"


@pytest.mark.parametrize("streamed", [False, True])
def test_a_tool_sees_the_caller_s_context_variables(store, streamed):
    tenant = ContextVar("tenant")
    tenant.set("acme")
    assert told(store, tool(name="who")(lambda: tenant.get()), streamed) == "acme"


@pytest.mark.parametrize("streamed", [False, True])
def test_a_tool_s_interrupt_reaches_its_caller_and_spares_later_calls(store, client, streamed):
    @tool
    async def interrupt():
        raise KeyboardInterrupt

    assert told(store, pay, deps=client) == "ok"
    with pytest.raises(KeyboardInterrupt):
        told(store, interrupt, streamed)
    assert "SystemExit" in told(store, tool(name="leave")(lambda: sys.exit(2)), streamed)
    assert told(store, pay, deps=client) == "ok"


@pytest.fixture
def on_signal():
    before = signal.getsignal(signal.SIGUSR1)
    yield lambda handler: signal.signal(signal.SIGUSR1, handler)
    signal.signal(signal.SIGUSR1, before)


@tool
async def signalled():
    signal.raise_signal(signal.SIGUSR1)
    await anyio.sleep_forever()


def test_a_signal_handler_s_exit_leaves_the_call_uncertain(store, on_signal):
    on_signal(lambda *_: sys.exit(2))
    with pytest.raises(SystemExit):
        told(store, signalled)
    assert [request.kind for request in store.sync.list_pending()] == ["reconcile"]


def test_a_signal_handler_s_stop_of_a_blocking_worker_returns_at_once(store, on_signal):
    agent = make_agent(store, Script(call("signalled")), signalled)
    run, worker = agent.sync.submit("Go"), Worker(agent)
    on_signal(lambda *_: (worker.sync.stop(None), worker.sync.stop(0)))
    worker.sync.run()
    assert run.sync.info().status == "ready"


def pay_around_a_fork(line, db, url):
    store, client = open_store(db), client_of(url)
    before = told(store, pay, deps=client)
    if not (pid := os.fork()):
        client = client_of(url)
        os._exit([told(store, pay, deps=client) for _ in range(2)] != ["ok"] * 2)
    return before, os.waitpid(pid, 0)[1], told(store, pay, deps=client)


def test_parent_and_child_both_go_on_after_a_fork(db):
    with bank() as url:
        assert Child(pay_around_a_fork, db, url).hear() == ("ok", 0, "ok")


EXIT_WHILE_A_TOOL_RUNS = """
import sys, threading, time
from purra_interaction import UserInputRequired, open_store, tool
from tests.support import Script, call, make_agent

@tool(timeout=0.5)
def slow():
    threading.main_thread().join()  # it returns once Python has begun to exit
    time.sleep(0.5)
    print("finished")

try:
    make_agent(open_store(sys.argv[1]), Script(call("slow")), slow).sync.run("Go")
except UserInputRequired:
    print("paused")
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_process_lets_a_sync_tool_finish_before_it_exits(db):
    assert python(EXIT_WHILE_A_TOOL_RUNS, db) == ["paused", "finished"]


UNDER_GEVENT = """
from gevent import monkey; monkey.patch_all()
import asyncio, sys, gevent
from tests.runs.test_blocking_calls import *

db, url = sys.argv[1:]
store, client = open_store(db), client_of(url)
tasks = [gevent.spawn(told, store, pay, n % 2, deps=client) for n in range(8)]
print(*(task.get() for task in tasks), nested(store), asyncio.run(asyncio.sleep(0, "own")))
print(*pay_around_a_fork(None, db, url))
"""


def test_greenlets_share_a_client_and_the_process_exits(db):
    with bank() as url:
        assert python(UNDER_GEVENT, db, url) == [*["ok"] * 8, "deep", "own", "ok", "0", "ok"]
