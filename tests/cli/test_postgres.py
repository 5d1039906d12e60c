"""The commands on PostgreSQL, and its password in none of their output."""

import secrets
import shlex
import sys
from pathlib import Path

import pytest

from purra_interaction import Worker
from purra_interaction.cli.app import COMMANDS
from purra_interaction.cli.demo import tour
from tests.cli.helpers import a_doubt, an_approval
from tests.support import Script, ask, make_agent
from tests.support.postgres_server import free_port


@pytest.fixture
def db(cluster):
    return f"{cluster.url}?schema=cli_{secrets.token_hex(4)}"


@pytest.fixture
def clock():
    """The commands are on the server's."""


def pasted(done, label):
    """The arguments of the hint with this label."""
    words = shlex.split(done.err.partition(label)[2].splitlines()[0])
    return words[next(n for n, word in enumerate(words) if word in COMMANDS) :]


def test_every_command_works_and_none_shows_the_password(
    bare, attended, store, db, cluster, quick_demo, monkeypatch
):
    walked = set()

    def walk(name, *words, status=0, where=("--db", db)):
        done = bare(*name.split(), *words, *where)
        assert done.status == status and cluster.password not in done.out + done.err, done
        walked.add(name)
        return done

    walk("db upgrade")
    assert "PGPASSWORD" in walk("run", "app:agent", "Go", status=5).err
    [asked] = walk("list", "--json").json
    walk("show", asked["id"])
    walk("check", "app:agent")
    walk("move", "app:agent", "--dry-run")
    walk("stop", asked["id"])
    walk("continue", asked["id"])
    walk("answer", asked["id"], "env=x")
    walk("resume", "app:agent", asked["id"], status=5)
    inbox = attended("inbox", types=["a", "y"])
    assert "1 settled" in inbox.out and cluster.password not in str(inbox)
    walk("worker", "app:agent", "--until-idle")
    with monkeypatch.context() as patch:  # so that it ends with no signal
        patch.setattr(Worker, "run", Worker.run_until_idle)
        assert "Inbox:" in walk("serve", "app:agent", "--port", "0").out
    assert walk("log", asked["id"], "--follow").out.endswith("completed\n")
    walk("deny", (denied := an_approval(store)).id)
    walk("approve", an_approval(store).id, "--remember", "always")
    walk("grants", "revoke", walk("grants", "--json").json[0]["id"])
    walk("reconcile", a_doubt(store).id, "done")
    walk("cancel", denied.id)
    walk("stats")
    walk("audit")
    walk("erase", "--label", "customer=nobody")
    walk("notifications")
    walk("token")
    walk("db check")
    walk("db backup", "backup.db")
    assert Path("backup.db").read_bytes().startswith(b"SQLite format 3")
    walk("db copy", db, "copy.db", where=())
    runs = walk("runs", "--json").json
    for file in ("backup.db", "copy.db"):
        assert bare("runs", "--json", "--db", file).json == runs
    assert walk("db prune", "--older-than", "0s", "--json").json["runs"] == 2
    # The other example's killed process would keep its run for the length of a lease.
    monkeypatch.setattr(tour, "EXAMPLES", [tour.ask_and_resume])
    walk("demo")
    assert walked | {"inbox", "mcp"} == set(COMMANDS)  # these two talk to their input


def test_a_run_that_paused_on_sqlite_is_copied_and_goes_on(bare, purra, db, cluster):
    [asked] = bare("run", "app:agent", "Go", "--json").json["requests"]
    copied = bare("db", "copy", "purra.db", db)
    assert copied.status == 0 and "verified" in copied.out and "No problems" in copied.out
    assert copied.err.startswith("Copied ") and cluster.password not in str(copied)
    assert purra("answer", asked["id"], "env=x").status == 0
    assert "go: Now?" in purra("resume", "app:agent", asked["id"]).out

    assert "already holds data" in bare("db", "copy", "purra.db", db).refusal(4)
    assert "the same" in bare("db", "copy", db, db).refusal(2)
    assert "Leave out --db" in purra("db", "copy", "purra.db", "new.db").refusal(2)
    assert "no database at absent.db" in bare("db", "copy", "absent.db", "new.db").refusal(1)
    assert not Path("new.db").exists()
    assert bare("db", "copy", db, "new.db").status == 0
    assert Path("new.db").stat().st_mode & 0o777 == 0o600


def test_a_hint_works_when_pasted_if_the_password_is_in_purra_db(bare, db, monkeypatch):
    monkeypatch.setenv("PURRA_DB", db)
    paused = bare("run", "app:agent", "Go")
    assert "postgresql" not in paused.err
    assert bare(*pasted(paused, "Answer it:"), "env=x").status == 0


def test_an_agents_own_server_is_reopened_with_its_password(bare, app, store, cluster):
    paused = bare("run", app(make_agent(store, Script(ask(), "Done."))), "Go")
    assert paused.status == 5 and cluster.password not in str(paused)
    store.sync.answer(store.sync.list_pending()[0].id, answers={"env": "x"})
    assert bare(*pasted(paused, "Then:")).out == "Done.\n"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ops:s3cret@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}/db?password=s3cret",
        "postgresql://ops:x'\"\\@//s3cret@127.0.0.1:{port}/db",
        "postgresql://ops:" + "s3cret" * 40 + "@127.0.0.1:{port}/db",
    ],
    ids=["plain", "option", "malformed", "long"],
)
def test_a_url_in_the_wrong_place_is_not_echoed_with_its_password(bare, url):
    url = url.format(port=free_port())
    bare("db", "upgrade")
    for words in (
        [url],
        ["db", url],
        ["list", url],
        ["list", "--limit", url],
        ["list", "--kind", url],
        ["list", f"--bd={url}"],
        ["list", "--db", url],
        ["show", url],
        ["worker", url],
        ["db", "backup", url],
        ["db", "copy", "purra.db", url],
        ["db", "prune", "--older-than", url],
    ):
        done = bare(*words)
        assert done.status and "s3c" not in done.refusal(done.status)


def test_an_unreachable_server_gets_one_line(bare, monkeypatch):
    monkeypatch.setenv("PURRA_DB", f"postgresql://ops:s3cret@127.0.0.1:{free_port()}/db")
    for words in (["list"], ["run", "app:agent", "Go"], ["worker", "app:agent"], ["db", "upgrade"]):
        fault = bare(*words).refusal(1)
        assert "Check that the server runs" in fault and "s3cret" not in fault


def test_a_missing_extra_gets_one_line(bare, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(
        sys.modules, "purra_interaction.storage.engine.postgres.address", raising=False
    )
    url = f"postgresql://127.0.0.1:{free_port()}/db"
    assert "the 'postgres' extra" in bare("list", "--db", url).refusal(2)
