import stat
from functools import partial

import anyio
import pytest

from purra_interaction import (
    ALL_SCOPES,
    Conflict,
    InvalidArgument,
    PostgresClarification,
    open_store,
)
from purra_interaction.admin import upkeep
from purra_interaction.storage.engine import copy as copying
from purra_interaction.storage.engine.postgres import server
from purra_interaction.storage.operations import claims
from tests.storage.postgres.helpers import backends, dump, new_schema, sql
from tests.storage.sqlite.helpers import asker, finish, pause, refused
from tests.support import PRESET
from tests.support.processes import until

AWKWARD = "nul \0 half \ud83d slash \\u0000 %s ' 是"


def copy(source, target, *progress):
    return anyio.run(upkeep.copy, source, target, *progress)


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A SQLite database with more than a page of most things, and a run that waits."""
    monkeypatch.setattr(copying, "_PAGE", 2)
    copying._selects.cache_clear()
    store = open_store(tmp_path / "old.db", ALL_SCOPES)
    with store.sync:
        agent = asker(store.scoped(AWKWARD))
        for number in range(3):
            agent.sync.submit(AWKWARD, key=f"{AWKWARD}{number}")
        store.scoped(AWKWARD).sync.ask([{"id": "a", "prompt": "?"}], key="k", checkpoint=AWKWARD)
        pause(store.scoped("default"), AWKWARD)
        yield store
    copying._selects.cache_clear()


def assert_same(source, target):
    assert target.sync.list_runs() == source.sync.list_runs()
    assert target.sync.list_pending() == source.sync.list_pending()
    assert anyio.run(upkeep.check, target) == []


def assert_goes_on(target):
    store = target.scoped("default")
    [request] = store.sync.list_pending()
    finish(store, request.id)
    assert store.sync.resume(asker(store), request.id).sync.result().messages[0].text == AWKWARD
    finish(store, pause(store).request_id)


def assert_nothing_at(db):
    assert sql(db, "SELECT current_schema()") == [(None,)]


def test_a_run_paused_on_sqlite_is_finished_on_postgresql(source, reopen):
    target, steps = reopen(scope=ALL_SCOPES), []

    count = copy(source, target, lambda *step: steps.append(step))

    assert steps == sorted(steps) and steps[-1] == (count, count)
    assert_same(source, target)
    again = asker(target.scoped(AWKWARD)).sync.submit(AWKWARD, key=f"{AWKWARD}0")
    assert again.id == source.sync.list_runs()[0].id
    assert_goes_on(target)


def test_a_backup_is_a_sqlite_file_that_can_be_put_back(source, cluster, reopen, tmp_path):
    live, file = reopen(scope=ALL_SCOPES), tmp_path / "backups/monday.db"
    file.parent.mkdir()
    copy(source, live)

    anyio.run(upkeep.backup, live, file)

    assert list(file.parent.iterdir()) == [file]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    backup, restored = open_store(file, ALL_SCOPES), open_store(new_schema(cluster.url), ALL_SCOPES)
    with backup.sync, restored.sync:
        copy(backup, restored)
        assert_same(live, restored)
        assert_goes_on(restored)


def test_a_slow_copy_needs_nothing_of_the_pool(source, db, cluster, monkeypatch):
    def dawdle(done, total):
        if done == total:
            silent = "xact_start IS NOT NULL AND state_change < now() - interval '0.7 s'"
            until(lambda: backends(db, silent) and backends(url, silent))
            assert smallest.sync.list_pending()

    url = new_schema(cluster.url)
    smallest, target = (PostgresClarification(u, ALL_SCOPES, pool_size=2) for u in (db, url))
    with smallest.sync, target.sync:
        copy(source, smallest)
        monkeypatch.setattr(server, "FROZEN_WAIT", 0.1)
        copy(smallest, target, dawdle)
        assert_same(source, target)


def test_a_target_with_data_is_refused(source, db, waiting, store):
    before = dump(db)
    with pytest.raises(Conflict, match="already holds data"):
        copy(source, store)
    assert dump(db) == before


def test_a_database_is_not_copied_onto_itself_under_another_name(db, waiting, reopen):
    with pytest.raises(InvalidArgument, match="the same database"):
        copy(reopen(scope=ALL_SCOPES), reopen())
    with pytest.raises(Conflict, match="already holds data"):
        copy(reopen(scope=ALL_SCOPES), open_store(db.replace("?", "?sslmode=disable&")))


def test_one_scope_cannot_copy_the_others(source, db, store):
    with pytest.raises(InvalidArgument, match="every scope"):
        copy(source.scoped("default"), store)
    assert_nothing_at(db)


def test_a_source_with_a_run_executing_is_refused(source, db, store):
    database, worker = source._backend.database, claims.Claimant("me", None, (PRESET,))
    lease = {"owner": database.new_owner(), "length": 10**9}
    database.write(partial(claims.claim, claimant=worker, busy=set(), limit=1, **lease)).result()

    with pytest.raises(Conflict, match="Stop every worker first"):
        copy(source, store)
    assert_nothing_at(db)


def test_a_source_that_changes_meanwhile_is_not_copied(source, db, store):
    [request] = source.scoped("default").sync.list_pending()

    def answer(done, total):
        source._backend.database.write(lambda tx: tx.cursor.execute(change) and None).result()

    change = f"UPDATE purra_requests SET revision = revision + 1 WHERE id = '{request.id}'"
    with pytest.raises(Conflict, match="changed meanwhile"):
        copy(source, store, answer)
    assert_nothing_at(db)


def test_a_copy_that_is_cut_off_leaves_nothing_and_can_be_repeated(source, db, reopen):
    def cut(done, total):
        for pid in backends(db) if done > total / 2 else ():
            sql(db, "SELECT pg_terminate_backend(%s, 10000)", pid)

    target = reopen(scope=ALL_SCOPES)
    with refused("Cannot use the database postgresql://"):
        copy(source, target, cut)
    assert_nothing_at(db)

    copy(source, target)
    assert_same(source, target)


def test_a_copy_that_reads_back_differently_is_undone(source, db, store):
    store.sync.list_pending()
    sql(db, "ALTER TABLE purra_runs ALTER created_at TYPE real")
    with refused("did not read back as written"):
        copy(source, store)
    assert sql(db, "TABLE purra_runs") == []
