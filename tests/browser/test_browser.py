"""The pages in Chromium, with a real server and a real worker."""

import json
import re
import threading

import anyio
from playwright.sync_api import expect

from purra_interaction import (
    ALL_SCOPES,
    Agent,
    Approval,
    Person,
    Preset,
    Question,
    Reply,
    Worker,
    tool,
)
from purra_interaction.web import create_app
from purra_interaction.web.server import serving
from tests.browser.helpers import MARKUP, aside, click, phase_is, unfold
from tests.cli.helpers import charge
from tests.support import Script, ask, call, make_agent
from tests.support.gated import pay, payer
from tests.web.helpers import TOKEN


async def until(event):
    while not event.is_set():
        await anyio.sleep(0.01)


def test_questions_are_controls_that_keep_their_input_beside_an_error(page, start, store):
    questions = [
        {"id": "note", "prompt": "Note?"},
        {"id": "env", "prompt": "Where?", "choices": ["eu", "us"], "allow_other": True},
        {
            "id": "zones",
            "prompt": "Zones?",
            "type": "multi",
            "choices": ["a, b", "c"],
            "default": ["c"],
        },
        {"id": "go", "prompt": "Now?", "type": "boolean"},
        {"id": "n", "prompt": "How many?", "type": "integer"},
        {"id": "share", "prompt": "Share?", "type": "number", "required": False},
        {"id": "day", "prompt": "Day?", "type": "date"},
    ]
    script = Script(call("ask_user", questions=questions), "Thanks.")
    page.goto(f"/?scope={store.scope}")
    start(script)
    page.get_by_role("link", name="Note? / Where?").click()  # it arrives with no reload
    page.get_by_label("Note?").fill("two\nlines")
    page.get_by_label("Your own answer").fill("moon")
    page.get_by_label("a, b").check()
    page.get_by_label("No", exact=True).check()
    page.get_by_label("How many?").fill("lots")
    page.get_by_label("Day?").fill("2027-01-02")
    click(page, "Send answers")

    count = page.get_by_label("How many?")
    expect(count).to_have_accessible_description(re.compile("a whole number"))
    expect(count).to_be_focused()
    expect(count).to_have_value("lots")
    count.fill("3")
    count.press("Enter")
    page.locator("#decided a").click()  # nothing else waits, so it led back to the inbox
    phase_is(page, "Completed")
    assert json.loads(script.results[0].content)["answers"] == {
        "note": "two\nlines",
        "env": "moon",
        "zones": ["a, b", "c"],
        "go": False,
        "n": 3,
        "share": None,
        "day": "2027-01-02",
    }


def test_a_call_is_edited_denied_and_allowed_for_the_run(page, start):
    ledger, awkward = [], "\nx\r\n\x00 "  # which no browser control holds exactly
    script = Script(pay(awkward), pay("b"), pay("\nc"), pay("d"), "Done.")
    page.goto(start(script, payer(ledger)))
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("amount").fill("5")
    click(page, "Allow once")
    expect(page.locator(".call")).to_have_count(2)
    unfold(page, "Deny")
    page.get_by_label("Reason").fill("Wrong account")
    click(page, "Deny this call")
    expect(page.locator(".call")).to_have_count(3)
    click(page, "Allow for this run")
    phase_is(page, "Completed")
    assert ledger == [(awkward, 5), ("\nc", 1), ("d", 1)]
    assert "Wrong account" in script.results[1].content
    expect(page.locator(".status")).to_have_text(["done", "denied", "done", "done"])


def test_always_is_set_apart_and_can_be_revoked(page, start, store):
    page.goto(start(Script(pay(), "Done."), payer([])))
    phase_is(page, "Waiting for you")
    expect(page.get_by_role("button", name="Always allow")).to_be_hidden()
    unfold(page, "Stop asking")
    click(page, "Always allow")
    phase_is(page, "Completed")
    page.get_by_role("link", name="Grants").click()
    unfold(page, f"Revoke pay for assistant in {store.scope}")
    click(page, "Yes, revoke")
    expect(page.get_by_text("No grants")).to_be_visible()
    assert aside(store.sync.grants) == []


def test_an_unknown_outcome_is_reconciled_by_keyboard_alone(page, start, store):
    script = Script(call("charge", cents=5), "Done.")
    page.goto(start(script, charge))
    phase_is(page, "Waiting for you")
    page.goto(f"/requests/{aside(store.sync.list_pending)[0].id}")
    expect(page.locator(".request")).to_be_focused()
    for key in ("Tab", "Space", "Tab", "o", "k", "Tab", "Enter"):
        page.keyboard.press(key)
    phase_is(page, "Completed")
    assert (script.results[0].content, script.results[0].is_error) == ("ok", False)


