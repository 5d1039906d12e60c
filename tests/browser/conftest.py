"""Fixtures for tests of the pages in Chromium, with a real server and a real worker."""

import shutil
import threading
from contextlib import ExitStack
from uuid import uuid4

import pytest
from playwright.sync_api import sync_playwright

from purra_interaction import (
    ALL_SCOPES,
    Worker,
    open_store,
)
from purra_interaction.web.server import serving, token_app
from tests.browser.helpers import aside
from tests.support import make_agent
from tests.support.prerequisites import require
from tests.web.helpers import TOKEN

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    chromium = require(found, "Chromium is not on the PATH. On Debian: apt install chromium.")
    with (
        open_store(tmp_path_factory.mktemp("web") / "purra.db", ALL_SCOPES).sync as opened,
        serving(token_app(opened._target, TOKEN, "support"), "127.0.0.1", 0) as port,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser,
    ):
        yield browser, opened._target, f"http://127.0.0.1:{port}"


@pytest.fixture
def store(site):
    return site[1].scoped(uuid4().hex)


@pytest.fixture(scope="module")
def context(site):
    browser, _, url = site
    with browser.new_context(base_url=url) as context:
        context.request.get(f"/sign-in?token={TOKEN}")
        yield context


@pytest.fixture
def page(context):
    """It fails the test if a script throws, or the content policy has to stop something."""
    faults = []
    with context.new_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        yield page
    assert faults == []


@pytest.fixture
def start(store):
    """Submits a run that takes these steps, with a worker for it, and gives its page's path."""
    with ExitStack() as cleanup:

        def start(script, *tools, prompt="Go", **options):
            agent = make_agent(store, script, *tools, **options)
            worker = Worker(agent)
            thread = threading.Thread(target=worker.sync.run)
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(aside, worker.sync.stop, grace=0)
            return f"/runs/{aside(agent.sync.submit, prompt).id}"

        yield start
