"""A request's card in Chromium: its form stores what the person meant, or says why not."""

import re

import pytest
from playwright.sync_api import expect

from purra_interaction import Budgets, Question
from tests.browser.forms import answers, is_refused, paused, retype
from tests.browser.forms import either as either
from tests.browser.forms import plain as plain
from tests.browser.helpers import aside, click
from tests.cli.helpers import charge
from tests.support import Script, ask, call
from tests.support.gated import pay, payer


def test_a_date_that_cannot_be_read_is_kept_beside_the_reason(either, store):
    questions = [
        {"id": "start", "prompt": "Start?", "type": "date"},
        {"id": "end", "prompt": "End?", "type": "date", "required": False},
    ]
    script = Script(call("ask_user", questions=questions), "Done.")
    agent, path = paused(store, script)
    either.goto(path)
    controls = start, end = either.get_by_label("Start?"), either.get_by_label("End?")
    for typed, why in (("04/31/2027", "not a day in the calendar"), ("12/25/26", "four digits")):
        for control in controls:
            retype(control, typed)
        click(either, "Send answers")
        for control in controls:
            is_refused(control, typed, why)
    retype(start, "12/25/2026")
    retype(end, "30 April 2027")
    click(either, "Send answers")
    assert answers(either, agent, script) == {"start": "2026-12-25", "end": "2027-04-30"}


def test_defaults_that_are_sent_untouched_arrive_unchanged(page, store):
    own = {"choices": ["Ops", "IT"], "allow_other": True}
    questions = [
        {"id": "teams", "type": "multi", **own, "default": ["Ops", "Sales", "HR"]},
        {"id": "odd", "type": "multi", **own, "default": ["Smith, J", "two\nlines"]},
        {"id": "one", **own, "default": "two\nlines"},
        {"id": "text", "default": "a\rb"},
    ]
    script = Script(call("ask_user", questions=[q | {"prompt": "?"} for q in questions]), "Done.")
    agent, path = paused(store, script)
    page.goto(path)
    click(page, "Send answers")
    assert answers(page, agent, script) == {q["id"]: q["default"] for q in questions}


def test_own_words_beside_a_ticked_choice_are_not_dropped(plain, store):
    script = Script(ask("to", "Where?", choices=["eu"], allow_other=True, default="eu"), "Done.")
    agent, path = paused(store, script)
    plain.goto(path)
    plain.get_by_label("Your own answer").fill("moon")
    click(plain, "Send answer")
    is_refused(plain.get_by_label("Your own answer"), "moon", "also")
    plain.get_by_role("radio", name="Something else").check()
    click(plain, "Send answer")
    assert answers(plain, agent, script) == {"to": "moon"}


def test_own_entries_of_a_multi_are_one_on_each_line(page, store):
    asked = ask("to", "Who?", type="multi", choices=["Ops"], allow_other=True, default=["HR"])
    script = Script(asked, "Done.")
    agent, path = paused(store, script)
    page.goto(path)
    page.get_by_label("HR").uncheck()
    page.get_by_label("Your own answers").fill("Smith, J\nSales\n")
    click(page, "Send answer")
    assert answers(page, agent, script) == {"to": ["Smith, J", "Sales"]}


def test_a_blank_amount_adds_nothing_to_a_budget(page, store):
    budgets = Budgets(max_model_calls=1, on_exhausted="ask")
    _, path = paused(store, Script(call("nothing"), "Done."), budgets=budgets)
    page.goto(path)
    page.get_by_label("How much to add").clear()
    click(page, "Allow more")
    is_refused(page.get_by_label("How much to add"), "", "Say how much")
    assert len(aside(store.sync.list_pending, state="waiting")) == 1


def test_a_card_says_what_is_allowed_when_it_ends_and_its_labels(page, store):
    options = {"budgets": Budgets(deadline=7000), "labels": {"order": "A7"}}
    page.goto(paused(store, Script(pay()), payer([]), **options)[1])
    allow = page.get_by_role("button", name="Allow for this run")
    expect(allow).to_have_accessible_description(re.compile("with any arguments"))
    expect(page.locator(".request h2")).to_contain_text(re.compile(r"\d+m left .* deadline"))
    expect(page.locator(".request")).to_contain_text("order=A7")


def test_what_is_to_be_approved_is_never_rendered_as_markdown(page, store):
    text = "to **bo** [bank](https://example.com) `x`\n\n| a |\n|---|"
    page.goto(paused(store, Script(pay(text)), payer([]))[1])
    assert page.locator(".request .arguments dd").first.inner_text() == text


def test_an_outcome_is_in_plain_words(page, store):
    page.goto(paused(store, Script(call("charge", cents=5), "Done."), charge)[1])
    page.get_by_label("Give it up").check()
    click(page, "Record the outcome")
    expect(page.locator(".outcome")).to_have_text("Given up by support")


def test_typed_text_outlasts_an_error_and_then_someone_elses_answer(either, store):
    request = aside(store.sync.ask, [Question("why", "Why?"), Question("n", "N?", type="integer")])
    either.goto(f"/requests/{request.id}")
    either.get_by_label("Why?").fill("A long story")
    click(either, "Send answers")
    is_refused(either.get_by_label("N?"), "", "Needs an answer")
    aside(store.sync.answer, request.id, answers={"why": "No idea", "n": 1})
    if either.evaluate("matchMedia('(scripting: none)').matches"):
        click(either, "Send answers")
        expect(either.locator(".typed")).to_contain_text("A long story")
    else:
        expect(either.locator(".outcome")).to_have_text("Answered")
        expect(either.get_by_label("Why?")).to_have_value("A long story")


@pytest.mark.parametrize(
    ("cause", "warning"),
    [("signed out", "not stored: you are signed out"), ("no reply", "may not")],
)
def test_a_warning_that_a_decision_was_not_stored_stays_until_dismissed(
    site, context, store, cause, warning
):
    browser, _, url = site
    request = aside(store.sync.ask, Question("why", "Why?"))
    with browser.new_context(base_url=url, storage_state=context.storage_state()) as own:
        page = own.new_page()
        page.clock.install()
        page.goto(f"/requests/{request.id}")
        page.get_by_label("Why?").fill("Because")
        if cause == "signed out":
            own.clear_cookies()
        else:
            page.route("**/answer", lambda route: route.abort())
        click(page, "Send answer")
        expect(page.locator("#trouble")).to_contain_text(warning)
        looks = []
        page.on("request", looks.append)
        while len(looks) < 2:  # a look begins only when the one before it has been shown
            page.clock.run_for(500)
        expect(page.locator("#trouble")).to_contain_text(warning)
        expect(page.get_by_label("Why?")).to_have_value("Because")
        click(page, "Dismiss")
        expect(page.locator("#trouble")).not_to_contain_text(warning)
    assert aside(store.sync.get, request.id).state == "waiting"
