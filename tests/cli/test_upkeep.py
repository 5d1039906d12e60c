from datetime import timedelta
from pathlib import Path

import pytest

from purra_interaction.testing import Clock
from tests.storage.sqlite.helpers import sql
from tests.support import Script, make_agent

pytestmark = pytest.mark.on("sqlite")


def test_pruning_deletes_only_what_ended_long_enough_ago(purra, reopen, store, question):
    past = Clock()
    past.advance(timedelta(days=-40))
    make_agent(reopen(clock=past), Script("Old.")).sync.run("Old")
    recent = make_agent(store, Script("New.")).sync.run("New")

    assert "needs a unit, such as 30d" in purra("db", "prune", "--older-than", "30").refusal(2)
    assert "no months" in purra("db", "prune", "--older-than", "6M").refusal(2)
    assert "--older-than" in purra("db", "prune").refusal(2)
    assert "Deleted 0" in purra("db", "prune", "--older-than", "30d", "--scope", "other").out
    trial = purra("db", "prune", "--older-than", "30d", "--dry-run")
    assert "Would delete 1 run " in trial.out and trial.err == "Looked at 3 of 3 runs.\n"
    assert purra("db", "prune", "--older-than", "30d", "--json").json["runs"] == 1
    assert {run.id for run in store.sync.list_runs()} == {question.run_id, recent.run_id}


# SQLite only: these reach into the file, or copy it.


def test_check_exits_with_1_and_names_what_is_wrong(purra, db, question):
    assert purra("db", "check")[:2] == (0, f"No problems in {db}.\n")
    sql(db, "DELETE FROM purra_requests")
    done = purra("db", "check", "--json")
    assert done.status == 1 and question.run_id in done.json["problems"][0]
    assert done.json["problems"][0] in purra("db", "check").out


def test_a_backup_is_a_working_database_and_replaces_nothing(purra, bare, question):
    assert (
        purra("db", "backup", "copy.db", "--json").json["bytes"] == Path("copy.db").stat().st_size
    )
    assert question.id in bare("list", "--db", "copy.db").out
    assert "already exists" in purra("db", "backup", "app.py").refusal(2)
    assert "every scope" in purra("db", "backup", "other.db", "--scope", "default").refusal(2)
    assert "folder" in purra("db", "backup", "absent/copy.db").refusal(1)
