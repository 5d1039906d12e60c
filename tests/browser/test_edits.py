"""Editing a call in Chromium: what runs is what the person meant."""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from playwright.sync_api import expect
from pydantic import Field

from purra_interaction import tool
from tests.browser.forms import edit, is_refused, paused, retype, work
from tests.browser.forms import either as either
from tests.browser.forms import plain as plain
from tests.browser.helpers import aside, click
from tests.support import Script, call
from tests.support.gated import pay, payer

Euros = Annotated[Decimal, Field(gt=0, le=5000, decimal_places=2)]


def test_enter_in_an_edit_adds_no_newline_and_approves_nothing(page, store):
    ledger = []
    agent, path = paused(store, Script(pay("a"), "Done."), payer(ledger))
    edit(page, path)
    retype(page.get_by_label("amount"), "7\n")
    retype(page.get_by_label("to", exact=True), "bo\n")
    assert len(aside(store.sync.list_pending, state="waiting")) == 1
    click(page, "Allow once")
    expect(page.locator(".outcome")).to_contain_text("Approved")
    work(agent)
    assert ledger == [("bo", 7)]


def test_each_argument_has_its_own_control_and_is_read_as_an_answer_is(either, store):
    ran = []

    @tool(risk="high")
    def refund(
        euros: Euros,
        fee: Decimal,
        notify: bool,
        speed: Literal["slow", "fast"],
        items: Annotated[int, Field(le=9)],
        rate: float,
        day: date,
        tags: list[str],
        extra: dict[str, int],
        until: date | None = None,
        memo: str | None = "old",
    ):
        ran.append((euros, str(fee), notify, speed, items, rate, day, tags, extra, until, memo))

    given = {"euros": "10.00", "fee": "1.250", "notify": True, "speed": "slow", "items": 1}
    given |= {"rate": 0.5, "day": "2027-01-02", "tags": ["a"], "extra": {"a": 1}}
    agent, path = paused(store, Script(call("refund", **given), "Done."), refund)
    edit(either, path)

    def control(name):
        return either.locator(".editors").get_by_label(re.compile(rf"^{name}\b"))

    control("notify").select_option(label="No")
    control("speed").select_option(label="fast")
    for name, text in {"rate": "1,5", "day": "3 Feb 2027", "tags": "x, y\nz\n", "memo": ""}.items():
        control(name).fill(text)
    for name, typed, why, mended in (
        ("euros", "5,000.01", "at most 5000", "1"),
        ("euros", "1.005", "2 digits after the point", "1,200.00"),
        ("items", "10", "at most 9", "9"),
        ("until", "04/31/2027", "not a day", ""),
    ):
        control(name).fill(typed)
        click(either, "Allow once")
        is_refused(control(name), typed, why)
        control(name).fill(mended)
    click(either, "Allow once")
    expect(either.locator(".outcome")).to_contain_text("Approved")
    work(agent)
    day, tags = date(2027, 2, 3), ["x, y", "z"]
    assert ran == [(1200, "1.250", False, "fast", 9, 1.5, day, tags, {"a": 1}, None, None)]


def test_text_of_several_lines_keeps_its_own_ends_and_gains_no_newline(page, store):
    ledger = []
    agent, path = paused(store, Script(pay("  one\ntwo\n"), "Done."), payer(ledger))
    edit(page, path)
    page.get_by_label("to", exact=True).fill("\n  one\nthree\n\n")
    click(page, "Allow once")
    expect(page.locator(".outcome")).to_contain_text("Approved")
    work(agent)
    assert ledger == [("  one\nthree\n", 1)]


def test_an_edit_is_shown_if_someone_else_decided_first(plain, store):
    edit(plain, paused(store, Script(pay()), payer([]))[1])
    plain.get_by_label("amount").fill("77")
    aside(store.sync.deny, aside(store.sync.list_pending)[0].id)
    click(plain, "Allow once")
    expect(plain.locator(".typed dd")).to_have_text("77")
