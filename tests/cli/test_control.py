import json
from types import SimpleNamespace

import pytest

from purra_interaction import Budgets, Prices, RunFailed
from purra_interaction.cli.commands import runs
from tests.cli.helpers import a_spent_budget
from tests.support import Script, call, make_agent

pytestmark = pytest.mark.on("sqlite")


@pytest.fixture
def clock():
    """The commands are on the real one."""


@pytest.fixture
def meanwhile(monkeypatch):
    """Has `log --follow` take the next of these steps in place of each of its pauses."""

    def install(*steps):
        left = list(steps)
        monkeypatch.setattr(runs, "time", SimpleNamespace(sleep=lambda _: left.pop(0)()))
        return left

    return install


def failed_on(store, **budgets):
    with pytest.raises(RunFailed) as raised:
        make_agent(store, Script("Done.")).sync.run("Go", budgets=Budgets(**budgets))
    return raised.value.run_id


def test_stop_and_continue_are_harmless_to_repeat_and_say_what_comes_next(purra, store):
    run = make_agent(store, Script("Done.")).sync.submit("Go")
    stopped = purra("stop", run.id, "--by", "audit")
    assert stopped == purra("stop", run.id) and f"continue {run.id}" in stopped.err
    assert run.sync.info().status == "stopped"
    ready = purra("continue", run.id)
    assert ready.out == f"{run.id} is ready\n" and f"resume APP {run.id}" in ready.err
    assert "already ready" in purra("continue", run.id).out
    log = purra("log", run.id).out
    assert "stopped by audit" in log and "ready by ops" in log
    run.sync.result()
    assert "nothing to stop" in purra("stop", run.id).refusal(4)
    assert "completed" in purra("continue", run.id).refusal(4)


def test_a_run_that_was_stopped_as_it_waited_goes_back_to_waiting(purra, question):
    assert purra("stop", question.id, "--json").json["status"] == "stopped"
    assert f"answer {question.id}" in purra("continue", question.id).err


@pytest.mark.parametrize(
    ("budget", "typed", "grown"),
    [
        ("max_model_calls", "5", 5),
        ("max_model_calls", "max-model-calls=5", 5),
        ("max_generation_tokens", "500", 500),
        ("max_active_time", "10m", 600),
        ("deadline", "2099-01-01T00:00Z", "2099-01-01T00:00:00+00:00"),
    ],
)
def test_an_extension_goes_to_the_budget_that_the_run_failed_on(purra, store, budget, typed, grown):
    id = failed_on(store, **{budget: 0})
    assert f"continue {id} --extend" in purra("show", id).err
    info = purra("continue", id, "--extend", typed, "--json").json
    assert (info["status"], info["budgets"][budget]) == ("ready", grown)


def test_a_bad_extension_changes_nothing(purra, store):
    id = failed_on(store, max_model_calls=0)
    for words, cause in [
        (["lots"], "--extend"),
        (["-1"], "max_model_calls"),
        (["calls=1"], "budget's name"),
        (["max_requests=1"], "no limit"),
        (["1", "--extend", "max_model_calls=2"], "twice"),
    ]:
        assert cause in purra("continue", id, "--extend", *words).refusal(2)
    assert purra("show", id, "--json").json["status"] == "failed"
    assert "still spent" in purra("continue", id).err


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_following_goes_on_through_a_wait_and_a_stop_to_the_end(
    purra, store, question, meanwhile, options
):
    run = store.sync.get_run(question.run_id, make_agent(store, Script(None, "Done."))).sync
    answer = lambda: store.sync.answer(question.id, answers={"env": "staging"})  # noqa: E731
    left = meanwhile(lambda: None, run.stop, run.proceed, answer, run.result)
    followed = purra("log", question.id, "--follow", *options)
    whole = purra("log", question.id, *options)
    assert (followed.status, followed.err, left) == (0, "", [])
    if options:
        assert [json.loads(line) for line in followed.out.splitlines()] == whole.json
    else:
        assert followed.out == whole.out


def test_ctrl_c_leaves_the_log_quietly_and_the_run_alone(purra, question, meanwhile):
    def ctrl_c():
        raise KeyboardInterrupt

    meanwhile(ctrl_c)
    done = purra("log", question.id, "-f")
    assert (done.status, done.err) == (130, "")
    assert purra("runs", "--json").json[0]["status"] == "waiting"


def test_cost_is_listed_and_its_budget_is_extended_in_dollars(purra, store):
    agent = make_agent(store, Script(call("missing"), "Done."), prices=Prices(1_000, 2_000))
    with pytest.raises(RunFailed) as raised:
        agent.sync.run("Go", budgets=Budgets(max_cost_usd=0.02))
    assert "COST" in (listed := purra("runs").out) and "$0.0200" in listed
    for command in ("show", "log"):
        shown = purra(command, raised.value.run_id).out
        assert "Out of money: $0.0200 of $0.0200 used." in shown and "max_" not in shown
    assert purra("continue", raised.value.run_id, "--extend", "$0.50").status == 0
    assert store.sync.list_runs()[0].budgets.max_cost_usd == 0.52


def test_a_denial_that_names_another_budget_does_not_redirect_the_extension(purra, store):
    request = a_spent_budget(store, "max_model_calls")
    purra("deny", request.id, "--reason", "Watch max_generation_tokens too")
    with pytest.raises(RunFailed, match="max_generation_tokens"):
        store.sync.resume(make_agent(store, Script("Done.")), request.id).sync.result()
    before = purra("show", request.run_id, "--json").json["budgets"]
    after = purra("continue", request.run_id, "--extend", "5", "--json").json["budgets"]
    assert after == before | {"max_model_calls": 5}
