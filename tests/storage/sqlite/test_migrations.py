import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from purra_interaction import open_store
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.open import open_database
from purra_interaction.storage.tables import metadata
from tests.storage.sqlite.helpers import (
    assert_sound,
    await_start,
    dump,
    files_beside,
    finish,
    pause,
    refused,
    sql,
    start_together,
    until,
)

INI = Path(__file__).parents[3] / "alembic.ini"

# It rebuilds a table that others refer to, and notes each attempt outside the transaction.
NEXT_REVISION = """
import os, signal
import sqlalchemy as sa
from alembic import op

revision = "next"
down_revision = {head!r}

def upgrade():
    with op.batch_alter_table("purra_runs", recreate="always") as runs:
        runs.add_column(sa.Column("note", sa.Text()))
    op.execute("UPDATE purra_alembic_version SET oldest_revision = 'next'")
    with open({attempts!r}, "a") as attempts:
        print(os.getpid(), file=attempts)
    {last_step}
"""


def next_release(tmp_path, last_step="pass"):
    """A copy of the scripts with one more revision, which makes today's databases old."""
    scripts = shutil.copytree(migrate.scripts(), tmp_path / "scripts")
    attempts = scripts / "attempts"
    attempts.touch()
    (scripts / "versions" / "next.py").write_text(
        NEXT_REVISION.format(
            head=migrate.REVISIONS[-1], attempts=str(attempts), last_step=last_step
        )
    )
    return scripts


def install(scripts, patch=setattr):
    patch(migrate, "scripts", lambda: scripts)
    patch(migrate, "REVISIONS", (*migrate.REVISIONS, "next"))


def open_and_ask(line, db, scripts=None):
    if scripts:
        install(scripts)
    store = open_store(db)
    await_start(line)
    with store.sync:
        return pause(store).request_id


def version(db):
    [[found]] = sql(db, f"SELECT version_num FROM {migrate.VERSION_TABLE}")
    return found


def schema(db):
    """Each table's and index's SQL as a set of lines, since the order of constraints is free."""
    rows = sql(db, "SELECT name, sql FROM sqlite_master WHERE tbl_name != ?", migrate.VERSION_TABLE)
    return {
        name: {x.strip(" \t,") for x in (text or "").replace(",", "\n").splitlines()} - {""}
        for name, text in rows
    }


def alembic(folder, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "alembic", "-c", INI, *arguments],
        cwd=folder,
        env={**os.environ, "PURRA_DB": "", **environment},
        capture_output=True,
        text=True,
    )


def test_the_migrations_build_the_declared_schema(db, store, tmp_path):
    store.sync.list_pending()
    declared = tmp_path / "declared.db"
    metadata.create_all(sa.create_engine(f"sqlite:///{declared}", poolclass=sa.NullPool))

    assert schema(db) == schema(declared)
    # Alembic's own comparison sees neither of these.
    assert any("CHECK" in line for line in schema(db)["purra_runs"])
    assert any("WHERE" in line for line in schema(db)["purra_runs_one_live_turn"])


def test_the_listed_revisions_are_those_of_the_scripts():
    newest_first = ScriptDirectory(str(migrate.scripts())).walk_revisions()
    assert tuple(script.revision for script in newest_first) == migrate.REVISIONS[::-1]


def test_an_up_to_date_database_is_opened_without_alembic(db, waiting, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "alembic", None)
    finish(store, waiting.request_id)


