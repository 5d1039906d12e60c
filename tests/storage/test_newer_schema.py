"""A release meets a database that a later release has migrated, as in a rolling deploy."""

import subprocess
import sys
from functools import partial

import anyio
import pytest

from purra_interaction import ALL_SCOPES, open_store
from purra_interaction.admin import upkeep
from purra_interaction.errors import NewerData
from purra_interaction.storage.engine import migrate
from tests.storage.postgres import helpers as postgres
from tests.storage.sqlite import helpers as sqlite
from tests.storage.sqlite.helpers import finish, pause

ADDITIVE = [
    "ALTER TABLE purra_runs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE purra_requests ADD COLUMN note TEXT",
    "ALTER TABLE purra_receipts ADD COLUMN note TEXT",
    "CREATE TABLE purra_later (label TEXT PRIMARY KEY)",
    "INSERT INTO purra_later VALUES ('kept')",
    f"UPDATE {migrate.VERSION_TABLE} SET version_num = '0003'",
]
newer = partial(pytest.raises, NewerData, match="'0003', which is newer.*Upgrade")


@pytest.fixture
def db(db_kind, tmp_path, request):
    """Not one of the recycled databases, since these tests alter the tables."""
    if db_kind == "sqlite":
        return str(tmp_path / "test.db")
    return postgres.new_schema(request.getfixturevalue("cluster").url)


@pytest.fixture
def sql(db, db_kind):
    return partial((sqlite if db_kind == "sqlite" else postgres).sql, db)


@pytest.fixture
def waiting(store, sql):
    """The id of a request, asked through a store that stays open while 0003 is applied."""
    request_id = pause(store).request_id
    for statement in ADDITIVE:
        sql(statement)
    return request_id


def test_open_and_new_stores_work_on_after_an_additive_migration(waiting, store, reopen, sql):
    finish(store, waiting)
    finish(store, pause(reopen(create=False)).request_id)

    assert sql(f"SELECT * FROM {migrate.VERSION_TABLE}") == [("0003", "0002")]
    assert sql("SELECT * FROM purra_later") == [("kept",)]


@pytest.mark.parametrize("oldest", ["'0003'", "NULL"])
def test_open_and_new_stores_refuse_unless_the_record_admits_them(
    waiting, store, reopen, sql, oldest
):
    sql(f"UPDATE {migrate.VERSION_TABLE} SET oldest_revision = {oldest}")

    for each in (store, reopen()):
        with newer():
            each.sync.list_pending()
        with newer():
            each.sync.cancel(waiting)

    assert sql("SELECT state FROM purra_requests") == [("waiting",)]


def test_a_store_that_waited_to_migrate_leaves_a_newer_schema_alone(waiting, store, sql):
    with store._backend.database.migration() as connection:
        migrate.upgrade(connection)

    assert sql(f"SELECT version_num FROM {migrate.VERSION_TABLE}") == [("0003",)]


def test_check_and_prune_refuse(waiting, store, sql):
    finish(store, waiting)

    with newer():
        anyio.run(upkeep.check, store)
    with newer():
        anyio.run(upkeep.prune, store, 0.001)

    assert sql("SELECT count(*) FROM purra_runs") == [(1,)]


def test_a_copy_refuses_a_newer_source_or_target(waiting, reopen, tmp_path):
    ours, other = reopen(scope=ALL_SCOPES), open_store(tmp_path / "other.db", ALL_SCOPES)
    with other.sync:
        with newer():
            anyio.run(upkeep.copy, ours, other)
        with newer():
            anyio.run(upkeep.copy, other, ours)
        assert other.sync.list_runs() == []


def test_a_backup_is_whole_or_refused(waiting, reopen, db_kind, tmp_path):
    target = tmp_path / "backup.db"
    back_up = partial(anyio.run, upkeep.backup, reopen(scope=ALL_SCOPES), target)
    if db_kind == "postgres":
        with newer():
            back_up()
        assert not target.exists()
    else:
        back_up()
        restored = open_store(target, create=False)
        with restored.sync:
            finish(restored, waiting)
        assert sqlite.sql(target, "SELECT * FROM purra_later") == [("kept",)]


def test_upgrade_reports_the_stored_schema(waiting, db):
    command = [sys.executable, "-m", "purra_interaction", "db", "upgrade", "--db", db]
    shown = subprocess.check_output(command, text=True)
    assert "is from a newer release, and this one can still use it (schema 0003)" in shown


def test_a_copy_keeps_the_record(store, reopen, sql, tmp_path):
    source = open_store(tmp_path / "source.db", ALL_SCOPES)
    with source.sync:
        pause(source.scoped("default"))
        anyio.run(upkeep.copy, source, reopen(scope=ALL_SCOPES))

    assert sql(f"SELECT oldest_revision FROM {migrate.VERSION_TABLE}") == [("0002",)]
