import re
import threading

import pytest
from rich.cells import cell_len

from purra_interaction import Budgets, Event, Reply, tool
from purra_interaction.cli import lookups
from purra_interaction.cli.output.events import EventFormatter
from purra_interaction.domain.types import events
from purra_interaction.domain.types.runs import PlanStep
from tests.cli.helpers import a_doubt, an_approval, charge, deploy, pause_on
from tests.support import Script, ask, call, make_agent

pytestmark = pytest.mark.on("sqlite")

HOSTILE = "[bold]x[/] \x1b[2J\x9b\r\x07\u202e\u2066\ud800\nState  forged"


def test_json_is_the_public_view(purra, store, question):
    assert purra("list", "--json").json == [store.public_view(question)]
    assert purra("show", question.id, "--json").json == store.public_view(question)
    stored = store.sync.get_run(question.run_id).sync.events()
    assert purra("log", question.id, "--json").json == [event.to_json() for event in stored]


def test_listings_are_whole_or_say_that_they_are_not(purra, store, monkeypatch):
    monkeypatch.setattr(lookups, "PAGE", 2)
    requests = [pause_on(store, ask()) for _ in range(5)]
    ids, run_ids = [r.id for r in requests], [r.run_id for r in requests]
    for command, everything, two in (("list", ids, ids[:2]), ("runs", run_ids, run_ids[-2:])):
        assert [item["id"] for item in purra(command, "--json").json] == everything
        cut = purra(command, "--json", "--limit", "2")
        assert [item["id"] for item in cut.json] == two and "--limit" in cut.err
        assert purra(command, "--limit", "5").err == ""


def test_listings_cover_every_scope_unless_filtered(purra, reopen, question):
    other = pause_on(reopen(scope="acme"), call("deploy", env="x"), deploy)
    assert question.id in purra("list").out and "acme" in purra("list").out
    for only in (["--scope", "acme"], ["--kind", "approval"]):
        assert [item["id"] for item in purra("list", *only, "--json").json] == [other.id]
    assert "No matching" in purra("list", "--state", "ready").err
    assert "No matching" in purra("runs", "--status", "failed").err


def test_show_gives_the_task_and_what_the_model_said(purra, store):
    request = pause_on(store, Reply("Tests pass.", [ask(choices=["a", "b"], default="b")]))
    shown = purra("show", request.id).out
    for text in ("Ship it", "Tests pass.", "env: Which environment?", "a, b; suggested: b"):
        assert text in shown
    run = purra("show", request.run_id)
    assert "1 model call" in run.out and f"answer {request.id}" in run.err


def test_every_kind_of_request_is_listed_shown_and_logged(purra, store):
    spent = Budgets(max_model_calls=0, on_exhausted="ask")
    for request, text in [
        (pause_on(store, call("deploy", env="prod"), deploy), 'env="prod"'),
        (pause_on(store, call("charge", cents=5), charge), "cents=5"),
        (pause_on(store, "Hi.", budgets=spent), "Out of model calls: 0 of 0 used."),
    ]:
        for command in (["list"], ["show", request.id], ["log", request.id]):
            assert text in purra(*command).out
        assert f"kind {request.kind}" in purra("answer", request.id, "a=b").refusal(4)


def test_the_log_says_who_allowed_what_and_what_ran(purra, store):
    request = pause_on(store, call("deploy", env="prod"), deploy)
    store.sync.approve(request.id, arguments={"env": "test"}, by="audit")
    agent = make_agent(store, Script("", "long " * 200 + "end"), deploy)
    store.sync.resume(agent, request.id).sync.result()
    log = purra("log", request.run_id).out
    assert re.search(r'\d\d:\d\d:\d\d .* approved by audit: changed env="prod" to env="test"', log)
    assert 'started deploy(env="test", replicas=1) [HIGH RISK, approved]' in log
    assert "more characters" in log and "long end" in purra("log", request.run_id, "--full").out


def test_the_log_cuts_nothing_that_a_person_decided_on(purra, store):
    before, after = ("x" * 500 + end for end in ("before", "after"))
    request = an_approval(store, before)
    store.sync.approve(request.id, arguments={"env": after})
    store.sync.resume(make_agent(store, Script("", "Done."), deploy), request.id).sync.result()
    log = purra("log", request.id).out
    assert log.count(before) == log.count(after) == 2
    assert "The model's reason: Tests pass." in log


