import signal
import sys
import threading

import anyio
import pytest

from purra_interaction import ModelError, Reply, tool
from purra_interaction.cli.output.live import Live
from purra_interaction.domain.types.events import ModelFinished, TextDelta
from purra_interaction.runtime.executor import model_call
from tests.cli.helpers import charge
from tests.support import USAGE, Script, call, make_agent

pytestmark = pytest.mark.on("sqlite")


@tool
def look(what: str) -> str:
    """Look."""
    return "found\n" + "x" * 1000


@pytest.fixture
def terminal(capsys, monkeypatch):
    """Call it to make stdout a terminal."""
    monkeypatch.setenv("NO_COLOR", "1")
    return lambda: monkeypatch.setattr(sys.stdout, "isatty", lambda: True)


@pytest.fixture
def looker(app):
    return app(
        make_agent(None, Script(Reply("Looking.", [call("look", what="up")]), "Done."), look)
    )


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def test_a_pipe_gets_only_the_result_and_a_tool_call_is_two_short_lines(purra, looker):
    done = purra("run", looker, "Go")
    assert done.out == "Done.\n"
    said, started, returned, last, _ = done.err.splitlines()
    assert (said, started, last) == ("Looking.", '[tool] started look(what="up")', "Done.")
    assert returned.startswith("[tool] look returned") and len(returned) < 140
    assert purra("run", looker, "Go", "--json").err == ""


def test_a_terminal_gets_the_text_once_and_a_finished_run_only_its_result(purra, looker, terminal):
    terminal()
    done = purra("run", looker, "Go", "--key", "k")
    assert done.out == "Looking.\nDone.\n" and "Done." not in done.err
    again = purra("run", looker, "Go", "--key", "k")
    assert again.out == "Done.\n" and "[tool]" not in again.err


def test_a_reconciled_call_is_not_said_to_have_returned(purra, app):
    spec = app(make_agent(None, Script(call("charge", cents=5), "Done."), charge))
    [doubt] = purra("run", spec, "Go", "--json").json["requests"]
    purra("reconcile", doubt["id"], "done", "--result", "ch_1")
    assert "charge was closed on a person's word: ch_1" in purra("resume", spec, doubt["id"]).err


def test_a_dropped_attempt_is_marked_and_is_no_part_of_the_result(purra, app, monkeypatch):
    monkeypatch.setattr(model_call, "_BACK_OFF", 0)

    def flaky(request):
        if len(script.requests) > 1:
            return "Right."
        request.on_text("Wro")
        raise ModelError("The line dropped.", retryable=True)

    done = purra("run", app(make_agent(None, script := Script(flaky))), "Go")
    assert done.out == "Right.\n"
    assert done.err.startswith("Wro\n[the text above was discarded]\nRight.\n")


@pytest.mark.parametrize(
    ("pieces", "shown"),
    [
        (["a\x1b", "[2Jb"], "a\\x1b[2Jb\n"),
        (["a\ud83d", "\ude00b"], "a😀b\n"),
        (["a\ud83d", ["a😀b"]], "a😀b\n"),
        (["a\ud83d"], "a\\ud83d\n"),
        (["a\r", "\nb\r", "c"], "a\nb\\rc\n"),
        (["ab", ["ax"]], "ab\n[the text above was discarded]\nax\n"),
    ],
)
def test_text_is_safe_and_whole_wherever_it_is_split(capsys, clock, pieces, shown):
    """A piece in a list replaces the text so far."""
    base = {"seq": 1, "at": clock(), "run_id": "run_1", "agent_path": ("lead",)}
    live = Live()
    for piece in pieces:
        live.show(TextDelta(1, "".join(piece), isinstance(piece, list), **base))
    live.show(ModelFinished(1, USAGE, USAGE, False, False, None, **base))
    assert "".join(capsys.readouterr()) == shown


def test_text_shows_as_it_arrives_and_ctrl_c_stops_the_run_with_it_kept(
    purra, app, ctrl_c, monkeypatch
):
    async def begin(request):
        request.on_text("Once upon")
        await anyio.sleep_forever()

    def show(live, event, real=Live.show):
        real(live, event)
        if getattr(event, "text", None) == "Once upon":
            ctrl_c()

    monkeypatch.setattr(Live, "show", show)
    spec = app(make_agent(None, script := Script(begin, "The end.")))
    done = purra("run", spec, "Tell a story")
    [run] = purra("runs", "--json").json
    assert (done.status, done.out, run["status"]) == (130, "", "stopped")
    assert done.err.startswith("Once upon\n[the text above was cut off]\n")
    assert f"continue {run['id']}" in done.err and f"resume {spec} {run['id']}" in done.err

    assert f"continue {run['id']}" in purra("resume", spec, run["id"]).refusal(1)
    assert purra("continue", run["id"]).status == 0
    assert purra("resume", spec, run["id"]).out.endswith("The end.\n")
    assert script.requests[-1].messages[1].text == "Once upon"


def test_a_conversation_sees_its_earlier_turns(purra, app):
    spec = app(make_agent(None, Script("One.", "Two.")))
    turns = [purra("run", spec, "Next", "--conversation", name).out for name in "aab"]
    assert turns == ["One.\n", "Two.\n", "One.\n"]
    assert len(purra("runs", "--conversation", "a", "--json").json) == 2


def test_a_turn_of_a_busy_conversation_can_be_queued(purra, app, store):
    agent = make_agent(None, Script())
    agent.sync.submit("First", conversation="a", store=store)
    queue = ("--conversation", "a", "--when-busy", "queue", "--deadline", "0.2s")
    assert "deadline" in purra("run", app(agent), "Next", *queue).err
    last = agent.sync.submit("Last", conversation="a", when_busy="queue", store=store)
    assert "The run is queued" in purra("show", last.id).err
    assert "queued" in purra("runs").out
