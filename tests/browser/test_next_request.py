"""Going on to the next request after a decision, in Chromium."""

import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from purra_interaction import Question, Reply
from tests.browser.forms import edit, is_refused, paused
from tests.browser.forms import either as either
from tests.browser.forms import plain as plain
from tests.browser.helpers import aside, click
from tests.support import Script, ask
from tests.support.gated import pay, payer


def test_a_decision_leads_to_the_next_request_of_the_inboxs_filter(either, store):
    _, first = paused(store, Script(ask("a", "First?"), "Done."))
    paused(store, Script(pay()), payer([]))
    aside(store.sync.ask, Question("b", "Second?"))
    paused(store, Script(ask("c", "Third?", type="integer"), "Done."))
    query = urlencode({"scope": store.scope, "kind": "question"})
    either.goto(f"{first}?{urlencode({'inbox': query})}")
    for prompt in ("First?", "Second?"):
        either.get_by_role("textbox", name=prompt).fill("yes")
        click(either, "Send answer")
        expect(either.locator("#decided")).to_have_text(f"Answered by support · {prompt}")
    either.get_by_role("textbox", name="Third?").fill("many")
    click(either, "Send answer")
    is_refused(either.get_by_role("textbox", name="Third?"), "many", "not a number")
    either.get_by_role("textbox", name="Third?").fill("3")
    click(either, "Send answer")
    expect(either).to_have_url(re.compile(r"/\?kind=question&scope=\w+&decided=req_\w+$"))


def test_an_edit_keeps_the_place_in_the_inbox(page, store):
    _, path = paused(store, Script(pay()), payer([]))
    paused(store, Script(pay("second")), payer([]))
    edit(page, f"{path}?{urlencode({'inbox': f'scope={store.scope}'})}")
    page.get_by_label("amount").fill("2")
    click(page, "Allow once")
    expect(page.locator("#decided")).to_contain_text("changed amount=1 to amount=2")
    expect(page.locator(".waits")).to_contain_text("second")


def test_someone_who_follows_a_run_stays_on_it(page, store):
    _, path = paused(store, Script(pay(), "Done."), payer([]))
    aside(store.sync.ask, Question("b", "Another?"))
    page.goto(path)
    here = page.url
    click(page, "Allow once")
    expect(page.locator(".outcome")).to_have_text("Approved by support")
    assert page.url == here


def test_the_next_request_is_the_one_in_focus_though_its_run_has_others(page, store):
    _, first = paused(store, Script(pay("first")), payer([]))
    paused(store, Script(Reply(calls=[pay("older"), pay("old"), pay("new")])), payer([]))
    query = urlencode({"scope": store.scope, "sort": "newest"})
    page.goto(f"{first}?{urlencode({'inbox': query})}")
    click(page, "Allow once")
    for name in ("new", "old"):
        card = page.locator(".waits").filter(has=page.get_by_text(name, exact=True))
        expect(card).to_be_focused()
        card.get_by_role("button", name="Allow once").click()


def test_the_second_click_of_a_double_click_does_not_decide_the_next_request(plain, store):
    _, first = paused(store, Script(pay("first")), payer([]))
    paused(store, Script(pay("second")), payer([]))
    plain.goto(f"{first}?{urlencode({'inbox': f'scope={store.scope}'})}")
    click(plain, "Allow once")
    expect(plain.locator("#decided")).to_be_visible()
    button = plain.get_by_role("button", name="Allow once")
    # Played again and held at half a second, so that the machine's speed does not matter.
    devtools = plain.context.new_cdp_session(plain)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    plain.reload()
    assert button.evaluate(
        """button => {
            for (const each of button.getAnimations()) each.currentTime = 500;
            const { x, y } = button.getBoundingClientRect();
            return document.elementFromPoint(x + 20, y + 15).className === "actions";
        }"""
    )


def test_what_was_decided_is_not_cut_inside_an_amount_on_a_phone(page, store):
    _, path = paused(store, Script(pay(amount=84_000_000)), payer([]))
    paused(store, Script(pay("second")), payer([]))
    page.set_viewport_size({"width": 390, "height": 800})
    edit(page, f"{path}?{urlencode({'inbox': f'scope={store.scope}'})}")
    page.get_by_label("amount").fill("120,000,000")
    click(page, "Allow once")
    assert page.locator("#decided").evaluate("line => line.scrollWidth <= line.clientWidth")