def test_the_log_does_not_pass_off_a_persons_word_as_a_tools_result(purra, store):
    denied, doubt = an_approval(store), a_doubt(store)
    purra("deny", denied.id, "--reason", "Friday")
    purra("reconcile", doubt.id, "done", "--result", "ch_1")
    for request in (denied, doubt):
        agent = make_agent(store, Script("", "Done."), deploy, charge)
        store.sync.resume(agent, request.id).sync.result()
    log = purra("log", denied.id).out
    assert 'denied by ops: reason "Friday"' in log and "deploy was not run" in log
    assert "charge was closed on a person's word: ch_1" in purra("log", doubt.id).out


def test_an_approval_shows_what_will_run_why_and_at_what_risk(purra, store):
    request = an_approval(store)
    shown = purra("show", request.id)
    for text in ("this runs: deploy (HIGH RISK)", 'env="prod"', "replicas=1", "reason: Tests pass"):
        assert text in shown.out
    assert f"approve {request.id}" in shown.err and f"deny {request.id}" in shown.err
    assert "[HIGH RISK] deploy(" in purra("list").out
    purra("approve", request.id, "--arguments", '{"replicas": 3}')
    assert "changed replicas=1 to replicas=3" in purra("show", request.id).out
    assert "replicas=3" in purra("list").out


def test_a_call_that_may_still_be_running_is_marked(purra, store):
    release = threading.Event()

    @tool(timeout=0.01)
    def slow() -> None:
        """Hang."""
        release.wait()

    running, ended = pause_on(store, call("slow"), slow), a_doubt(store)
    release.set()
    assert "MAY STILL BE RUNNING: slow" in purra("show", running.id).out
    assert "STILL" not in purra("show", ended.id).out
    assert purra("list").out.count("[may still be running]") == 1
    assert "may still be running" in purra("reconcile", running.id, "retry").err


def test_a_models_reason_and_arguments_are_only_text(purra, store):
    request = pause_on(store, Reply(HOSTILE, [call("deploy", env=HOSTILE[:12])]), deploy)
    for command in (["list"], ["show", request.id], ["log", request.id], ["approve", request.id]):
        lines = purra(*command).out.split("\n")
        assert all(line.isprintable() and not line.startswith("State  forged") for line in lines)


def test_plans_warnings_children_and_unknown_events_are_logged(clock):
    class Novel(Event):
        type = "novel"

    base = {"seq": 1, "at": clock(), "run_id": "run_1", "agent_path": ("lead", "scout")}
    steps = (PlanStep(text="Look", done=True), PlanStep(text="Leap", done=False))
    for event, text in [
        (events.PlanChanged(steps, None, **base), "[ ] 2. Leap"),
        (events.PlanChanged(steps, 1, **base), "[scout] step 1 done: Look"),
        (events.BudgetWarning("max_total_tokens", 8e6, 1e7, **base), "8,000,000 of 10,000,000"),
        (Novel(**base), "novel"),
    ]:
        assert text in "\n".join(EventFormatter().lines(event))


def test_text_from_a_model_or_a_person_is_only_text(purra, store):
    request = pause_on(store, Reply(HOSTILE, [ask(prompt=HOSTILE)]), prompt=HOSTILE)
    store.sync.answer(request.id, answers={"env": HOSTILE}, by=HOSTILE)
    about_one = [[name, id] for name in ("show", "log") for id in (request.id, request.run_id)]
    for command in (["list"], ["runs"], *about_one):
        lines = purra(*command).out.split("\n")
        assert r"[bold]x[/] \x1b[2J\x9b\r\x07\u202e\u2066\ud800" in "".join(lines)
        assert all(line.isprintable() and not line.startswith("State  forged") for line in lines)
        assert purra(*command, "--json").out.isascii()
    assert purra("show", request.id, "--json").json["questions"][0]["prompt"] == HOSTILE


@pytest.mark.parametrize("command", ["list", "runs", "show", "log"])
def test_output_fits_80_columns_and_lines_up_with_cjk(purra, reopen, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    for scope, text in (("租户一", "@" + "部署到哪里" * 30), ("tenant-" * 9, "@" + "word " * 40)):
        request = pause_on(reopen(scope=scope), ask(prompt=text), prompt=text)
        lines = purra(command, *([request.id] if command in ("show", "log") else [])).out.split(
            "\n"
        )
        assert max(map(cell_len, lines)) <= 80
    if command == "list":  # at 80 columns, its texts are below its rows
        monkeypatch.setenv("COLUMNS", "600")
        lines = purra(command).out.split("\n")
    if command in ("list", "runs"):
        starts = {cell_len(line.rpartition("  @")[0]) for line in lines[1:3]}
        assert len(starts) == 1 and 0 not in starts
