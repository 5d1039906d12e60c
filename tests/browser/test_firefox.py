"""The forms in Firefox. Playwright cannot drive Debian's build, so Marionette does."""

import json
import shutil
import subprocess
from datetime import date
from decimal import Decimal
from importlib.util import find_spec
from typing import Annotated, Literal

import pytest
from pydantic import Field

from purra_interaction import ALL_SCOPES, Budgets, open_store, tool
from purra_interaction.web.server import serving, token_app
from tests.browser.forms import paused, work
from tests.cli.helpers import charge
from tests.support import Script, call
from tests.support.prerequisites import require
from tests.support.workers import PATIENCE
from tests.web.helpers import TOKEN

PREFERENCES = {
    "marionette.port": 0,  # the system chooses one, which Firefox writes into the profile
    "network.dns.disabled": True,  # so that it reaches nothing but the test's server
    "network.proxy.type": 0,
}
ENTER = "\ue007"
ONCE_LOADED = """
const done = () => arguments[0]();
document.readyState === "complete" ? done() : window.addEventListener("load", done);
"""
# After a decision, the next request's buttons briefly take no clicks.
ONCE_CLICKABLE = """
const [element, done] = arguments;
Promise.allSettled(element.getAnimations().map((each) => each.finished)).then(() => done());
"""


class Firefox:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url

    def open(self, path):
        self.driver.navigate(self.url + path)

    def find(self, xpath):
        """Waits for it to appear, and for its page to load, which may scroll it."""
        found = self.driver.find_element("xpath", xpath)
        self.driver.execute_async_script(ONCE_LOADED)
        return found

    def control(self, label):
        return self.find(f"//*[@id=//label[starts-with(normalize-space(), '{label}')]/@for]")

    def type(self, label, keys):
        control = self.control(label)
        control.clear()
        control.send_keys(keys)

    def click(self, text):
        kinds = "self::button or self::a or self::label or self::option"
        found = self.find(f"//*[{kinds}][starts-with(normalize-space(), '{text}')]")
        self.driver.execute_async_script(ONCE_CLICKABLE, [found])
        found.click()

    def shows(self, style, text):
        """If the page replaces the element between finding it and looking at it, find it again."""
        from marionette_driver import Wait, errors

        xpath = f"//*[contains(@class, '{style}')][contains(., '{text}')]"
        wait = Wait(self.driver, PATIENCE, ignored_exceptions=errors.StaleElementException)
        return wait.until(lambda _: self.find(xpath).is_displayed())


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("web") / "purra.db", ALL_SCOPES).sync as opened:
        yield opened._target


@pytest.fixture
def store(everything, request):
    return everything.scoped(request.node.name)


@pytest.fixture(scope="module")
def firefox(everything, tmp_path_factory):
    found = shutil.which("firefox-esr") or shutil.which("firefox")
    program = require(found, "Firefox is not on the PATH. On Debian: apt install firefox-esr.")
    require(find_spec("marionette_driver"), "marionette-driver is missing. Install the dev extra.")
    from marionette_driver.marionette import Marionette
    from marionette_driver.wait import Wait

    profile = tmp_path_factory.mktemp("firefox")
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with (
        serving(token_app(everything, TOKEN, "support"), "127.0.0.1", 0) as port,
        subprocess.Popen(command) as process,
    ):
        try:
            written = profile / "MarionetteActivePort"
            chosen = Wait(None, 60, 0.1).until(lambda _: written.exists() and written.read_text())
            driver = Marionette("127.0.0.1", int(chosen))
            driver.start_session()
            driver.timeout.implicit = 30
            browser = Firefox(driver, f"http://127.0.0.1:{port}")
            browser.open(f"/sign-in?token={TOKEN}")
            yield browser
            driver.delete_session()
        finally:
            process.terminate()


def test_answers_are_stored_as_meant_or_refused(firefox, store):
    own = {"choices": ["Ops"], "allow_other": True}
    questions = [
        {"id": "day", "prompt": "Day?", "type": "date", "required": False},
        {"id": "teams", "prompt": "Who?", "type": "multi", **own, "default": ["Ops", "A", "B"]},
        {"id": "lead", "prompt": "Lead?", **own, "default": "Ops"},
        {"id": "note", "prompt": "Note?", "default": "a\rb"},
    ]
    script = Script(call("ask_user", questions=questions), "Done.")
    agent, path = paused(store, script)
    firefox.open(path)
    firefox.find("//input[@aria-label='Your own answer']").send_keys("Legal")
    for typed, why in (("04/31/2027", "not a day in the calendar"), ("12/25/26", "four digits")):
        firefox.type("Day?", typed + ENTER)
        assert firefox.shows("error", why)
        assert firefox.control("Day?").get_property("value") == typed
    firefox.type("Day?", "12/25/2026" + ENTER)
    assert firefox.shows("outcome", "Answered by support")
    work(agent)
    meant = {"day": "2026-12-25", "teams": ["Ops", "A", "B"], "lead": "Legal", "note": "a\rb"}
    assert json.loads(script.results[0].content)["answers"] == meant


def test_an_edit_runs_as_meant_and_enter_approves_nothing(firefox, store):
    ran = []

    @tool(risk="high")
    def refund(
        to: str, euros: Annotated[Decimal, Field(le=5000)], speed: Literal["slow", "fast"], on: date
    ):
        ran.append((to, str(euros), speed, on))

    asked = call("refund", to="al", euros="10", speed="slow", on="2027-01-02")
    agent, path = paused(store, Script(asked, "Done."), refund)
    firefox.open(path)
    firefox.click("Edit")
    firefox.type("to", "bo" + ENTER)
    firefox.click("fast")
    firefox.type("euros", "5,000.01")
    firefox.click("Allow once")
    assert firefox.shows("error", "at most 5000")
    firefox.type("euros", "1,200.00")
    firefox.click("Allow once")
    assert firefox.shows("outcome", "Approved by support")
    work(agent)
    assert ran == [("bo", "1200.00", "fast", date(2027, 1, 2))]


def test_a_budget_needs_an_amount_and_leads_on_to_an_unknown_outcome(firefox, store):
    budgets = Budgets(max_model_calls=1, on_exhausted="ask")
    _, path = paused(store, Script(call("nothing"), "Done."), budgets=budgets)
    paused(store, Script(call("charge", cents=5), "Done."), charge)
    firefox.open(f"{path}?inbox=scope%3D{store.scope}")
    firefox.type("How much to add", ENTER)
    assert firefox.shows("error", "Say how much")
    firefox.type("How much to add", "3" + ENTER)
    firefox.click("Give it up")
    assert "adding 3 to the limit on model calls" in firefox.find("//*[@id='decided']").text
    firefox.click("Record the outcome")
    assert firefox.shows("stored", "Given up by support")
