"""Children, plans, and questions that have no run."""

import re

import pytest

from purra_interaction import ClarificationWorkflow, Preset, Question
from tests.support import Script, ask, call, make_agent

pytestmark = pytest.mark.on("sqlite")


def delegating(name, child, times=1):
    steps = Script([call("hand_on", task="Look")] * times, f"{name} is done.")
    return make_agent(None, steps, child.as_tool("hand_on", "Hand on."), preset=Preset(name, "1"))


def test_a_child_is_shown_under_its_agent_path(purra, attended, app):
    scout = make_agent(None, Script(ask(), "Seen."), preset=Preset("scout", "1"))
    spec = app(delegating("boss", delegating("lead", scout, times=2)))
    paused = purra("run", spec, "Go")
    first, second = purra("list", "--json").json
    assert '[tool] [lead] started hand_on(task="Look")' in paused.err
    for done in (
        paused,
        purra("list"),
        purra("show", first["id"]),
        purra("show", first["run_id"]),
        attended("inbox", first["id"], types=[""]),
    ):
        assert "boss > lead > scout" in done.out + done.err

    [lead] = purra("runs", "--parent", first["root_run_id"][4:12], "--json").json
    scouts = purra("runs", "--parent", lead["id"], "--json").json
    assert {run["id"] for run in scouts} == {first["run_id"], second["run_id"]}

    for request in (first, second):
        purra("answer", request["id"], "env=x")
    assert purra("resume", spec, first["run_id"]).out == "boss is done.\n"
    log = purra("log", first["run_id"], "--follow").out
    for line in ("| [lead] completed", "| | [lead > scout] completed", "| | [lead > scout #2] "):
        assert f"run      {line}" in log


def test_a_child_has_its_number_from_the_log_after_a_resume(purra, app):
    scout = make_agent(None, Script(ask(), "Seen."), preset=Preset("scout", "1"))
    steps = Script(call("scout", task="Here"), call("scout", task="There"), "Done.")
    spec = app(make_agent(None, steps, scout.as_tool("scout", "Look.")))
    purra("run", spec, "Go")
    for label in ("[scout] ", "[scout #2] "):
        [request] = purra("list", "--state", "waiting", "--json").json
        purra("answer", request["id"], "env=x")
        assert f"[tool] {label}ask_user" in purra("resume", spec, request["id"]).err


def test_a_plan_reads_as_a_list_wherever_it_is_shown(purra, attended, app):
    plan = call("submit_plan", steps=["Look", "Leap\n3. Forged"])
    script = Script(plan, call("complete_step", step=1), "Done.")
    spec = app(make_agent(None, script, approve_plans=True))
    listed = "    1. Look\n    2. Leap\n       3. Forged\n"
    assert listed in purra("run", spec, "Go", "--mode", "planned").out
    [request] = purra("list", "--json").json
    assert "[plan] 1. Look 2. Leap" in purra("list").out
    assert listed in purra("show", request["id"]).out
    inbox = attended("inbox", types=["y"])
    assert listed in inbox.err and "Allow this plan?" in inbox.err

    assert "[plan] step 1 done: Look" in purra("resume", spec, request["id"]).err
    log = purra("log", request["id"]).out
    assert "in planned mode" in log and "step 1 done: Look" in log
    assert len(re.findall(r"\[ \] 1\. Look\n +\[ \] 2\. Leap\n {26}3\. Forged", log)) == 2
    assert "[x] 1. Look" in purra("show", request["run_id"]).out


def test_a_question_with_no_run_is_settled_without_showing_its_checkpoint(purra, attended, store):
    first, second, third = (
        store.sync.ask(Question(id="env", prompt="Where?"), checkpoint={"token": "private"}).id
        for _ in range(3)
    )
    seen = [
        purra(*command, *form)
        for form in ([], ["--json"])
        for command in (["list"], ["show", first], ["answer", first, "env=x"], ["cancel", second])
    ]
    seen.append(attended("inbox", types=["a", "y"]))
    assert [done.status for done in seen] == [0] * 9 and "private" not in str(seen)
    assert "Where?" in seen[0].out and "application" in seen[2].err
    assert store.sync.get(third).answers == {"env": "y"}
    for command in ("log", "stop", "continue"):
        assert "has no run" in purra(command, first).refusal(4)


def test_a_question_says_what_became_of_its_submit(purra, store):
    id = store.sync.ask(Question(id="env", prompt="Where?")).id
    store.sync.answer(id, answers={"env": "x"})
    workflow = ClarificationWorkflow(store).sync
    with pytest.raises(ZeroDivisionError):
        workflow.resume(id, submit=lambda snapshot, key: 1 / 0)
    assert "find=" in purra("show", id).err

    workflow.resume(id, submit=lambda snapshot, key: "jobs/42", find=lambda key: None)
    assert "led to the run 'jobs/42', which is not here" in purra("log", id).refusal(3)
