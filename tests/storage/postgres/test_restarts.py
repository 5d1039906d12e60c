"""A server that really crashes. It is set to acknowledge commits that it has not written."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from purra_interaction import ALL_SCOPES, Worker, open_store, tool
from purra_interaction.admin import upkeep
from purra_interaction.runtime.worker import dispatcher
from purra_interaction.storage.engine.postgres import connections
from purra_interaction.storage.operations import claims, leases
from tests.storage.postgres.helpers import backends, new_schema, sql
from tests.storage.sqlite.helpers import asker, finish, pause
from tests.support import Script, ask, call, make_agent
from tests.support.postgres_server import Cluster
from tests.support.processes import PATIENCE, until


@pytest.fixture(scope="module")
def server():
    with Cluster(fsync="off", synchronous_commit="off", wal_writer_delay="10s") as running:
        yield running


@pytest.fixture
def db(server):
    return new_schema(server.url)


@contextmanager
def working(agent):
    worker = Worker(agent)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(worker.sync.run)
        try:
            yield
        finally:
            worker.sync.stop()
        running.result()


def until_status(run, status):
    until(lambda: run.sync.info().status == status)


@pytest.mark.parametrize("moment", ["claim", "claimed", "model call", "pause", "paused"])
def test_a_run_outlives_a_crash_of_the_server(server, store, monkeypatch, moment):
    reached, crashed, charges = threading.Event(), threading.Event(), []
    last = threading.local()

    def at(here):
        if here == moment and not reached.is_set():
            reached.set()
            assert crashed.wait(PATIENCE)

    def noting(operation, name):
        def noted(tx, *args):
            result = operation(tx, *args)
            last.step = result and name(*args)
            return result

        return noted

    def commit(connection, commit=connections.commit):
        before, after = vars(last).pop("step", None) or (None, None)
        at(before)
        commit(connection)
        at(after)

    def pausing(lease, draft, *_):
        return draft.tree.root.status == "waiting" and ("pause", "paused")

    monkeypatch.setattr(claims, "claim", noting(claims.claim, lambda *_: ("claim", "claimed")))
    monkeypatch.setattr(leases, "commit", noting(leases.commit, pausing))
    monkeypatch.setattr(connections, "commit", commit)

    @tool
    def charge() -> str:
        """Charge the card."""
        charges.append(1)
        return "charged"

    async def think(request):
        at("model call")
        return ask()

    model = Script(call("charge"), think, "done")
    agent = make_agent(store, model, charge)
    run = agent.sync.submit("Ship it")
    with working(agent):
        assert reached.wait(PATIENCE)
        server.stop()
        crashed.set()
        server.start()
        until_status(run, "waiting")
        [request] = store.sync.list_pending()
        store.sync.answer(request.id, answers={"env": "staging"})
        until_status(run, "completed")

    assert (len(charges), len(model.requests), run.sync.result().usage.model_calls) == (1, 3, 3)


def test_a_write_that_returned_survives_a_crash(server, store):
    request_id = pause(store).request_id

    server.stop()
    server.start()

    finish(store, request_id)


@pytest.mark.anyio
async def test_a_copy_that_returned_survives_a_crash(server, db, tmp_path):
    async with open_store(tmp_path / "old.db", ALL_SCOPES) as source:
        run = await asker(source.scoped("default")).submit("Ship it")
        await upkeep.copy(source, open_store(db))

    server.stop()
    server.start()

    assert sql(db, "SELECT id FROM purra_runs") == [(run.id,)]


def test_a_worker_is_woken_without_polling_before_and_after_a_crash(
    server, db, reopen, monkeypatch
):
    monkeypatch.setattr(dispatcher, "LOOK_EVERY", 10**6)
    elsewhere = asker(reopen())

    def listening():
        return backends(db, "state = 'idle' AND query LIKE 'LISTEN%%'")

    def is_taken_up():
        until_status(elsewhere.sync.submit("Ship it"), "waiting")

    with working(asker(reopen())):
        until(listening)
        is_taken_up()
        is_taken_up()
        server.stop()
        server.start()
        is_taken_up()  # most likely while nothing listens
        until(listening)
        is_taken_up()
