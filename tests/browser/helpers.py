from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

MARKUP = '"></textarea><img src=x class=injected><script>alert(1)</script>{{7*7}}'

expect.set_options(timeout=30_000)  # only a failing test waits this long


def aside(function, *args, **kwargs):
    """Playwright keeps an event loop on this thread, where a blocking call would be refused."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *args, **kwargs).result()


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def unfold(page, name):
    page.locator("summary", has_text=name).click()


def phase_is(page, text):
    expect(page.locator("#phase")).to_have_text(text)
