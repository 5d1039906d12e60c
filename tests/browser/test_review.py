"""Deciding several approvals together, in Chromium with a real server and a real worker."""

import re

from playwright.sync_api import expect

from purra_interaction import Question, Worker
from tests.browser.helpers import MARKUP, aside, click, unfold
from tests.support import Script, make_agent
from tests.support.gated import pay, payer
from tests.web.helpers import TOKEN


def waiting(store, ledger, *names):
    """A worker, and its run's requests: a payment to each name."""
    agent = make_agent(store, Script([pay(name) for name in names], "Done."), payer(ledger))
    aside(agent.sync.submit, "Pay them")
    aside((worker := Worker(agent)).sync.run_until_idle)
    return worker, aside(store.sync.list_pending)


def test_only_what_was_shown_and_left_ticked_is_approved_and_each_outcome_is_told(page, store):
    ledger, long = [], f"{MARKUP} {'word ' * 900}end"
    worker, requests = waiting(store, ledger, long, "taken", "unticked", "unselected")
    page.goto(f"/?scope={store.scope}")
    for box in page.get_by_role("checkbox").all()[:3]:
        box.check()
    aside(store.sync.ask, Question("q", "Late?"))
    expect(page.locator("tbody tr")).to_have_count(5)  # the ticks outlast an update
    click(page, "Review selected")
    expect(page.locator(".reviewed")).to_have_count(3)
    assert "word " * 900 + "end" in page.locator(".reviewed").first.inner_text()
    assert page.locator(".injected").count() == 0
    page.get_by_role("checkbox").last.uncheck()
    page.keyboard.press("Enter")  # which must not approve
    aside(store.sync.deny, requests[1].id, by="on-call")
    click(page, "Allow each ticked call once")
    told = ["Stored Approved by support", "Not stored.*Denied by on-call"]
    expect(page.locator(".reviewed header")).to_have_text([re.compile(t, re.S) for t in told])

    page.get_by_role("link", name="Back to the inbox").click()
    page.get_by_role("link", name="Review the 2 approvals on this page").click()
    unfold(page, "Deny")
    page.get_by_label("Reason").fill("Not today")
    click(page, "Deny each ticked call")
    expect(page.locator("h1")).to_contain_text("2 of 2 stored")
    assert aside(store.sync.get, requests[3].id).decision.reason == "Not today"
    aside(worker.sync.run_until_idle)
    assert ledger == [(long, 1)]


def test_with_no_script_a_lapsed_session_stores_nothing_and_keeps_the_selection(site, store):
    browser, _, url = site
    ledger = []
    worker, _ = waiting(store, ledger, "a", "b")
    with browser.new_context(base_url=url, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"/sign-in?token={TOKEN}&next=/%3Fscope={store.scope}")
        for box in page.get_by_role("checkbox").all():
            box.check()
        click(page, "Review selected")
        expect(page.locator(".reviewed")).to_have_count(2)
        context.clear_cookies()
        click(page, "Allow each ticked call once")
        expect(page.get_by_role("alert")).to_contain_text("was not stored")
        page.get_by_label("Token").fill(TOKEN)
        click(page, "Sign in")
        page.get_by_role("button", name="Allow each ticked call once").dblclick()
        expect(page.locator("h1")).to_contain_text("2 of 2 stored")
    aside(worker.sync.run_until_idle)
    assert sorted(ledger) == [("a", 1), ("b", 1)]
