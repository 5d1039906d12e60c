"""Helpers for tests that keep a worker running."""

from contextlib import asynccontextmanager

import anyio

from purra_interaction import Worker, tool
from purra_interaction.concurrency.tasks import background

PATIENCE = 30  # seconds; only a failing test waits this long


@asynccontextmanager
async def working(*args, **options):
    """A running worker, whose task is cancelled when the block ends."""
    worker = Worker(*args, **options)
    with anyio.fail_after(PATIENCE):
        async with background() as tasks:
            tasks.start_soon(worker.run)
            yield worker


async def work_off(*args, **options):
    with anyio.fail_after(PATIENCE):
        await Worker(*args, **options).run_until_idle()


async def eventually(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.005)


async def status(run):
    return (await run.info()).status


async def stored(store, statement):
    """Run SQL behind the library's back. Unlike a read of the store, it applies no expiry."""

    def run(tx):
        cursor = tx.cursor.execute(statement)
        return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    return await store._backend.write(run)


class Gate:
    """Its tool, `hold`, runs until the gate is opened."""

    def __init__(self, **policy):
        self.started = self.inside = self.most = 0
        self.opened = anyio.Event()

        @tool(**policy)
        async def hold() -> str:
            """Wait."""
            self.started += 1
            self.inside += 1
            self.most = max(self.most, self.inside)
            try:
                await self.opened.wait()
            finally:
                self.inside -= 1
            return "held"

        self.tool = hold

    async def holds(self, count=1):
        await eventually(lambda: self.inside == count)
