"""An agent of each framework pays once, whatever goes wrong. `programs/` has the agents."""

from contextlib import suppress
from pathlib import Path

import pytest

from purra_interaction import RequestClosed, SqliteClarification
from tests.frameworks.stage import KILLED, MODEL_FAILED, World, serve
from tests.support.processes import Child

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("[a-z]*.py"))
PAUSED = None


@pytest.fixture(scope="module", params=PROGRAMS, ids=lambda path: path.stem)
def host(request):
    child = Child(serve, request.param.stem)
    yield child
    child.kill()


class App:
    def __init__(self, host, folder):
        self.host, self.folder, self.orders = host, folder, ("A7",)
        self.store = SqliteClarification(folder / "purra.db").sync
        (folder / "ledger").touch()

    def run(self, step, fault=None, processes=1):
        self.host.line.send((step, World(self.folder, self.orders, fault), processes))
        return self.host.hear()

    def paid(self):
        return (self.folder / "ledger").read_text().split()

    def waiting(self):
        [request] = self.store.list_pending(state="waiting")
        return request

    def start_and_approve(self):
        assert (self.run("start"), self.paid()) == ([PAUSED], [])
        return self.store.approve(self.waiting().id)


@pytest.fixture
def app(host, tmp_path):
    app = App(host, tmp_path)
    yield app
    app.store.close()


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_gate_takes_at_most_five_lines(program):
    assert 1 <= program.read_text().count("# added") <= 5


def test_killed_after_paying_it_asks_what_happened_and_pays_once(app):
    app.start_and_approve()
    assert app.run("resume", KILLED) == [KILLED]
    assert (app.run("resume"), app.waiting().kind) == ([PAUSED], "reconcile")
    app.store.reconcile(app.waiting().id, outcome="done", result="the bank has it")
    [said] = app.run("resume")
    assert "the bank has it" in said and app.paid() == ["A7"]


def test_resumed_twice_at_once_it_pays_once(app):
    app.start_and_approve()
    assert (app.run("resume", processes=2), app.paid()) == (["paid A7"] * 2, ["A7"])


def test_answered_twice_it_pays_once_and_the_next_call_still_waits(app):
    app.orders = ("A7", "B8")
    first = app.start_and_approve()
    assert app.run("resume") == [PAUSED]
    with suppress(RequestClosed):
        app.store.approve(first.id)
    assert (app.run("resume"), app.paid()) == ([PAUSED], ["A7"])
    app.store.approve(app.waiting().id)
    assert (app.run("resume"), app.paid()) == (["paid A7, paid B8"], ["A7", "B8"])


def test_when_the_model_fails_after_the_tool_a_retry_pays_once(app):
    app.start_and_approve()
    assert (app.run("resume", MODEL_FAILED), app.paid()) == ([MODEL_FAILED], ["A7"])
    assert (app.run("resume"), app.paid()) == (["paid A7"], ["A7"])
