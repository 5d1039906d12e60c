import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from purra_interaction import PostgresClarification, open_store
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.postgres import server
from purra_interaction.storage.tables import declare_for_postgres, metadata
from tests.storage.postgres.helpers import (
    connect,
    dump,
    holding,
    new_schema,
    schema_of,
    sql,
    tables,
    until_blocked,
)
from tests.storage.sqlite.helpers import asker, finish, pause, refused
from tests.storage.sqlite.test_migrations import alembic, install, next_release
from tests.support.processes import PATIENCE, await_start, start_together, until

INCOMPATIBLE = f"UPDATE {migrate.VERSION_TABLE} SET version_num = 'next', oldest_revision = 'next'"
SHAPE = """
SELECT concat_ws(' ', table_name, column_name, udt_name,
    is_nullable, column_default, collation_name)
FROM information_schema.columns WHERE table_schema = current_schema()
UNION SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema()
UNION SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
FROM pg_constraint WHERE connamespace = current_schema()::regnamespace
"""


def shape(db):
    return {line for [line] in sql(db, SHAPE) if migrate.VERSION_TABLE not in line}


def newer(tmp_path, last_step="pass"):
    scripts = next_release(tmp_path, last_step)
    revision = scripts / "versions/next.py"
    revision.write_text(revision.read_text().replace(', recreate="always"', ""))
    return scripts


def test_the_alembic_command_builds_the_declared_schema(db, cluster, reopen, tmp_path):
    declared = new_schema(cluster.url)
    sql(declared, f"CREATE SCHEMA {schema_of(declared)}")
    url, pool = "postgresql+psycopg://", sa.NullPool
    declare_for_postgres()
    metadata.create_all(sa.create_engine(url, creator=lambda: connect(declared), poolclass=pool))

    upgraded = alembic(tmp_path, "upgrade", "head", PURRA_DB=db)

    assert upgraded.returncode == 0, upgraded.stderr
    assert shape(db) == shape(declared)
    assert all(any(word in line for line in shape(db)) for word in ("CHECK", "WHERE", "NO C"))
    store = reopen(create=False)
    finish(store, pause(store).request_id)


@pytest.mark.parametrize("named", [True, False], ids=["schema=", "search_path"])
def test_a_role_needs_only_its_own_schema_beside_an_applications_tables(db, cluster, named):
    ours = schema_of(db)
    sql(cluster.url, f"CREATE ROLE {ours} LOGIN PASSWORD 'own'; CREATE SCHEMA AUTHORIZATION {ours}")
    url = db.replace(f"purra:{cluster.password}", f"{ours}:own").partition("?")[0]
    theirs = "CREATE TABLE {0}.alembic_version AS SELECT 'theirs' AS version_num"
    sql(db, theirs.format(ours))
    public = tables(cluster.url)

    store = PostgresClarification(url, schema=ours if named else None)
    with store.sync:
        finish(store, pause(store).request_id)

    assert set(tables(db)) == {*metadata.tables, migrate.VERSION_TABLE, "alembic_version"}
    assert sql(db, "TABLE alembic_version") == [("theirs",)]
    assert tables(cluster.url) == public
    with refused("permission denied.*Grant this role"):
        PostgresClarification(url, schema="another").sync.list_pending()


def test_two_schemas_share_nothing(db, cluster, waiting):
    other = PostgresClarification(cluster.url, schema=f"Odd-{schema_of(db)}")
    with other.sync:
        assert other.sync.list_pending() == []
        finish(other, pause(other).request_id)


def test_a_store_that_may_not_create_leaves_no_schema(db, reopen):
    with refused("not a purra database"):
        reopen(create=False).sync.list_pending()
    assert sql(db, "SELECT current_schema()") == [(None,)]


def open_and_ask(line, db, scripts):
    install(scripts)
    store = open_store(db)
    await_start(line)
    with store.sync:
        return pause(store).request_id


@pytest.mark.parametrize("age", ["new", "old"])
def test_eight_processes_migrate_once_though_the_first_is_killed(db, spawn, tmp_path, request, age):
    asked = {request.getfixturevalue("waiting").request_id} if age == "old" else set()
    scripts = newer(tmp_path, "if len(open(attempts.name).readlines()) == 1: signal.pause()")
    attempts = scripts / "attempts"
    children = {c.process.pid: c for c in [spawn(open_and_ask, db, scripts) for _ in range(8)]}
    start_together(children.values())

    until(lambda: attempts.read_text().endswith("\n"))
    until_blocked(db, 7)
    victim = children.pop(int(attempts.read_text()))
    victim.kill()
    asked |= {child.hear() for child in children.values()}

    assert victim.process.exitcode == -signal.SIGKILL
    assert len(attempts.read_text().split()) == 2
    assert sql(db, f"TABLE {migrate.VERSION_TABLE}") == [("next", "next")]
    assert {id for [id] in sql(db, "SELECT id FROM purra_requests")} == asked


def test_a_migration_that_goes_wrong_changes_nothing(db, waiting, store, tmp_path, monkeypatch):
    before = dump(db)
    install(newer(tmp_path, "op.execute('DROP TABLE nothing_')"), monkeypatch.setattr)

    with refused("does not exist"):
        store.sync.list_pending()

    assert dump(db) == before


def test_a_newer_schema_is_refused_and_left_untouched(db, waiting, store):
    sql(db, INCOMPATIBLE)
    before = dump(db)

    with refused("newer than this release"):
        asker(store).sync.submit("Ship it")
    with refused("newer than this release"), store._backend.database.migration():
        pass

    assert dump(db) == before


def test_operations_that_waited_for_a_newer_release_to_migrate_refuse(db, store):
    pause(store)
    with ThreadPoolExecutor(2) as threads:
        with holding(db, f"LOCK TABLE {migrate.VERSION_TABLE}") as migration:
            futures = [threads.submit(store.sync.list_pending), threads.submit(pause, store)]
            until_blocked(db, 2)
            migration.execute("LOCK TABLE purra_receipts NOWAIT")
            migration.execute(INCOMPATIBLE)
        for future in futures:
            with refused("newer than this release"):
                future.result(PATIENCE)


def test_a_frozen_reader_does_not_hold_up_a_migration(db, store, monkeypatch):
    def migrate_meanwhile(tx):
        with holding(db, f"SET lock_timeout = '20s'; LOCK TABLE {migrate.VERSION_TABLE}"):
            return "migrated"

    monkeypatch.setattr(server, "FROZEN_WAIT", 0.2)
    store.sync.list_pending()

    assert store._backend.database.read(migrate_meanwhile).result() == "migrated"
