"""What the tests of a request's form share."""

import json
import re

import pytest
from playwright.sync_api import expect

from purra_interaction import Worker
from tests.browser.helpers import aside
from tests.support import make_agent


def work(agent):
    aside(Worker(agent).sync.run_until_idle)


def paused(store, script, *tools, **options):
    """The agent, and the path of the request that its new run waits on."""
    agent = make_agent(store, script, *tools)
    aside(agent.sync.submit, "Go", **options)
    work(agent)
    return agent, f"/requests/{aside(store.sync.list_pending)[-1].id}"


def answers(page, agent, script):
    expect(page.locator(".outcome")).to_have_text("Answered by support")
    work(agent)
    return json.loads(script.results[0].content)["answers"]


def retype(control, text):
    control.clear()
    control.press_sequentially(text)


def is_refused(control, typed, why):
    expect(control).to_have_accessible_description(re.compile(why))
    expect(control).to_have_value(typed)


def edit(page, path):
    page.goto(path)
    page.get_by_role("link", name="Edit").click()
    expect(page.locator(".editors")).to_be_visible()


@pytest.fixture
def plain(site, context):
    """A page with no JavaScript."""
    browser, _, url = site
    options = {"storage_state": context.storage_state(), "java_script_enabled": False}
    with browser.new_context(base_url=url, **options) as scriptless:
        yield scriptless.new_page()


@pytest.fixture(params=["page", "plain"])
def either(request):
    return request.getfixturevalue(request.param)
