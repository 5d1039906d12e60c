import fcntl
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from purra_interaction import open_store
from purra_interaction.storage.engine.open import open_database
from purra_interaction.storage.engine.sqlite import connections
from purra_interaction.storage.engine.sqlite.filelocks import FileLocks
from tests.storage.sqlite.helpers import (
    PATIENCE,
    assert_sound,
    await_start,
    dump,
    finish,
    pause,
    refused,
    sql,
    start_together,
)


def insert(*values):
    def operation(tx):
        for value in values:
            tx.cursor.execute("INSERT INTO numbers VALUES (?)", [value])

    return operation


def query(statement):
    return lambda tx: tx.cursor.execute(statement).fetchall()


def numbers(db):
    return [n for [n] in sql(db, "SELECT n FROM numbers ORDER BY n")]


@contextmanager
def writer_busy(database):
    """Whatever is written in this block finds the writer in a transaction, and queues."""
    entered, released = threading.Event(), threading.Event()
    database.write(lambda tx: entered.set() or released.wait(PATIENCE))
    assert entered.wait(PATIENCE)
    try:
        yield
    finally:
        released.set()


def is_locked(db, name):
    with open(f"{db}-locks/{name}") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_commits_are_flushed_and_references_enforced(database):
    expected = {"synchronous": 2, "fullfsync": 1, "journal_mode": "wal", "foreign_keys": 1}
    for pragma, value in expected.items():
        assert database.write(query(f"PRAGMA {pragma}")).result() == [(value,)]


def test_queued_writes_share_one_commit_and_none_returns_before_it(db, database, monkeypatch):
    writes, returned_at_commit = [], []

    def commit(connection):
        returned_at_commit.append(sum(write.done() for write in writes))
        connection.commit()

    monkeypatch.setattr(connections, "commit", commit)
    with writer_busy(database):
        writes += [database.write(insert(n)) for n in range(100)]
    for write in writes:
        write.result()

    assert returned_at_commit == [0, 0]  # the busy writer's commit, then theirs
    assert numbers(db) == list(range(100))


def test_a_failing_operation_is_undone_and_spoils_no_other_in_its_commit(db, database):
    with writer_busy(database):
        first = database.write(insert(1))
        raising = database.write(lambda tx: insert(2)(tx) or 1 / 0)
        violating = database.write(insert(3, 1))
        last = database.write(insert(4))

    assert first.result() is last.result() is None
    assert isinstance(raising.exception(), ZeroDivisionError)
    with refused("UNIQUE"):
        violating.result()
    assert numbers(db) == [1, 4]


def test_a_failing_operation_on_its_own_is_undone(db, database):
    with refused("UNIQUE"):
        database.write(insert(1, 1)).result()
    database.write(insert(2)).result()
    assert numbers(db) == [2]


def test_when_sqlite_abandons_a_transaction_none_of_its_writes_is_reported_as_stored(db, database):
    database.write(query("PRAGMA max_page_count=100")).result()
    with writer_busy(database):
        writes = [database.write(insert(value)) for value in (1, "x" * 1_000_000, 3)]

    for write in writes:
        with refused("Free some disk space"):
            write.result()
    database.write(insert(4)).result()
    assert numbers(db) == [4]


def test_a_read_sees_one_snapshot_and_does_not_wait_for_the_writer(database):
    count = query("SELECT count(*) FROM numbers")

    def around_a_write(tx):
        return count(tx), database.write(insert(1)).result(), count(tx)

    assert database.read(around_a_write).result() == ([(0,)], None, [(0,)])
    with writer_busy(database):
        assert database.read(count).result(PATIENCE) == [(1,)]


@pytest.mark.parametrize("kind", ["read", "write"])
def test_an_operation_that_fails_amid_its_rows_leaves_no_old_snapshot_behind(db, database, kind):
    use = getattr(database, kind)
    database.write(insert(1, 2, 3)).result()

    failed = use(lambda tx: tx.cursor.execute("SELECT n FROM numbers").fetchone()[0] / 0)
    assert isinstance(failed.exception(), ZeroDivisionError)
    sql(db, "INSERT INTO numbers VALUES (4)")

    assert use(query("SELECT count(*) FROM numbers")).result() == [(4,)]


