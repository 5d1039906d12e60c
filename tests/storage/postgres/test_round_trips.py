"""What goes over the wire, counted rather than timed."""

import threading
from types import NoneType

import pytest

from purra_interaction import NotFound, PostgresClarification, RunCancelled, UserInputRequired, tool
from purra_interaction.errors import NewerData
from purra_interaction.runtime.watcher import Watcher
from purra_interaction.storage.engine.postgres import session
from purra_interaction.storage.records import rows
from tests.storage.postgres.helpers import holding, sql
from tests.storage.sqlite.helpers import asker
from tests.support import Script, ask, call, make_agent
from tests.support.processes import PATIENCE


@pytest.fixture(autouse=True)
def unwatched(monkeypatch):
    monkeypatch.setattr(Watcher, "_look", lambda *_: None)  # it goes by the wall clock


@pytest.fixture
def cycle(proxied_store, proxy):
    """Runs one with tool results of a size, after a first that prepares its statements."""

    def run(size):
        @tool
        async def work() -> str:
            """Do some work."""
            return "r" * size

        agent = make_agent(proxied_store, Script(call("work"), ask(), call("work"), "Done"), work)
        for _ in range(2):
            proxy.replies.clear()
            proxy.commits.clear()
            proxy.connections.clear()
            with pytest.raises(UserInputRequired) as paused:
                agent.sync.run("Go", labels={"order": "A7"})
            id = paused.value.request_id
            proxied_store.sync.answer(id, answers={"env": "staging"})
            assert proxied_store.sync.resume(agent, id).sync.result().output == "Done"

    return run


def test_a_cycle_takes_few_round_trips_and_opens_no_connection(cycle, proxy):
    cycle(1024)

    assert len(proxy.commits) == 9
    assert len(proxy.replies) <= 15
    assert proxy.connections == []


def test_only_a_lone_statement_makes_a_write_larger_than_libpq_holds_back(
    cycle, proxy, monkeypatch
):
    """A larger one would be sent in parts, between which a process could freeze with its locks."""
    sizes, round_trip = [], session.Session._round_trip

    def noting(self, statements):
        values = [value for each in statements for value in each.values if value]
        sizes.append((len(statements), sum(map(len, values))))
        round_trip(self, statements)

    monkeypatch.setattr(session.Session, "_round_trip", noting)
    cycle(8_200)

    assert {count for count, size in sizes if size > 8192} == {1}


def test_a_statement_that_fails_leaves_no_content_in_the_servers_log(cluster, store, reopen):
    async def cancel_meanwhile(request):
        await (await reopen().get_run(run.id)).cancel()
        return "the customer's secret"

    run = make_agent(store, Script(cancel_meanwhile)).sync.submit("Go")
    with pytest.raises(RunCancelled):
        run.sync.result()

    log = (cluster.folder / "log").read_text()
    assert "purra guessed wrong" in log and "the customer's secret" not in log


def test_a_prepared_statement_outlives_a_change_to_the_type_of_its_result(db, store):
    def read():
        return store._backend.database.read(lambda tx: tx.rows("TABLE amounts", ())).result()

    store.sync.list_runs()  # creates the schema
    sql(db, "CREATE TABLE amounts AS SELECT 7 AS amount")
    assert read() == [(7,)]

    sql(db, "ALTER TABLE amounts ALTER amount TYPE bigint")

    assert read() == [(7,)]


@pytest.fixture
def queue_up(db):
    """Has a store with one writer take all the operations at once, and returns their futures."""
    store = PostgresClarification(db, pool_size=2)
    database, busy, go = store._backend.database, threading.Event(), threading.Event()

    def write(*operations):
        database.write(lambda tx: busy.set() or go.wait(PATIENCE))
        assert busy.wait(PATIENCE)
        futures = [database.write(operation) for operation in operations]
        go.set()
        return futures

    with store.sync:
        sql(db, "CREATE TABLE notes (note text)")
        yield write


def noting(note):
    def operation(tx):
        tx.cursor.execute("INSERT INTO notes VALUES (%s)", [note])
        return tx.cursor.execute("SELECT txid_current()").fetchone()

    return operation


def test_queued_writes_share_a_commit(queue_up):
    futures = queue_up(*map(noting, "abc"))

    assert len({future.result(PATIENCE) for future in futures}) == 1


def test_a_write_that_fails_undoes_no_other_of_its_group(db, queue_up):
    def failing(tx):
        noting("b")(tx)
        rows.root(tx, None, "missing")

    futures = queue_up(noting("a"), failing, noting("c"))

    assert [type(each.exception(PATIENCE)) for each in futures] == [NoneType, NotFound, NoneType]
    assert sql(db, "TABLE notes ORDER BY 1") == [("a",), ("c",)]


def test_a_group_that_is_refused_at_its_commit_is_not_in_doubt(db, queue_up):
    sql(db, "ALTER TABLE notes ADD UNIQUE (note) DEFERRABLE INITIALLY DEFERRED")

    first, second = queue_up(noting("a"), noting("a"))

    assert first.result(PATIENCE) and "may or may not" not in str(second.exception(PATIENCE))
    assert sql(db, "TABLE notes") == [("a",)]


def test_a_write_that_waits_for_a_lock_holds_up_no_other_of_its_group(db, queue_up, store):
    run = asker(store).sync.submit("Go")

    with holding(db, "SELECT FROM purra_runs FOR UPDATE"):
        first, locking, last = queue_up(
            noting("a"), lambda tx: rows.root(tx, None, run.id, lock=True), noting("c")
        )
        assert first.result(PATIENCE) and last.result(PATIENCE) and not locking.done()

    assert locking.result(PATIENCE).id == run.id
    assert sql(db, "TABLE notes ORDER BY 1") == [("a",), ("c",)]


def test_a_write_that_is_sent_whole_stores_nothing_in_a_newer_schema(db, store):
    def write():
        return store._backend.database.write(lambda tx: tx.run("INSERT INTO notes VALUES ('')", ()))

    store.sync.list_runs()
    sql(db, "CREATE TABLE notes (note text)")
    write().result(PATIENCE)
    sql(db, "UPDATE purra_alembic_version SET version_num = 'next', oldest_revision = 'next'")

    assert isinstance(write().exception(PATIENCE), NewerData)
    assert sql(db, "SELECT count(*) FROM notes") == [(1,)]
