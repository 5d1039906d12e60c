"""Runs that a test moves along at its own pace."""

import threading
from contextlib import contextmanager
from queue import SimpleQueue

import anyio

from purra_interaction import Worker, tool
from tests.browser.helpers import aside


class Speaker:
    """A step of a script that streams what the test says, until the test ends it."""

    def __init__(self):
        self._pieces = SimpleQueue()

    def say(self, text):
        self._pieces.put(text)

    def end(self):
        self._pieces.put(None)

    async def __call__(self, request):
        said = ""
        while True:
            while self._pieces.empty():
                await anyio.sleep(0.01)
            if (piece := self._pieces.get()) is None:
                return said
            said += piece
            request.on_text(piece)


def holder(release):
    @tool(idempotent=True)
    async def hold() -> str:
        while not release.is_set():
            await anyio.sleep(0.01)
        return "held"

    return hold


@contextmanager
def worked(page, agent, **options):
    """Submits a run with these options, opens its page, and has a worker for it meanwhile."""
    worker = Worker(agent)
    thread = threading.Thread(target=worker.sync.run)
    thread.start()
    try:
        run = aside(agent.sync.submit, "Go", **options)
        page.goto(f"/runs/{run.id}")
        yield run
    finally:
        aside(worker.sync.stop, grace=0)
        thread.join()