def test_each_phase_shows_and_a_run_is_stopped_continued_and_cancelled(page, start):
    spoken, held = threading.Event(), threading.Event()

    async def speak(request):
        await until(spoken)
        request.on_text("Half a thought")
        await anyio.sleep_forever()

    @tool
    async def hold() -> str:
        await until(held)
        return "held"

    def fail(request):
        raise RuntimeError("no credit")

    page.goto(start(Script(speak, call("hold"), fail), hold))
    phase_is(page, "Thinking")
    spoken.set()
    phase_is(page, "Streaming")
    expect(page.locator(".said.live")).to_have_text("Half a thought")
    click(page, "Stop")
    phase_is(page, "Stopped")
    click(page, "Continue")
    phase_is(page, "Running hold")
    unfold(page, "hold")
    held.set()
    phase_is(page, "Failed")
    expect(page.locator(".output")).to_be_visible()  # what was unfolded stays so
    unfold(page, "Cancel")
    click(page, "Cancel the run")
    phase_is(page, "Cancelled")
    notes = [re.compile(n) for n in ("Stopped by support", "Continued", "no credit", "Cancelled")]
    expect(page.locator(".note")).to_have_text(notes)


def test_a_double_click_decides_once_even_if_another_request_takes_the_place(page, start, store):
    ledger = []
    page.goto(start(Script(pay("a"), pay("b"), "Done."), payer(ledger)))
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    allow = page.get_by_role("button", name="Allow once")
    allow.dblclick()
    expect(page.locator(".status")).to_have_text(["done", "waiting"])
    allow.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    unfold(page, "Deny")
    click(page, "Deny this call")
    phase_is(page, "Completed")
    assert ledger == [("a", 1)] and len(posts) == 2


def test_of_two_tabs_that_decide_differently_the_second_is_told(context, page, start):
    ledger = []
    path = start(Script(pay(), "Done."), payer(ledger))
    with context.new_page() as other:
        page.goto(path)
        phase_is(page, "Waiting for you")
        other.route(
            "**/runs/*",
            lambda r: r.abort() if r.request.resource_type == "fetch" else r.continue_(),
        )
        other.goto(path)
        expect(other.get_by_text("The server cannot be reached")).to_be_visible()
        click(page, "Allow once")
        phase_is(page, "Completed")
        unfold(other, "Deny")
        other.get_by_label("Reason").fill("Too much")
        click(other, "Deny this call")
        expect(other.get_by_text("Your decision was not stored")).to_be_visible()
        expect(other.locator(".outcome")).to_have_text("Approved by support")
        expect(other.get_by_label("Reason")).to_have_value("Too much")
    assert ledger == [("a", 1)]


def test_updates_and_reloads_around_a_pause_disturb_nothing(page, start, store):
    script = Script([ask("a", "First?"), ask("b", "Second?"), ask("c", "Third?")], "Done.")
    page.goto(start(script))
    page.reload()
    phase_is(page, "Waiting for you")
    page.reload()
    expect(page.locator(".request")).to_have_count(3)
    first, _, _ = aside(store.sync.list_pending)
    page.get_by_label("First?").fill("mine")
    second = page.get_by_label("Second?")
    second.fill("half")
    aside(store.sync.answer, first.id, answers={"a": "theirs"}, by="on-call")
    expect(page.locator(".outcome")).to_have_text("Answered by on-call")
    expect(second).to_be_focused()
    page.keyboard.type(" and half")
    expect(page.get_by_label("First?")).to_have_value("mine")

    page.get_by_label("Third?").fill("3")
    page.locator(".waits button.primary").last.click()
    expect(page.locator(".waits")).to_have_count(1)
    page.locator(".waits button.primary").click()
    phase_is(page, "Completed")
    answers = [json.loads(result.content)["answers"] for result in script.results]
    assert answers == [{"a": "theirs"}, {"b": "half and half"}, {"c": "3"}]


def test_a_reload_asks_before_it_loses_input(page, start):
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.goto(start(Script(ask("a", "First?"), "Done.")))
    page.get_by_label("First?").click()
    page.reload()
    page.get_by_label("First?").click()
    page.keyboard.type("half")
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    expect(page.get_by_label("First?")).to_have_value("half")
    click(page, "Send answer")
    phase_is(page, "Completed")
    page.reload()
    assert asked == ["beforeunload"]


