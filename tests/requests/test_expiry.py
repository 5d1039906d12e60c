"""Reads store the expiries that are due, without waiting for a writer or repeating each other."""

import threading
from contextlib import contextmanager

import anyio
import pytest

from purra_interaction import Question
from purra_interaction.runtime import timers as due_timers
from purra_interaction.storage.operations import timers
from purra_interaction.storage.records import rows
from tests.support import Script, ask, make_agent, paused
from tests.support.workers import status, stored

pytestmark = pytest.mark.anyio

QUESTION = Question("q", "?")


@contextmanager
def locked(store, request_id):
    """Keep a write open that holds the request's row, and on SQLite the whole database."""
    holding, release = threading.Event(), threading.Event()

    def hold(tx):
        rows.request(tx, None, request_id, lock=True)
        holding.set()
        release.wait()

    write = store._backend.database.write(hold)
    holding.wait()
    try:
        yield
    finally:
        release.set()
        write.result()


@pytest.fixture
def writes(monkeypatch):
    made, apply = [], timers.apply_timers
    monkeypatch.setattr(
        timers, "apply_timers", lambda tx, item: (made.append(item), apply(tx, item))
    )
    return made


async def test_a_read_does_not_wait_for_a_writer(store, reopen, clock, monkeypatch):
    monkeypatch.setattr(due_timers, "STALLED_AFTER", 0.01)
    expiring, other = await store.ask(QUESTION, expires_in=60), await store.ask(QUESTION)
    clock.advance(61)
    with locked(reopen(), expiring.id), anyio.fail_after(20):
        assert await store.get(other.id) == other
        assert await store.list_pending() == [other]
        shown = await store.get(expiring.id)
    monkeypatch.setattr(due_timers, "STALLED_AFTER", 60)
    assert (shown.state, shown) == ("expired", await store.get(expiring.id))
    assert await stored(store, "SELECT count(due_at) FROM purra_requests") == [(0,)]


async def test_readers_share_the_writes_of_expiries(store, reopen, clock, writes):
    asked = [await store.ask(QUESTION, expires_in=60) for _ in range(10)]
    clock.advance(61)
    async with anyio.create_task_group() as readers:
        for _ in range(30):
            readers.start_soon(store.list_pending)
    # A reader whose snapshot is older than a commit may find that one due once more.
    assert len(asked) <= len(writes) <= 5 * len(asked)


async def test_a_read_of_one_run_stores_its_own_expiry_and_a_page_of_the_rest(
    store, clock, writes, monkeypatch
):
    monkeypatch.setattr(timers, "_PAGE", 2)
    for _ in range(10):
        await store.ask(QUESTION, expires_in=1)
    pause = await paused(make_agent(store, Script(ask()), request_timeout=60).run("Go"))
    run = await store.get_run(pause.run_id)
    clock.advance(61)
    assert await status(run) == "ready"
    assert len(writes) == 3


async def test_more_damaged_runs_than_a_page_do_not_stop_other_expiries(store, clock, monkeypatch):
    monkeypatch.setattr(timers, "_PAGE", 2)
    agent = make_agent(store, Script(ask()), request_timeout=60)
    for _ in range(5):
        await paused(agent.run("Go"))
    await stored(store, "UPDATE purra_journal SET body = '{'")
    clock.advance(1)
    sound = await paused(agent.run("Go"))
    clock.advance(61)
    assert [run.id for run in await store.list_runs("ready")] == [sound.run_id]
