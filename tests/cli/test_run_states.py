"""How queued, blocked and moved runs are shown by the CLI, the event stream and the HTTP API."""

import pytest

from purra_interaction import Preset, Worker
from tests.support import Script, make_agent
from tests.web.helpers import client_for, events_in, text_of

pytestmark = pytest.mark.on("sqlite")


@pytest.fixture
def client(store):
    with client_for(store) as client:
        yield client


def row_of(purra, run):
    [row] = [line for line in purra("runs").out.splitlines() if run.id in line]
    return row


def streamed(client, run):
    with client.stream("GET", f"/api/runs/{run.id}/events") as response:
        events = list(events_in(response.iter_lines()))
    assert events == [event.to_json() for event in run.sync.events()]
    return {event["type"]: event for event in events}


def test_a_turn_is_shown_as_queued_until_it_is_dequeued(purra, client, store):
    agent = make_agent(store, Script("A", "B"))
    first, second = (
        agent.sync.submit(prompt, conversation="chat", when_busy="queue") for prompt in "12"
    )
    assert "queued" in row_of(purra, second) and "queued" not in row_of(purra, first)
    assert f"{second.id} queued: 2" in purra("log", second.id).out
    info = client.get(f"/api/runs/{second.id}").json()
    assert (info["status"], info["queued"]) == ("ready", True)
    assert info in purra("runs", "--json").json

    first.sync.result()
    assert "queued" not in row_of(purra, second)
    assert client.get(f"/api/runs/{second.id}").json()["queued"] is False
    assert "the turns before it have ended" in purra("log", second.id).out

    second.sync.result()
    events = streamed(client, second)
    assert events["run_started"]["queued"] and events["turn_dequeued"]["seq"] == 2


def test_a_blocked_run_is_shown_as_such_until_it_is_moved(purra, client, store):
    old, new = (make_agent(store, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    run = old.sync.submit("Go")
    Worker([new]).sync.run_until_idle()
    assert "blocked" in row_of(purra, run)
    info = client.get(f"/api/runs/{run.id}").json()
    assert (info["status"], info["blocked"]) == ("ready", True) and "clerk@2" in info["reason"]

    run.sync.move_to(new, by="ops")
    assert "blocked" not in row_of(purra, run) and "clerk@2" in row_of(purra, run)
    info = client.get(f"/api/runs/{run.id}").json()
    assert (info["blocked"], info["reason"], info["preset"]["revision"]) == (False, None, "2")
    assert "moved to clerk@2 by ops" in purra("log", run.id).out
    assert "clerk@2" in text_of(client.get(f"/runs/{run.id}"))

    Worker([new]).sync.run_until_idle()
    moved = streamed(client, run)["run_moved"]
    assert (moved["preset"], moved["by"]) == ({"id": "clerk", "revision": "2"}, "ops")
