import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from purra_interaction import Preset
from purra_interaction.cli.process.load_agent import load_agent
from tests.cli.helpers import PURRA

pytestmark = pytest.mark.on("sqlite")

# The prompt names the tool to call. `wait` returns when the worker's stdin has a line.
BUSY_SOURCE = r'''
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from purra_interaction import *
from purra_interaction.cli.process import worker
from purra_interaction.testing import FunctionModel

@tool
def wait() -> str:
    """Wait."""
    print("in the tool", flush=True)
    return sys.stdin.readline()

@tool
def hang() -> None:
    """Hang, on a thread that Python joins at exit."""
    print("in the tool", flush=True)
    ThreadPoolExecutor().submit(threading.Event().wait).result()

@tool
async def block() -> None:
    """Block the event loop."""
    worker.HAND_BACK_TIME = 0.05
    print("in the tool", flush=True)
    threading.Event().wait()

@tool
def fail() -> None:
    """Fail."""
    raise ValueError("\x1b[2J\nforged")

def script(request):
    return "Done." if request.messages[1:] else Reply(calls=[ToolCall(request.messages[0].text)])

agent = Agent(FunctionModel(script), Preset("busy", "1"), tools=[wait, hang, block, fail])
'''


@pytest.fixture
def clock():
    """The worker is on the real one."""


@pytest.fixture
def submit(store):
    Path("busy.py").write_text(BUSY_SOURCE)
    return lambda prompt: load_agent("busy.py:agent").sync.submit(prompt, store=store)


@contextmanager
def busy_worker(db, *options):
    command = [*PURRA, "worker", "busy.py:agent", "--db", db, "--json", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            expect(process, "in the tool")
            yield process
        finally:
            process.kill()


def expect(process, text):
    assert any(text in line for line in process.stderr), text


def test_it_serves_every_scope_and_revision_until_it_is_idle(purra, reopen):
    stores = [reopen(scope=scope) for scope in ("one", "two")]
    load_agent("app.py:housed").sync.submit("Go", store=stores[0])
    load_agent("app.py:revised").sync.submit("Go", store=stores[1])
    apps = ["worker", "app.py:housed", "app.py:revised", "--until-idle"]

    purra(*apps, "--scope", "one")
    assert [len(store.sync.list_pending()) for store in stores] == [1, 0]
    done = purra(*apps, "--json", "--concurrency", "1", "--per-scope", "1")
    assert (done.status, done.json) == (0, {"ended": "idle"})
    assert "is waiting" in done.err and "chatter from a tool" in done.err
    assert stores[1].sync.list_runs("waiting")[0].preset == Preset("app", "2")


def test_a_file_that_holds_two_of_its_agents_is_imported_once(purra):
    Path("app.py").write_text(Path("app.py").read_text() + "note('imported')")
    assert purra("worker", "app.py:agent", "app.py:revised", "--until-idle").status == 0
    assert Path("calls.txt").read_text() == "imported\n"


def test_its_log_is_only_text(purra, submit):
    submit("fail")
    log = purra("worker", "busy.py:agent", "--until-idle").err
    assert "ValueError: \\x1b[2J\n    forged" in log and "\x1b" not in log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "APP"),
        (["app:agent", "app:housed"], "Two agents have the preset"),
        (["app:housed", "other:agent"], "different databases"),
        (["app:agent", "--grace", "soon"], "--grace"),
        (["app:agent", "--concurrency", "0"], "--concurrency"),
        (["app:agent", "--per-scope", "0"], "--per-scope"),
    ],
)
def test_bad_usage_gets_one_line_and_creates_nothing(bare, arguments, cause):
    Path("other.py").write_text("from app import *\nagent = make('2', open_store('other.db'))")
    assert cause in bare("worker", *arguments).refusal(2)
    assert not list(Path().glob("*.db"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_running_call_finish(db, submit, number):
    run = submit("wait")
    with busy_worker(db) as process:
        process.send_signal(number)
        expect(process, "Stopping")
        out, _ = process.communicate("paid\n")
    assert process.returncode == 0 and "drained" in out
    assert run.sync.info().status == "ready"
    assert [e.content for e in run.sync.events() if e.type == "tool_finished"] == ["paid\n"]


@pytest.mark.parametrize(("grace", "again"), [("0.05", False), ("1d", True)])
def test_a_hung_tool_outlasts_neither_the_grace_nor_a_second_signal(
    db, purra, store, submit, grace, again
):
    submit("hang")
    with busy_worker(db, "--grace", grace) as process:
        process.terminate()
        if again:
            expect(process, "Stopping")
            process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert store.sync.list_runs("running") == []
    purra("worker", "busy.py:agent", "--until-idle")
    assert [request.kind for request in store.sync.list_pending()] == ["reconcile"]


def test_a_tool_that_blocks_the_event_loop_cannot_keep_it_alive(db, submit):
    submit("block")
    with busy_worker(db, "--grace", "0") as process:
        process.terminate()
        expect(process, "as after a crash")
        assert process.wait() == 1