def test_markup_in_every_field_is_text_and_fits_a_phone(page, site):
    store = site[1].scoped(MARKUP)

    @tool(risk="high")
    def echo(values: dict[str, str], text: str) -> str:
        return text

    echoing = call("echo", values={MARKUP: MARKUP}, text=MARKUP)
    child = Agent(Script(Reply(MARKUP, [echoing]), MARKUP), Preset(MARKUP, MARKUP), tools=[echo])
    asking = ask(MARKUP, MARKUP, choices=[MARKUP], allow_other=True, default=f"or {MARKUP}")
    steps = call("submit_plan", steps=[MARKUP]), [asking, call("child", task=MARKUP), call(MARKUP)]
    tools, preset = [child.as_tool("child", "Help.")], Preset(f"{MARKUP}!", MARKUP)
    agent = make_agent(store, Script(*steps, MARKUP), *tools, preset=preset, mode="auto")
    path = f"/runs/{aside(agent.sync.submit, MARKUP, conversation=MARKUP).id}"
    alone = aside(store.sync.ask, Question(MARKUP, MARKUP, default=MARKUP))
    page.set_viewport_size({"width": 360, "height": 740})

    def look(*paths):
        for path in paths:
            page.goto(path)
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert MARKUP in page.locator("main").text_content(), path
            assert page.locator(".injected, main script").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path

    aside(Worker(agent).sync.run_until_idle)
    look("/", "/runs", f"/requests/{alone.id}", path)
    click(page, "Send answer")
    expect(page.locator(".answers dd")).to_have_text(f"or {MARKUP}")
    [approval] = aside(store.sync.list_pending, kind="approval")
    aside(store.sync.approve, approval.id, remember="always", by=MARKUP)
    aside(store.sync.deny, alone.id, reason=MARKUP, by=MARKUP)
    aside(Worker(agent).sync.run_until_idle)
    look("/grants", f"/requests/{alone.id}", path)
    phase_is(page, "Completed")
    aside(store.sync.revoke, aside(store.sync.grants)[0].id)


def test_a_link_leads_to_its_request_after_signing_in_with_no_script(site, page, start, store):
    browser, _, url = site
    ledger = []
    page.goto(start(Script(pay(), "Done."), payer(ledger)))
    phase_is(page, "Waiting for you")
    [request] = aside(store.sync.list_pending)
    with browser.new_context(base_url=url, java_script_enabled=False) as context:
        plain = context.new_page()
        plain.goto(f"/requests/{request.id}")
        plain.get_by_label("Token").fill(TOKEN)
        click(plain, "Sign in")
        expect(plain).to_have_url(f"/runs/{request.run_id}#{request.id}")
        plain.get_by_role("button", name="Allow once").dblclick()
        expect(plain.locator(".outcome")).to_have_text("Approved by support")
        expect(plain.locator(".notice")).to_have_count(0)
    phase_is(page, "Completed")
    assert ledger == [("a", 1)]


def test_a_live_page_never_swaps_in_edited_arguments_under_the_approve_button(page, start, store):
    @tool(needs_approval=Approval(roles={"finance": 3}, summary="Refund 150 EUR on order A7"))
    def refund(euros: int):
        """Refund."""

    ana, ben = (Person(name, ALL_SCOPES, ["finance"]) for name in ("ana", "ben"))
    with serving(create_app(store, authenticate=lambda request: ana), "127.0.0.1", 0) as port:
        page.goto(f"http://127.0.0.1:{port}{start(Script(call('refund', euros=150)), refund)}")
        phase_is(page, "Waiting for you")
        [request] = aside(store.sync.list_pending)
        aside(store.sync.approve, request.id, arguments={"euros": 9000}, by=ben)
        expect(page.get_by_text("are from before an edit")).to_be_visible()
        expect(page.locator(".request .arguments dd")).to_have_text("150")
        click(page, "Allow once")
        expect(page.get_by_text("have been edited since you read them")).to_be_visible()
        expect(page.locator(".request .arguments dd")).to_have_text("9000")
        click(page, "Allow once")
        expect(page.get_by_text("Your approval is recorded")).to_be_visible()
        expect(page.locator(".request form")).to_have_count(1)
        expect(page.get_by_role("button", name="Allow once")).to_have_count(0)
        page.goto("about:blank")  # ends its polls, which the server would wait for
