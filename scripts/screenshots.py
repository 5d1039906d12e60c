"""Take the pictures of the web inbox that the docs show, from `purra demo --web`.

    python -m scripts.screenshots            # renews docs/images
    python -m scripts.screenshots FOLDER     # every page, light and dark, at two widths

It needs Chromium on the PATH.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

IMAGES = Path(__file__).parent.parent / "docs" / "images"
IN_THE_DOCS = ("inbox", "review", "run")
WIDTHS = {"desktop": 1100, "phone": 390}


@contextmanager
def demo() -> Iterator[str]:
    """Run the demo, and yield the link that signs in as someone from finance."""
    command = [sys.executable, "-m", "purra_interaction", "demo", "--web", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            for line in process.stdout or ():
                if link := re.search(r"Ana: (\S+)", line):
                    yield link[1]
                    return
            sys.exit("The demo ended before it printed a link. Run `purra demo --web` to see why.")
        finally:
            process.terminate()
            process.communicate()


def addresses(page: Page, link: str) -> dict[str, str]:
    """Sign in, and find each page."""
    page.goto(link)
    root = page.url.rstrip("/")
    found = {name: f"{root}/{name}" for name in ("runs", "grants", "overview", "audit")}
    for name, words in (("review", "approvals on this page"), ("run", "refund(")):
        found[name] = page.get_by_role("link", name=words).evaluate("link => link.href")
    return found | {"inbox": f"{root}/"}


def shoot(page: Page, address: str, path: Path, width: int) -> None:
    page.set_viewport_size({"width": width, "height": 600})
    page.goto(address)
    # As tall as the page, so that nothing which sticks to an edge covers the content.
    height = page.evaluate("document.documentElement.scrollHeight")
    page.set_viewport_size({"width": width, "height": height})
    page.screenshot(path=path, animations="disabled")
    print(path)


def main(folder: Path | None) -> None:
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (chromium := next(filter(None, map(shutil.which, names)), None)):
        sys.exit("Chromium is not on the PATH. On Debian: apt install chromium.")
    with (
        demo() as link,
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        ) as browser,
    ):
        page = browser.new_page()
        found = addresses(page, link)
        if folder is None:
            for name in IN_THE_DOCS:
                shoot(page, found[name], IMAGES / f"{name}.png", WIDTHS["desktop"])
            return
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            for name, address in found.items():
                for device, width in WIDTHS.items():
                    shoot(page, address, folder / f"{name}-{device}-{scheme}.png", width)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
