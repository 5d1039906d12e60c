"""Parked runs, kinds of error, typed results, summaries and repeated calls, as people see them."""

import pytest

from purra_interaction import Compaction, ModelError, Retry, UserInputRequired, Worker
from purra_interaction.testing import FunctionModel
from tests.cli.helpers import deploy
from tests.support import Script, call, make_agent
from tests.web.helpers import client_for, problem, text_of

pytestmark = pytest.mark.on("sqlite")


@pytest.fixture
def clock():
    """The commands are on the real one."""


@pytest.fixture
def client(store):
    with client_for(store) as client:
        yield client


def refusing(kind, **details):
    def reply(request):
        raise ModelError("Refused.", kind=kind, **details)

    return FunctionModel(reply)


def failed_on(store, kind):
    with pytest.raises(ModelError) as raised:
        make_agent(store, refusing(kind)).sync.run("Go")
    return raised.value.run_id


@pytest.mark.anyio
async def test_a_parked_run_says_why_and_until_when(purra, client, store):
    agent = make_agent(store, refusing("rate_limit", retry_after=600))
    run = await agent.submit("Go")
    await Worker([agent]).run_until_idle()
    why = f"rate-limited; next try at {(await run.info()).retry_at:%Y-%m-%d %H:%M:%S} UTC"
    assert " parked " in purra("runs").out
    assert why in purra("show", run.id).out
    assert why in (log := purra("log", run.id).out) and "parked until" in log
    assert "Waiting for the model" in text_of(client.get("/runs"))
    assert why in text_of(client.get(f"/runs/{run.id}"))


def test_a_run_in_the_foreground_says_that_it_waits_for_its_model(purra, app, store):
    errors = [ModelError("Down.", kind="unavailable")]

    def reply(request):
        if errors:
            raise errors.pop()
        return "Done."

    done = purra("run", app(make_agent(store, FunctionModel(reply), retry=Retry(first=0.01))), "Go")
    assert done.out == "Done.\n" and "[model] unavailable; next try at" in done.err


def test_a_failed_run_shows_its_kind_of_error_and_has_no_result(purra, client, store):
    id = failed_on(store, "auth")
    for command in (["runs"], ["show", id], ["log", id]):
        assert "failed (auth)" in purra(*command).out
    assert "Failed: key refused" in text_of(client.get("/runs"))
    assert problem(client.get(f"/api/runs/{id}/result"), 409) == "conflict"


def test_a_typed_result_is_shown_as_json(purra, app, client, store):
    agent = make_agent(store, Script(call("final_result", value=["7"])), output_type=list[int])
    done = purra("run", app(agent), "Go", "--json").json
    id = done["run_id"]
    assert done["value"] == [7]
    assert client.get(f"/api/runs/{id}/result").json() == {
        "run_id": id,
        "output": "[7]",
        "value": [7],
    }
    assert "[7]" in purra("show", id).out
    assert "completed with the value [7]" in purra("log", id).out
    assert "Result [7]" in text_of(client.get(f"/runs/{id}"))


def test_a_summary_is_not_shown_as_a_reply(purra, app, client, store):
    model = FunctionModel(lambda request: "Noted." if request.tools else "The gist.")
    agent = make_agent(store, model, compaction=Compaction(at_tokens=2000, keep_tokens=100))
    agent.sync.run("word " * 4000, conversation="chat")
    done = purra("run", app(agent), "And now?", "--conversation", "chat")
    assert done.out == "Noted.\n" and "[model] called to summarise" in done.err
    assert "discarded" not in done.err
    id = store.sync.list_runs()[-1].id
    log = purra("log", id).out
    assert "wrote a summary" in log and "The gist." in log
    assert log.count("replied") == 1
    page = text_of(client.get(f"/runs/{id}"))
    assert "History shortened" in page and "The gist." not in page


def test_a_request_says_that_it_repeats_an_earlier_call(purra, client, store):
    script = Script(call("deploy", env="prod"), call("deploy", env="prod"))
    run = make_agent(store, script, deploy).sync.submit("Go")
    for repeated in (False, True):
        with pytest.raises(UserInputRequired) as pause:
            run.sync.result()
        id = pause.value.request_id
        shown = purra("show", id).out, purra("log", id).out, client.get(f"/runs/{run.id}").text
        assert ["repeats 1 earlier call" in text for text in shown] == [repeated] * 3
        assert ("repeated]" in purra("list").out) == repeated
        store.sync.deny(id)


def test_continue_takes_every_failed_run_of_one_kind(purra, store):
    first, other, second = (failed_on(store, kind) for kind in ("auth", "quota", "auth"))
    done = purra("continue", "--error-kind", "auth")
    assert (done.status, done.out) == (0, f"{first} is ready\n{second} is ready\n")
    assert [run.id for run in store.sync.list_runs("failed")] == [other]
    assert purra("continue", "--error-kind", "auth", "--json").json == []
    assert "either" in purra("continue").refusal(2)
    assert "either" in purra("continue", other, "--error-kind", "quota").refusal(2)


def test_continue_goes_on_past_a_refusal(purra, store):
    completed = make_agent(store, Script("Done.")).sync.run("Go").run_id
    failed = failed_on(store, "auth")
    done = purra("continue", completed, "run_missing", failed)
    assert (done.status, done.out, done.err.count("purra: ")) == (4, f"{failed} is ready\n", 2)
    refused, ready = purra("continue", completed, failed, "--json").json
    assert (refused["error"]["code"], ready["run"]["status"]) == ("conflict", "ready")
