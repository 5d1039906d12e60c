"""A queue of runs outlasts a provider's outage. PURRA_TEST_RUNS sets how many there are."""

import os
from collections import Counter
from datetime import timedelta

import anyio
import pytest

from purra_interaction import Agent, Preset, Worker, open_store
from purra_interaction.providers import OpenAIChat
from purra_interaction.runtime.executor import takeover
from purra_interaction.testing import Clock
from tests.providers.strict_server import KEY, Fail, StrictServer
from tests.support.processes import Child

pytestmark = pytest.mark.on("sqlite")

RUNS = int(os.environ.get("PURRA_TEST_RUNS", "40"))
STEP = timedelta(seconds=10)


def agent_on(store, url):
    return Agent(OpenAIChat("test", base_url=url, api_key=KEY), Preset("a", "1"), store=store)


def work(line, db, url, start):
    """One worker. At each time that the test sends, it executes all that is due."""
    takeover._GRACE = 0  # it goes by real time
    clock = Clock(start)
    worker = Worker([agent_on(open_store(db, clock=clock), url)])

    async def follow():
        while True:
            clock.advance(await anyio.to_thread.run_sync(line.recv) - clock())
            await worker.run_until_idle()
            line.send("idle")

    anyio.run(follow)


def test_runs_outlast_ten_minutes_of_outage_and_a_killed_worker(db, store, clock):
    start, refused, workers = clock(), [], []

    def provider(received):
        if clock() - start >= timedelta(minutes=10):
            return "Done."
        refused.append(clock())
        if len(workers) == 1 and clock() - start >= timedelta(minutes=3):
            workers[0].process.kill()  # in the middle of its call, with a lease
        return Fail(503)

    def statuses():
        return Counter(run.status for run in store.sync.list_runs(limit=RUNS))

    with StrictServer(provider) as server:
        url = server.base_url("openai-chat")
        agent = agent_on(store, url)
        for number in range(RUNS):
            agent.sync.submit(f"Task {number}")
        workers.append(Child(work, db, url, clock()))
        try:
            while statuses()["completed"] < RUNS and clock() - start < timedelta(minutes=20):
                workers[-1].line.send(clock())
                try:
                    assert workers[-1].line.recv() == "idle"
                except EOFError:
                    assert len(workers) == 1 and statuses()["running"]
                    workers.append(Child(work, db, url, clock()))
                clock.advance(STEP)
        finally:
            for worker in workers:
                worker.kill()

    print(f"{RUNS} runs; {len(refused)} requests while the provider was down")
    assert statuses() == {"completed": RUNS}
    assert len(workers) == 2 and len(refused) < 200
    assert len(server.requests) - len(refused) == RUNS and not server.refusals
