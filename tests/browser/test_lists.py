"""Finding work in the lists, in Chromium with a real server and a real worker."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from purra_interaction import Approval, Budgets, ModelError, Preset, Question, Retry, Worker
from purra_interaction.web.pages import listing
from tests.browser.helpers import aside, click, phase_is, unfold
from tests.support import Script, make_agent
from tests.support.gated import pay, payer
from tests.web.helpers import TOKEN

EXAMPLE = Path(__file__).parents[2] / "examples" / "fastapi_tenants.py"


@pytest.fixture
def plain(site):
    """A page with no JavaScript, signed out."""
    browser, _, url = site
    with browser.new_context(base_url=url, java_script_enabled=False) as context:
        yield context.new_page()


def work(store, step, *tools, prompt="Go", **options):
    agent = make_agent(store, Script(step, "Done."), *tools)
    aside(agent.sync.submit, prompt, **options)
    aside(Worker(agent).sync.run_until_idle)


def rows_are(page, *words):
    expect(page.locator("tbody tr")).to_have_text([re.compile(word, re.S) for word in words])


@pytest.mark.parametrize("path", ["/", "/runs"])
def test_a_list_is_searched_filtered_and_sorted_with_no_script(plain, store, path):
    for item, risk, team in (("lamp", "high", "a"), ("desk", "medium", "a"), ("sofa", "high", "b")):
        tool = payer([], risk=risk, needs_approval=True)
        work(store, pay(), tool, prompt=f"Refund the {item}", labels={"team": team})
    plain.goto(f"{path}?scope={store.scope}&risk=high")
    plain.get_by_label("Token").fill(TOKEN)
    click(plain, "Sign in")
    expect(plain.locator("tbody tr")).to_have_count(2)
    for order, words in (("Newest first", ("sofa", "lamp")), ("Oldest first", ("lamp", "sofa"))):
        plain.get_by_label("Sort").select_option(label=order)
        click(plain, "Filter")
        rows_are(plain, *words)
    plain.get_by_role("link", name="team=a").click()
    rows_are(plain, "lamp.*High risk")
    plain.get_by_label("Risk").select_option(label="Any risk")
    plain.get_by_label("Search").fill("DESK refund")
    click(plain, "Filter")
    rows_are(plain, "desk")

    plain.get_by_label("From").fill("soon")
    click(plain, "Filter")
    expect(plain.get_by_role("alert")).to_contain_text("Give a date such as")
    expect(plain.get_by_label("Search")).to_have_value("DESK refund")
    plain.get_by_label("From").fill("1d")
    plain.get_by_label("Search").fill("")
    click(plain, "Filter")
    plain.get_by_role("link", name="Remove the label team=a").click()
    rows_are(plain, "lamp", "desk", "sofa")


def test_a_row_has_the_summary_the_task_the_whole_amount_and_the_runs_deadline(page, store):
    tool = payer([], needs_approval=Approval(summary="A payment to a new supplier"))
    prompt = "Pay the deposit".ljust(74, "!") + " 1 250 000 euros"
    step = pay("a very long name " * 30, amount=1250000)
    work(store, step, tool, prompt=prompt, budgets=Budgets(deadline=9000))
    page.goto(f"/?scope={store.scope}")
    row = page.locator("tbody tr")
    for words in ("new supplier", "amount=1250000)", "!…", "2h to the run\u2019s deadline"):
        expect(row).to_contain_text(words)
    for width in (1100, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert row.locator(".code").evaluate("e => e.scrollWidth <= e.clientWidth")


def test_the_count_is_of_every_page_even_on_one_that_has_emptied(page, store, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 2)
    for name in "abc":
        work(store, pay(name), payer([]))
    page.goto(f"/?scope={store.scope}")
    expect(page.locator("h1")).to_contain_text("3 waiting")
    page.get_by_role("link", name="Next page").click()
    rows_are(page, 'to="c"')
    aside(store.sync.deny, aside(store.sync.list_pending)[-1].id)
    expect(page.get_by_text("No more on this page")).to_be_visible()
    expect(page.locator("h1")).to_contain_text("2 waiting")
    expect(page).to_have_title(re.compile(r"^\(2\) Inbox"))


def test_the_overview_leads_to_parked_blocked_and_queued_runs(page, store):
    def rate_limited(request):
        raise ModelError("Slow down", kind="rate_limit", retry_after=900)

    agent = make_agent(store, Script(rate_limited), retry=Retry(give_up_after=None))
    aside(agent.sync.submit, "First turn", conversation="chat")
    aside(agent.sync.submit, "Second turn", conversation="chat", when_busy="queue")
    old, new = (make_agent(store, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    aside(old.sync.submit, "Old code")
    aside(Worker([agent, new]).sync.run_until_idle)
    aside(store.sync.ask, Question("q", "Which?"))
    for figure, row in {
        "1 Waiting for the model": "First turn.*rate-limited. The next try is in [0-9]+m",
        "1 Waiting for its turn": "Second turn.*after the earlier turns of chat",
        "1 Blocked": "Old code.*No worker can continue it",
        "1 Question": "Which",
    }.items():
        page.goto(f"/overview?scope={store.scope}")
        page.get_by_role("link", name=figure).click()
        rows_are(page, row)


def test_the_inbox_and_the_audit_trail_say_what_was_decided(page, start, store):
    page.goto(start(Script(pay("acme", amount=70), "Done."), payer([])))
    phase_is(page, "Waiting for you")
    page.goto(f"/?scope={store.scope}")
    page.get_by_role("link", name="acme").click()
    click(page, "Allow once")
    expect(page.locator("#decided")).to_have_text('Approved by support · pay(to="acme", amount=70)')
    expect(page.get_by_label("Scope")).to_have_value(store.scope)
    page.locator("#decided a").click()
    phase_is(page, "Completed")
    page.goto(f"/audit?scope={store.scope}")
    rows_are(page, "Approved.*amount=70.*support", "Call ran.*paid acme")


@pytest.mark.parametrize("script", [True, False])
def test_a_double_click_never_revokes_the_next_grant(page, plain, store, script):
    for name in "abc":
        agent = make_agent(store, Script(pay()), payer([]), preset=Preset(name, "1"))
        aside(agent.sync.submit, "Go")
        aside(Worker(agent).sync.run_until_idle)
        aside(store.sync.approve, aside(store.sync.list_pending)[-1].id, remember="always")
    page = page if script else plain
    page.goto(f"/sign-in?token={TOKEN}&next=/grants")
    unfold(page, f"Revoke pay for a in {store.scope}")
    page.get_by_role("button", name="Yes, revoke").dblclick()
    expect(page.get_by_role("status")).to_contain_text("Revoked by support: pay for a")
    expect(page.get_by_role("button", name="Yes, revoke")).to_have_count(0)
    page.mouse.down(click_count=2)  # a second click that comes after the page has changed
    page.mouse.up(click_count=2)
    assert [grant.preset_id for grant in aside(store.sync.grants)] == ["b", "c"]


def test_the_tenants_example_opens_in_a_plain_browser(plain, tmp_path):
    command = [sys.executable, EXAMPLE, "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().removeprefix("north: ").strip()
            plain.goto(link.partition("?")[0])
            expect(plain.locator("main")).to_contain_text("Open one of the links")
            plain.goto(link)
            while not plain.locator("tbody tr").count():
                plain.reload()
            rows_are(plain, "Refund order 1 of north")
            plain.get_by_role("link", name="refund(amount=40)").click()
            click(plain, "Allow once")
            expect(plain.locator("main")).to_contain_text("Approved by support at north")
        finally:
            server.terminate()
