"""The refund desk's story is played once, and the tests look at what it left behind."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from purra_interaction import ALL_SCOPES, open_store

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    temporary = tmp_path_factory.mktemp("desk")
    # The story must not use a database that the reader's shell names.
    environment = {"TMPDIR": str(temporary), "PURRA_DB": str(temporary / "mine.db")}
    done = subprocess.run(
        [sys.executable, "-m", "examples.refund_desk"],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [folder] = temporary.iterdir()
    (folder / "narration").write_text(done.stdout)
    return folder


def shop(folder, statement):
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        return db.execute(statement).fetchall()


def audit(folder, tenant):
    return [
        json.loads(line) for line in (folder / f"audit-{tenant}.jsonl").read_text().splitlines()
    ]


def test_each_refund_is_paid_once_and_each_typed_result_closes_its_claim(folder):
    assert shop(folder, "SELECT tenant, order_id, euros, method FROM ledger") == [
        ("acme", "A7", "900.00", "card"),
        ("globex", "A7", "120.00", "card"),
        ("acme", "B2", "20.00", "card"),
    ]
    assert shop(folder, "SELECT claim FROM orders") == [("refunded",)] * 3


def test_the_app_keeps_nothing_about_runs_or_requests(folder):
    tables = shop(folder, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert tables == [("tenants",), ("orders",), ("ledger",)]


def test_the_audit_shows_two_approvals_after_the_move_and_survives_the_erasure(folder):
    records = audit(folder, "acme")
    people = [(r["type"], r["by"], r["outcome"]) for r in records if r["type"] != "call"]
    assert people == [
        ("decision", "c-1", "answered"),
        ("vote", "fay", "approved"),
        *[("move", "ops", "moved")] * 2,
        ("vote", "fay", "approved"),
        ("decision", "finn", "approved"),
        *[("erasure", "privacy", "erased")] * 2,
    ]
    assert [r["by"] for r in records if r["outcome"] == "done"] == ["finn"]
    assert not any(r["arguments"] or r["labels"] for r in records)


def test_a_manager_approved_the_escalated_refund(folder):
    [call] = [record for record in audit(folder, "globex") if record["type"] == "call"]
    assert (call["by"], call["outcome"]) == ("mona", "done")
    assert call["arguments"] == {"order": "A7", "euros": "120.00", "method": "card"}


@pytest.mark.parametrize("tenant", ["acme", "globex"])
def test_an_export_has_only_its_own_tenant(folder, tenant):
    assert {record["scope"] for record in audit(folder, tenant)} == {tenant}


def test_the_erased_customer_is_in_no_file_and_the_other_tenants_c_1_is_kept(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "narration"]
    everything = b"".join(path.read_bytes() for path in files)
    for kept in (b"Mill Lane", b"shade is dented", b"Title\0Ben's"):
        assert kept in everything
    for erased in (b"Quay Street", b"boiler is cracked", b"Title\0Ana's", b"news of my money"):
        assert erased not in everything


def test_the_runs_outlived_a_deploy_and_an_outage(folder):
    with open_store(str(folder / "purra.db"), scope=ALL_SCOPES).sync as store:
        ben, cleo = store.list_runs()
        moved, parked = (store.get_run(run.id).sync.events() for run in (ben, cleo))
    assert [(run.scope, run.status, run.preset.revision) for run in (ben, cleo)] == [
        ("globex", "completed", "2"),
        ("acme", "completed", "2"),
    ]
    assert "run_moved" in {event.type for event in moved}
    assert "model_deferred" in {event.type for event in parked}

    narration = (folder / "narration").read_text()
    assert len(set(re.findall(r"process (\d+)\) exits with 0", narration))) == 2


def test_strangers_were_refused_and_the_second_message_was_queued(folder):
    narration = (folder / "narration").read_text()
    for seen in ("is for another customer", "For him it does not exist", "waits its turn"):
        assert seen in narration
