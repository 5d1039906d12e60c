"""Today's code meets a database on which a worker of the released commit is making a payment."""

import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import pytest
import sqlalchemy as sa

from purra_interaction import StorageError, Worker, open_store
from purra_interaction.admin import upkeep
from purra_interaction.cli.app import dispatch
from purra_interaction.cli.commands import deploys
from purra_interaction.testing import Clock
from tests.released import old_worker
from tests.storage.postgres import helpers as postgres
from tests.storage.sqlite import helpers as sqlite
from tests.support.prerequisites import require
from tests.support.processes import PATIENCE, Child, preload

preload(__name__)

RELEASE = "ae13bf3"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", RELEASE, "purra_interaction", "migrations"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    require(archive.returncode == 0, f"Commit {RELEASE} is missing: run `git fetch --unshallow`.")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def db(db_kind, tmp_path, request):
    """With no tables, so that the released code makes them."""
    if db_kind == "postgres":
        return postgres.new_schema(request.getfixturevalue("cluster").url)
    return str(tmp_path / "agent.db")


@pytest.fixture
def dump(db, db_kind):
    return lambda: (postgres if db_kind == "postgres" else sqlite).dump(db)


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger"


@pytest.fixture
def paying(release, db, ledger):
    """The released worker's process. The money has moved, and the tool has not yet returned."""
    with subprocess.Popen(
        [sys.executable, "-P", old_worker.__file__, db, ledger],
        env={**os.environ, "PYTHONPATH": str(release)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline().startswith(str(release))
            yield process
        finally:
            process.kill()


def die_in_the_migration(line, db, statement):
    """SIGKILL once the first statement that starts so has run."""

    @sa.event.listens_for(sa.Engine, "after_cursor_execute")
    def die(connection, cursor, executed, *rest):
        if executed.strip().startswith(statement):
            os.kill(os.getpid(), signal.SIGKILL)

    open_store(db).sync.list_runs()


def assert_paid_once(store, ledger):
    Worker([old_worker.payer(store, ledger)]).sync.run_until_idle()
    [info] = store.sync.list_runs()
    assert store.sync.get_run(info.id).sync.wait(0).output == "Paid: receipt 1"
    assert ledger.read_text() == "40\n"
    assert anyio.run(upkeep.check, store) == []


def test_the_upgrade_is_refused_until_the_payment_is_stored_and_survives_kills(
    paying, db, dump, ledger, reopen
):
    store = reopen(clock=None)
    with pytest.raises(StorageError, match=r"older release is executing run_\w+, .*SIGTERM"):
        store.sync.list_runs()

    paying.communicate("\n", timeout=PATIENCE)
    assert paying.returncode == 0

    before = dump()
    for statement in ("ALTER TABLE", "UPDATE purra_alembic_version SET version_num"):
        migrator = Child(die_in_the_migration, db, statement).process
        migrator.join(PATIENCE)
        assert migrator.exitcode == -signal.SIGKILL
        assert dump() == before

    assert_paid_once(store, ledger)


@pytest.mark.parametrize("command", [["check"], ["move", "--dry-run"]], ids=" ".join)
def test_looking_ahead_to_a_deploy_leaves_the_database_to_the_released_code(
    command, paying, db, db_kind, dump, ledger, monkeypatch, capsys
):
    revised = old_worker.payer(None, ledger, revision="2")
    monkeypatch.setattr(deploys, "load_agent", lambda app: revised)
    before = dump()

    status = dispatch([*command, "app:agent", "--db", db])

    out, err = capsys.readouterr()
    if db_kind == "postgres":
        assert status == 1 and "purra db backup before.db" in err
    else:
        assert ("1 of 1" if command == ["check"] else "Would move 1") in out
    assert dump() == before
    paying.communicate("\n", timeout=PATIENCE)
    assert paying.returncode == 0


def test_a_payment_whose_worker_was_killed_is_reconciled_after_the_upgrade(
    paying, db_kind, ledger, reopen
):
    paying.kill()
    paying.wait()
    # SQLite can tell that the owner is dead. On PostgreSQL, its lease has to lapse.
    later = Clock(datetime.now(UTC) + timedelta(hours=1))
    store = reopen(clock=later if db_kind == "postgres" else None)

    Worker([old_worker.payer(store, ledger)]).sync.run_until_idle()

    [request] = store.sync.list_pending("waiting")
    assert (request.kind, request.call.arguments) == ("reconcile", {"euros": 40})
    store.sync.reconcile(request.id, outcome="done", result="receipt 1")
    assert_paid_once(store, ledger)
