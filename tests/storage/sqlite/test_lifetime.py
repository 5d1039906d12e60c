import gc
import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anyio
import pytest

from purra_interaction import NotFound, StorageError, open_store
from purra_interaction.concurrency.shared_loop import SharedLoop
from purra_interaction.storage.engine.open import open_database
from tests.storage.sqlite.helpers import asker, assert_sound, finish, pause, refused, sql, until
from tests.support import paused, resumed


def test_one_store_serves_many_threads_and_both_kinds_of_loop_at_once(db, store):
    async def cycle():
        request_id = (await paused(asker(store).run("Ship it"))).request_id
        await store.answer(request_id, answers={"env": "staging"})
        await resumed(store, asker(store), request_id)

    async def several():
        async with anyio.create_task_group() as tasks:
            for _ in range(4):
                tasks.start_soon(cycle)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda loop: anyio.run(several, backend=loop), ["asyncio", "trio"] * 4))

    assert [run.status for run in store.sync.list_runs()] == ["completed"] * 32
    assert_sound(db)


def test_threads_migrate_different_databases_at_once(tmp_path):
    def first_use(number):
        with open_store(tmp_path / f"{number}.db").sync as store:
            return store.list_pending()

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(first_use, range(6))) == [[]] * 6


def fork(function):
    if pid := os.fork():
        return pid
    try:
        function()
        os._exit(0)  # with nothing closed
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def fork_then_close(line, db):
    store = open_store(db)
    request_id = pause(store).request_id
    closed, tell = os.pipe()

    def child():
        pause(store)
        os.read(closed, 1)
        finish(store, request_id)

    pid = fork(child)
    until(lambda: len(store.sync.list_pending()) == 2)
    pause(store)
    store.sync.close()
    os.write(tell, b"!")
    return os.waitpid(pid, 0)[1]


def test_a_forked_child_goes_on_writing_after_its_parent_closes(db, spawn, store):
    assert spawn(fork_then_close, db).hear() == 0
    assert [run.status for run in store.sync.list_runs()] == ["completed", "waiting", "waiting"]
    assert_sound(db)


def fork_amid_writes(line, db):
    store = open_store(db)
    pause(store)
    with ThreadPoolExecutor(2) as threads:
        pauses = [threads.submit(pause, store) for _ in range(20)]
        database = store._backend.database
        pids = [fork(lambda: database.write(lambda tx: None).result(10)) for _ in range(5)]
    return [os.waitpid(pid, 0)[1] for pid in pids], {done.result().run_id for done in pauses}


def test_a_fork_neither_loses_nor_repeats_the_writes_of_other_threads(db, spawn):
    statuses, run_ids = spawn(fork_amid_writes, db).hear()
    assert statuses == [0] * 5 and len(run_ids) == 20
    assert sql(db, "SELECT status, count(*) FROM purra_runs GROUP BY 1") == [("waiting", 21)]
    assert_sound(db)


def own_and_fork(line, db):
    database = open_database(db)
    owner = database.new_owner()
    # The child lives until the test's end of the line closes.
    fork(lambda: line.send((owner, database.new_owner())) or line.poll(None))
    threading.Event().wait()


def test_a_forked_child_does_not_keep_its_dead_parents_leases_alive(db, database, spawn):
    parent = spawn(own_and_fork, db)
    with parent.line:
        parents, childs = parent.hear()
        assert not database.is_dead(parents)

        parent.kill()

        assert database.is_dead(parents)
        assert not database.is_dead(childs)


def resources():
    SharedLoop.for_caller(shared=True)  # it outlives every store
    gc.collect()
    ours = [thread for thread in threading.enumerate() if thread.name.startswith("purra")]
    return len(ours), len(os.listdir("/dev/fd"))


def use_and_drop(line, db):
    before = resources()
    for _ in range(3):
        store = open_store(db)
        finish(store, pause(store).request_id)
        with suppress(NotFound):
            store.sync.get("req_unknown")
    assert resources() > before
    del store
    until(lambda: resources() == before)


def test_a_store_dropped_without_close_leaks_no_threads_or_descriptors(db, spawn):
    spawn(use_and_drop, db).hear()


def use_and_close(line, db):
    _, before = resources()
    store = open_store(db)
    finish(store, pause(store).request_id)
    store.sync.close()
    return resources()[1] - before


def test_closing_leaves_no_descriptor_and_no_file_but_the_database_and_its_locks(db, spawn):
    assert spawn(use_and_close, db).hear() == 0
    assert sorted(os.listdir(os.path.dirname(db))) == ["test.db", "test.db-locks"]
    assert sorted(os.listdir(f"{db}-locks")) == ["queue", "write"]


def test_a_closed_store_refuses_everything_but_another_close(store):
    request_id = pause(store).request_id
    store.sync.answer(request_id, answers={"env": "staging"})
    run = store.sync.resume(asker(store), request_id)
    store.sync.close()

    for use in (store.sync.list_pending, run.sync.result, run.sync.cancel, lambda: pause(store)):
        with refused("closed"):
            use()
    store.sync.close()


def test_closing_finishes_the_writes_that_were_accepted(db, database):
    def insert(tx):
        tx.cursor.execute("INSERT INTO numbers VALUES (NULL)")

    writes = [database.write(insert) for _ in range(1000)]
    database.close()

    assert all(write.done() for write in writes)
    assert sql(db, "SELECT count(*) FROM numbers") == [(1000,)]
    with pytest.raises(StorageError):
        database.write(insert)