def test_the_lock_is_held_in_a_commit_a_migration_and_a_close(db, monkeypatch):
    held = []

    class Watched(sqlite3.Connection):
        def commit(self):
            held.append(("commit", is_locked(db, "write")))
            super().commit()

        def close(self):
            if os.path.exists(f"{db}-wal"):
                held.append(("close", is_locked(db, "write")))
            super().close()

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Watched))
    with closing(open_database(db)) as database:
        database.write(query("SELECT 1")).result()

    assert held == [("commit", True), ("close", True)] * 2


def hang_in_a_write(line, db):
    def operation(tx):
        tx.cursor.execute("UPDATE purra_requests SET revision = 99")
        line.send("writing")
        signal.pause()

    open_database(db).write(operation).result()


def test_the_wait_for_a_frozen_writer_is_bounded_and_its_death_frees_the_lock(
    db, waiting, spawn, tmp_path, monkeypatch
):
    (tmp_path / "alias.db").symlink_to(db)
    store = open_store(tmp_path / "alias.db")
    store.sync.list_pending()
    monkeypatch.setattr("purra_interaction.storage.engine.sqlite.file.LOCK_WAIT", 0.3)
    frozen = spawn(hang_in_a_write, db)
    assert frozen.hear() == "writing"

    with store.sync:
        started = time.monotonic()
        with refused("held for 0.3 s.*frozen process"):
            store.sync.answer(waiting.request_id, answers={"env": "lost"})
        assert 0.3 <= time.monotonic() - started < 10

        frozen.kill()
        assert store.sync.get(waiting.request_id).revision == 1
        finish(store, waiting.request_id)


def freeze_while_waiting(line, db):
    # The wait for the lock is a loop with a sleep in it, so that is where to freeze.
    time.sleep = lambda _: line.send("waiting") or signal.raise_signal(signal.SIGSTOP)
    open_database(db).write(insert(1)).result()


def test_a_process_frozen_while_it_waits_for_the_lock_shuts_nobody_out(db, database, spawn):
    with FileLocks(Path(db)).writing(PATIENCE):
        assert spawn(freeze_while_waiting, db).hear() == "waiting"
    assert is_locked(db, "queue")

    database.write(insert(2)).result()

    assert numbers(db) == [2]


def test_the_wait_for_an_outside_program_is_bounded(db, waiting, store, monkeypatch):
    monkeypatch.setattr("purra_interaction.storage.engine.sqlite.file.LOCK_WAIT", 0.2)
    before = dump(db)
    with closing(sqlite3.connect(db)) as outsider:
        outsider.execute("BEGIN IMMEDIATE")
        with refused("Another program"):
            store.sync.answer(waiting.request_id, answers={"env": "lost"})

    assert dump(db) == before
    finish(store, waiting.request_id)


def count_and_run(line, db):
    def count(tx):
        [[last]] = query("SELECT count(*) FROM numbers")(tx)
        insert(last)(tx)

    await_start(line)
    for _ in range(5):  # opening and closing too, since a close can checkpoint
        with closing(open_database(db)) as database:
            for _ in range(10):
                database.write(count).result()
        store = open_store(db)
        with store.sync:
            finish(store, pause(store).request_id)


def test_processes_that_write_at_once_lose_nothing(db, database, spawn, store):
    database.close()
    children = [spawn(count_and_run, db) for _ in range(4)]
    start_together(children)
    for child in children:
        child.hear()

    assert numbers(db) == list(range(200))
    assert [run.status for run in store.sync.list_runs()] == ["completed"] * 20
    assert_sound(db)


def write_then_hang(line, db):
    database = open_database(db)
    for n in range(50):
        database.write(insert(n)).result()
    database.write(lambda tx: insert(50)(tx) or line.send("halfway") or signal.pause()).result()


def test_a_killed_process_keeps_every_write_that_returned_and_no_half_of_one(db, database, spawn):
    database.close()
    child = spawn(write_then_hang, db)
    assert child.hear() == "halfway"

    child.kill()

    assert numbers(db) == list(range(50))
    assert_sound(db)
