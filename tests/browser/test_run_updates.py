"""A run's page as it changes: what is downloaded, and what stays put."""

import threading

import pytest
from playwright.sync_api import expect

from purra_interaction import Budgets, tool
from tests.browser.helpers import aside, click, phase_is, unfold
from tests.browser.runs import Speaker, holder, worked
from tests.support import Script, ask, call, make_agent
from tests.support.gated import pay, payer

PARAGRAPH = "The order was **checked** against the ledger, and the totals agree. " * 3 + "\n\n"


@tool
def read(number: int) -> str:
    return f"Line of file {number}\n" * 200


def reads(count):
    return [call("read", number=number) for number in range(count)]


def top_of(locator):
    return pytest.approx(locator.bounding_box()["y"], abs=1.5)


def test_following_a_reply_after_300_calls_downloads_only_the_new_text(page, store):
    speaker = Speaker()
    with worked(page, make_agent(store, Script(*[reads(30)] * 10, speaker), read)):
        speaker.say(PARAGRAPH * 40)
        phase_is(page, "Streaming")
        assert len(page.reload().body()) < 200_000
        responses = []
        page.on("requestfinished", lambda request: responses.append(request.response()))
        for number in range(5):
            speaker.say(f"Finding {number}. {PARAGRAPH}")
            expect(page.get_by_text(f"Finding {number}.")).to_be_attached()
        sizes = [len(response.body()) for response in responses if "/runs/" in response.url]
        # The script asks at most 60 times in 15 s.
        assert len(sizes) >= 4 and max(sizes) * 60 < 300_000
        expect(page.locator(".call")).to_have_count(300)
        expect(page.locator(".output")).to_have_count(0)
        page.locator(".call > summary").last.click()
        expect(page.locator(".output")).to_contain_text("Line of file 29")


def test_a_page_that_followed_a_run_is_the_same_as_one_loaded_at_the_end(page, start):
    speaker, release = Speaker(), threading.Event()
    steps = call("submit_plan", steps=["Ask", "Pay"]), ask(), call("complete_step", step=1), pay()
    script = Script(*steps, call("hold"), speaker)
    page.goto(start(script, payer([]), holder(release), mode="auto"))
    page.get_by_label("Which environment?").fill("prod")
    click(page, "Send answer")
    click(page, "Allow once")
    phase_is(page, "Running hold")
    release.set()
    speaker.say("Title\n\n| a | b |")
    expect(page.get_by_text("| a | b |")).to_be_visible()
    speaker.say("\n|---|---|\n| 1 | 2 |")
    speaker.end()
    phase_is(page, "Completed")
    shape = "all => all.map(e => [e.localName, e.id, e.className, e.textContent.match(/\\S+/g)])"
    followed = page.locator("#timeline *").evaluate_all(shape)
    page.reload()
    assert followed == page.locator("#timeline *").evaluate_all(shape)


def test_the_end_is_followed_until_a_call_is_open_there_or_text_is_selected(page, start):
    speaker = Speaker()
    page.goto(start(Script(reads(40), speaker), read))

    def say(text):
        speaker.say(text)
        expect(page.locator(".markdown")).to_contain_text(text.split()[-1])

    say("First words")
    page.get_by_role("link", name="Latest step").click()
    say("\n\nOne\n\nTwo\n\nThree\n\nFollowed")
    expect(page.get_by_text("Followed")).to_be_in_viewport()

    page.get_by_text("Followed").dblclick(position={"x": 10, "y": 10})
    place = top_of(page.get_by_text("Followed"))
    say(" by more" + "\n\nMore" * 3 + " Selected")
    assert page.evaluate("getSelection().toString()") == "Followed"
    assert page.get_by_text("Followed").bounding_box()["y"] == place

    last = page.locator(".call").last
    last.locator("summary").click()
    expect(last.locator(".output")).to_be_visible()
    page.get_by_role("link", name="Latest step").click()
    page.evaluate("getSelection().empty()")
    place = top_of(last)
    say("\n\nMore" * 30 + " Opened")
    assert last.bounding_box()["y"] == place


def test_the_place_is_kept_after_stop_continue_and_back(page, start):
    page.goto(start(Script(reads(80), call("hold")), read, holder(threading.Event())))
    phase_is(page, "Running hold")
    page.locator(".call > summary").nth(3).click()
    expect(page.locator(".output")).to_be_visible()
    line = page.locator(".call").nth(40)
    line.evaluate("line => line.scrollIntoView({block: 'center'})")
    place = top_of(line)
    for button, phase in (("Stop", "Stopped"), ("Continue", "Running hold")):
        box = page.get_by_role("button", name=button).bounding_box()
        page.mouse.click(box["x"] + 9, box["y"] + 9)  # a locator's click may scroll by itself
        phase_is(page, phase)
        assert line.bounding_box()["y"] == place
    page.goto("/runs")
    page.go_back()
    expect(page.locator(".output")).to_be_visible()
    expect(line).to_be_in_viewport()
    assert line.bounding_box()["y"] == place


def test_an_open_call_gets_its_output_when_it_ends(page, start):
    release = threading.Event()
    page.goto(start(Script(call("hold"), "Done."), holder(release)))
    unfold(page, "hold")
    expect(page.locator(".arguments")).to_be_visible()
    release.set()
    expect(page.locator(".output")).to_have_text("held")


def test_updates_erase_neither_typing_nor_the_warning_that_it_was_not_stored(page, start, store):
    page.goto(start(Script([ask("a", "First?"), ask("b", "Second?")], "Done.")))
    page.route("**/answer*", lambda route: route.abort())
    page.get_by_label("First?").fill("mine")
    page.get_by_role("button", name="Send answer").first.click()
    expect(page.locator("#trouble")).to_contain_text("may not be stored")
    for request, id in zip(aside(store.sync.list_pending), "ab", strict=True):
        aside(store.sync.answer, request.id, answers={id: "theirs"})
    phase_is(page, "Completed")
    expect(page.get_by_label("First?")).to_have_value("mine")
    expect(page.locator("#trouble")).to_contain_text("may not be stored")
    click(page, "Dismiss")
    expect(page.locator("#trouble")).to_be_hidden()


def test_an_amount_being_typed_for_continue_survives_an_update(page, store):
    with worked(page, make_agent(store, Script("Hi.")), budgets=Budgets(max_model_calls=0)) as run:
        page.get_by_label("Model calls to add").fill("17")
        page.locator("h1").click()
        page.locator("#phase").evaluate("phase => phase.textContent = 'Outdated'")
        page.route("**/runs/*", lambda route: route.abort(), times=1)  # it then asks for the ages
        phase_is(page, "Failed")
        click(page, "Continue")
        phase_is(page, "Completed")
        assert aside(run.sync.info).budgets.max_model_calls == 17
