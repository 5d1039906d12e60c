import queue
import socket
import threading
from functools import partial

import pytest
import sqlalchemy as sa

from purra_interaction.runtime.worker import skipping
from purra_interaction.storage.engine.postgres import server, transaction
from purra_interaction.storage.engine.query import Query, param
from tests.storage.postgres.helpers import backends, sql, until_blocked
from tests.storage.postgres.proxy import (
    deliver,
    lose_the_commit,
    lose_the_reply,
    reply_with_a_fatal_error,
)
from tests.storage.sqlite.helpers import asker, refused
from tests.support.processes import PATIENCE, until


@pytest.fixture
def store(proxied_store):
    return proxied_store


def stored_runs(db):
    return [id for [id] in sql(db, "SELECT id FROM purra_runs")]


@pytest.mark.parametrize("cut", [lose_the_commit, lose_the_reply, reply_with_a_fatal_error])
def test_a_write_cut_off_at_its_commit_is_applied_once(db, store, proxy, cut):
    proxy.at_commit = cut
    request = store.sync.ask([{"id": "env", "prompt": "Where?"}], key=None)

    assert proxy.at_commit is None
    assert sql(db, "SELECT id FROM purra_requests") == [(request.id,)]


def test_a_commit_that_arrives_after_the_reconnection_is_not_repeated(db, store, proxy):
    def delay(client, server, message):
        client.shutdown(socket.SHUT_RDWR)
        until_blocked(db, 1)
        deliver(server, message)

    proxy.at_commit = delay
    run = asker(store).sync.submit("Ship it")

    assert stored_runs(db) == [run.id]


ADD_NOTE = Query(sa.table("notes", sa.column("note")).insert().values(note=param("note")))


@pytest.fixture
def deliver_late(db, store, proxy, monkeypatch):
    """Cuts off the next write and keeps its message, which calling this delivers."""
    monkeypatch.setattr(transaction, "_WRITE", transaction._WRITE.replace("> 1000000", "> 1e9"))
    due, replies = threading.Event(), queue.SimpleQueue()

    def delay(client, server, message):
        client.shutdown(socket.SHUT_RDWR)
        assert b"late" in message and due.wait(PATIENCE)
        replies.put(deliver(server, message))

    sql(db, "CREATE TABLE notes (note text)")
    proxy.at_commit = delay
    return lambda: due.set() or replies.get(timeout=PATIENCE)


@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
def test_a_whole_transaction_that_arrives_after_its_repeat_stores_nothing(
    db, store, deliver_late, closed
):
    store._backend.database.write(lambda tx: ADD_NOTE.run(tx, note="late")).result()
    if closed:
        store.sync.close()

    assert b"COMMIT" not in deliver_late()
    assert sql(db, "TABLE notes") == [("late",)]


def test_a_whole_transaction_that_arrives_after_its_repeat_failed_stores_nothing(
    db, store, deliver_late
):
    notes = ["late"]  # so the repeat raises
    write = store._backend.database.write(lambda tx: ADD_NOTE.run(tx, note=notes.pop()))
    assert isinstance(write.exception(PATIENCE), IndexError)

    deliver_late()

    assert sql(db, "TABLE notes") == []


@pytest.mark.parametrize("first", [lose_the_commit, lose_the_reply])
@pytest.mark.parametrize("second", [lose_the_commit, lose_the_reply])
def test_a_write_is_applied_once_though_the_next_commit_is_cut_off_too(
    db, store, proxy, first, second
):
    def cut_twice(*connection):
        proxy.at_commit = second
        first(*connection)

    sql(db, "CREATE TABLE notes (note text)")
    proxy.at_commit = cut_twice
    for note in "ab":
        store._backend.database.write(partial(ADD_NOTE.run, note=note)).result()

    assert proxy.at_commit is None
    assert sql(db, "TABLE notes ORDER BY 1") == [("a",), ("b",)]


def test_a_commit_that_cannot_be_looked_up_is_reported_as_in_doubt(db, store, proxy, monkeypatch):
    def vanish(client, server, message):
        proxy.refusing = True
        lose_the_reply(client, server, message)

    monkeypatch.setattr(server, "RECONNECT_WAIT", 0.1)
    proxy.at_commit = vanish
    with refused("may or may not be stored: repeat it with the same key"):
        asker(store).sync.submit("Ship it", key="order-1")

    proxy.refusing = False
    assert stored_runs(db) == [asker(store).sync.submit("Ship it", key="order-1").id]


def test_a_commit_that_stays_undecided_is_reported_as_in_doubt(store, proxy, monkeypatch):
    reported = threading.Event()

    def hang(client, server, message):
        client.shutdown(socket.SHUT_RDWR)
        reported.wait(PATIENCE)

    monkeypatch.setattr(server, "LOCK_WAIT", 0.1)
    proxy.at_commit = hang
    try:
        with refused("lock timeout.*may or may not be stored"):
            asker(store).sync.submit("Ship it")
    finally:
        reported.set()


def test_an_operation_that_always_ends_its_connection_is_given_up(store, monkeypatch):
    monkeypatch.setattr(server, "RECONNECT_WAIT", 0.2)
    attempts = []

    def fatal(tx):
        attempts.append(tx.now)
        assert len(attempts) < 8, "it would go on for ever"
        tx.cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with refused("terminating connection"):
        store._backend.database.write(fatal).result()
    assert store.sync.list_pending() == []


def test_an_outage_that_ended_unseen_does_not_use_up_the_wait_for_the_next():
    outage, wait = server.Outage(), server.RECONNECT_WAIT
    assert [outage.note(at) for at in (1, wait, wait + 2)] == [1, 1, 1]
    assert outage.note(10 * wait) == 10 * wait


def test_a_connection_to_a_server_that_has_become_read_only_is_dropped(db, store):
    demote = "SET default_transaction_read_only = on"
    store._backend.database.write(lambda tx: tx.cursor.execute(demote) and None).result()

    with refused("Connect to the primary"):
        asker(store).sync.submit("Ship it")

    assert [asker(store).sync.submit("Ship it").id] == stored_runs(db)


def test_closing_leaves_no_connection_and_no_receipt(db, store):
    asker(store).sync.submit("Ship it")
    store._backend.database.listen()
    until(lambda: backends(db, "query LIKE 'LISTEN%%'"))

    store.sync.close()

    until(lambda: not backends(db))
    assert sql(db, "TABLE purra_receipts") == []


@pytest.mark.parametrize("value", ["secret", "secret\0"], ids=["by the server", "by the driver"])
def test_a_value_that_is_refused_is_no_outage(store, value):
    write = store._backend.database.write(lambda tx: tx.run("SELECT $1::integer", [value]))

    error = write.exception(PATIENCE)
    assert not skipping.will_pass(error)
    assert "purra db check" in str(error) and "secret" not in str(error)