def test_the_alembic_command_migrates_beside_an_applications_own_tables(db, reopen, tmp_path):
    sql(db, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    sql(db, "CREATE TABLE users (id INTEGER PRIMARY KEY, boss REFERENCES users)")
    sql(db, "INSERT INTO users VALUES (1, 404)")  # a broken reference, but not one of ours
    theirs = dump(db)

    upgraded = alembic(tmp_path, "-x", f"db=sqlite:///{db}", "upgrade", "head")
    assert upgraded.returncode == 0, upgraded.stderr
    assert version(db) == migrate.REVISIONS[-1]
    compared = alembic(tmp_path, "check", PURRA_DB=db)
    assert "No new upgrade operations" in compared.stdout, compared.stderr

    store = reopen(create=False)
    finish(store, pause(store).request_id)
    assert [line for line in dump(db) if "purra_" not in line] == theirs


def test_the_alembic_command_reports_a_bad_file_in_one_line(tmp_path):
    (tmp_path / "purra.db").write_text("not a database\n" * 100)

    failed = alembic(tmp_path, "upgrade", "head")

    assert failed.returncode != 0
    assert re.search("FAILED: .*purra.db: file is not a database", failed.stdout + failed.stderr)
    assert "Traceback" not in failed.stderr


def test_eight_processes_create_one_database_at_once(db, spawn, store):
    children = [spawn(open_and_ask, db) for _ in range(8)]
    start_together(children)

    asked = {child.hear() for child in children}

    assert {request.id for request in store.sync.list_pending()} == asked
    assert_sound(db)


def test_an_old_database_migrates_once_though_the_first_migrator_is_killed(
    db, waiting, spawn, reopen, tmp_path, monkeypatch
):
    first_hangs = "if len(open(attempts.name).readlines()) == 1: signal.pause()"
    scripts = next_release(tmp_path, first_hangs)
    attempts = scripts / "attempts"
    before = dump(db)
    children = {c.process.pid: c for c in [spawn(open_and_ask, db, scripts) for _ in range(8)]}
    start_together(children.values())

    until(lambda: attempts.read_text().endswith("\n"))
    assert dump(db) == before
    victim = children.pop(int(attempts.read_text()))
    victim.kill()
    asked = {child.hear() for child in children.values()}

    assert victim.process.exitcode == -signal.SIGKILL
    assert len(attempts.read_text().split()) == 2
    assert version(db) == "next"
    assert_sound(db)
    install(scripts, monkeypatch.setattr)
    store = reopen()
    assert {request.id for request in store.sync.list_pending()} == {waiting.request_id, *asked}
    finish(store, waiting.request_id)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("DROP TABLE nothing_", "no such table"), ("DELETE FROM purra_runs", "broken references")],
)
def test_a_migration_that_goes_wrong_changes_nothing(
    db, waiting, store, tmp_path, monkeypatch, statement, cause
):
    before = dump(db)
    install(next_release(tmp_path, f"op.execute({statement!r})"), monkeypatch.setattr)

    with refused(cause):
        store.sync.list_pending()

    assert dump(db) == before


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_a_newer_schema_is_refused_and_left_untouched(db, waiting, store, journal_mode):
    sql(db, f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999', oldest_revision = '9999'")
    sql(db, f"PRAGMA journal_mode={journal_mode}")
    before = files_beside(db)

    with refused("'9999', which is newer.*Upgrade"):
        store.sync.list_pending()
    with refused("newer"):
        store.sync.cancel(waiting.request_id)
    with refused("newer"), closing(open_database(db)) as database, database.migration():
        pass

    assert files_beside(db) == before


def test_an_open_store_stops_once_a_newer_release_has_migrated(db, store, spawn, tmp_path):
    request_id = pause(store).request_id
    newer = spawn(open_and_ask, db, next_release(tmp_path))
    start_together([newer])
    newer.hear()
    before = dump(db)

    with refused("newer"):
        store.sync.answer(request_id, answers={"env": "staging"})
    with refused("newer"):
        store.sync.list_pending()

    assert dump(db) == before


def test_a_restored_backup_is_put_back_into_wal_mode(db, waiting, tmp_path):
    backup = tmp_path / "backup.db"
    sql(db, "VACUUM INTO ?", str(backup))
    store = open_store(backup, create=False)

    with store.sync:
        finish(store, waiting.request_id)

    assert sql(backup, "PRAGMA journal_mode") == [("wal",)]
