import re

import pytest
from rich.cells import cell_len

from purra_interaction import Budgets, Event, OutcomeUnknown, Reply, tool
from purra_interaction.cli import lookups
from purra_interaction.cli.views.events import Timeline
from purra_interaction.domain import events
from purra_interaction.domain.runs import Step
from tests.cli.helpers import pause_on
from tests.support import Script, ask, call, make_agent

HOSTILE = "[bold]x[/] \x1b[2J\x9b\r\x07\u202e\u2066\ud800\nState  forged"


@tool(risk="high")
def deploy(env: str) -> str:
    """Deploy."""
    return f"deployed to {env}"


@tool
def charge(cents: int) -> str:
    """Charge a card."""
    raise OutcomeUnknown("the line dropped")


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
        (pause_on(store, "Hi.", budgets=spent), "max_model_calls is spent"),
    ]:
        for command in (["list"], ["show", request.id], ["log", request.id]):
            assert text in purra(*command).out
        assert f"kind {request.kind}" in purra("answer", request.id, "a=b").refusal(4)


def test_the_log_says_who_allowed_what_and_what_ran(purra, store):
    request = pause_on(store, call("deploy", env="prod"), deploy)
    store.sync.approve(request.id, arguments={"env": "test"}, by="grace")
    agent = make_agent(store, Script("", "long " * 200 + "end"), deploy)
    store.sync.resume(agent, request.id).sync.result()
    log = purra("log", request.run_id).out
    assert re.search(r'\d\d:\d\d:\d\d .* approved by grace: arguments changed to env="test"', log)
    assert 'started deploy(env="test") [high risk, approved]' in log
    assert "more characters" in log and "long end" in purra("log", request.run_id, "--full").out


def test_plans_warnings_children_and_unknown_events_are_logged(clock):
    class Novel(Event):
        type = "novel"

    base = {"seq": 1, "at": clock(), "run_id": "run_1", "agent_path": ("lead", "scout")}
    steps = (Step(text="Look", done=True), Step(text="Leap", done=False))
    for event, text in [
        (events.PlanChanged(steps, None, **base), "[ ] 2. Leap"),
        (events.PlanChanged(steps, 1, **base), "[scout] step 1 done: Look"),
        (events.BudgetWarning("max_total_tokens", 8e6, 1e7, **base), "8,000,000 of 10,000,000"),
        (Novel(**base), "novel"),
    ]:
        assert text in "\n".join(Timeline().lines(event))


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
    if command in ("list", "runs"):
        starts = {cell_len(line.rpartition("  @")[0]) for line in lines[1:3]}
        assert len(starts) == 1 and 0 not in starts
