import os
import resource
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from purra_interaction import InvalidArgument, open_store
from tests.storage.sqlite.helpers import (
    asker,
    assert_sound,
    dump,
    files_beside,
    finish,
    pause,
    refused,
    sql,
)

NOBODY = 65534


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("a b?c#d%20é.db", "a b?c#d%20é.db"),
        ("sqlite:///a.db", "a.db"),
        ("sqlite+pysqlite:///a%20b.db", "a b.db"),
        ("~/a.db", "a.db"),
    ],
)
def test_a_path_or_a_url_names_the_file(tmp_path, monkeypatch, location, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    with open_store(location).sync as store:
        store.list_pending()
    assert sorted(os.listdir(tmp_path)) == [name, f"{name}-locks"]


@pytest.mark.parametrize(
    "location",
    ["", "/", ":memory:", "a\0b", "sqlite://", "sqlite:///a.db?mode=ro", "mysql://me:secret@/app"],
)
def test_what_cannot_name_a_file_is_refused_at_once(location):
    with pytest.raises(InvalidArgument, match="Give a path") as raised:
        open_store(location)
    assert "secret" not in str(raised.value)


def test_a_missing_database_is_not_created_unless_asked(reopen, tmp_path):
    store = reopen(create=False)
    with refused("no database at .*purra db upgrade"):
        store.sync.list_pending()
    assert os.listdir(tmp_path) == []

    finish(store, pause(reopen()).request_id)


def test_a_missing_folder_is_named_as_the_cause(tmp_path):
    store = open_store(tmp_path / "new" / "test.db")
    with closing(store.sync):
        with refused("folder does not exist"):
            store.sync.list_pending()
        assert os.listdir(tmp_path) == []

        (tmp_path / "new").mkdir()
        pause(store)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_path_that_is_not_a_file_is_refused(db, store, tmp_path, make):
    make(db)
    with refused("not a file"):
        store.sync.list_pending()
    assert os.listdir(tmp_path) == ["test.db"]


def test_another_programs_database_is_left_alone(db, reopen, tmp_path):
    sql(db, "CREATE TABLE users (name)")
    before = files_beside(db)

    with refused("not a purra database"):
        reopen(create=False).sync.list_pending()

    assert files_beside(db) == before
    assert os.listdir(tmp_path) == ["test.db"]


def test_too_old_a_sqlite_is_named_as_the_cause(store, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with refused("3.35 or later"):
        store.sync.list_pending()


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda good: b"garbage\n" * 1000, id="garbage"),
        pytest.param(lambda good: good[: len(good) // 2], id="truncated"),
        pytest.param(lambda good: good[:4096].ljust(len(good), b"\xff"), id="overwritten"),
    ],
)
def test_a_damaged_file_is_refused_until_it_is_restored(db, waiting, store, damage):
    good = Path(db).read_bytes()
    Path(db).write_bytes(damage(good))
    before = files_beside(db)

    with refused("(?i)restore a backup"):
        store.sync.list_pending()
    with refused("(?i)restore a backup"):
        store.sync.answer(waiting.request_id, answers={"env": "staging"})
    assert files_beside(db) == before

    Path(db).write_bytes(good)
    finish(store, waiting.request_id)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE purra_journal SET body = '{\"cut'",
        "UPDATE purra_journal SET body = '[]'",
        "UPDATE purra_journal SET body = CAST(x'0aff0a' AS TEXT) || hex(zeroblob(9999))",
        "UPDATE purra_journal SET tag = 'unheard of'",
        "DELETE FROM purra_journal",
    ],
)
def test_a_broken_journal_row_stops_only_its_own_run(db, store, damage):
    broken, healthy = pause(store), pause(store)
    sql(db, f"{damage} WHERE root = 1 AND seq = 2")
    before = dump(db)

    with refused("damaged"):
        store.sync.resume(asker(store), broken.request_id)

    assert dump(db) == before
    assert len(store.sync.list_pending()) == 2
    assert store.sync.cancel(broken.request_id).state == "cancelled"
    finish(store, healthy.request_id)


@pytest.mark.parametrize(("replaced", "cause"), [(False, "No such file"), (True, "replaced")])
def test_no_write_is_accepted_into_a_file_that_has_gone(db, store, replaced, cause):
    request_id = pause(store).request_id
    os.rename(db, f"{db}.moved")
    if replaced:
        Path(db).touch()

    with refused(cause):
        store.sync.answer(request_id, answers={"env": "lost"})

    os.rename(f"{db}.moved", db)
    finish(store, request_id)


def test_a_late_connection_is_not_opened_on_a_file_that_took_the_databases_place(db, store):
    run = asker(store).sync.submit("Go")  # so the reader has not connected yet
    os.rename(db, f"{db}.moved")
    Path(db).touch()

    with refused("replaced"):
        run.sync.info()

    os.rename(f"{db}.moved", db)
    assert run.sync.info().status == "ready"


def test_nor_is_it_if_the_file_is_replaced_just_as_it_connects(db, store, monkeypatch):
    run, connect = asker(store).sync.submit("Go"), sqlite3.connect

    def replace_then_connect(*args, **options):
        monkeypatch.setattr(sqlite3, "connect", connect)
        os.rename(db, f"{db}.moved")
        Path(db).touch()
        return connect(*args, **options)

    monkeypatch.setattr(sqlite3, "connect", replace_then_connect)
    with refused("replaced"):
        run.sync.info()

    os.rename(f"{db}.moved", db)
    assert run.sync.info().status == "ready"


def use_while_read_only(line, folder, protected):
    # Root ignores permissions, and another user may be unable to import, so that is done first.
    db, protected = folder / "test.db", folder / protected
    store = open_store(db)
    with store.sync:
        finish(store, pause(store).request_id)
        request_id = pause(store).request_id
    if os.getuid() == 0:
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, NOBODY, NOBODY)
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    before, mode = files_beside(db), protected.stat().st_mode
    store = open_store(db)

    protected.chmod(mode & ~0o222)
    with refused("you may write"):
        store.sync.answer(request_id, answers={"env": "lost"})
    protected.chmod(mode)

    assert files_beside(db) == before
    finish(store, request_id)


@pytest.mark.parametrize("protected", ["test.db", "."], ids=["file", "folder"])
def test_a_read_only_database_is_refused_until_it_is_writable(spawn, protected):
    with tempfile.TemporaryDirectory() as folder:  # no other user can reach pytest's own
        spawn(use_while_read_only, Path(folder), protected).hear()


def limit_files_to(size):
    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard if size is None else size, hard))


def answer_on_a_full_disk(line, db, request_id):
    store = open_store(db)
    store.sync.list_pending()
    limit_files_to(50_000)
    with refused("space"):
        store.sync.answer(request_id, key="once", answers={"env": "x" * 200_000})
    assert store.sync.get(request_id).state == "waiting"
    line.send("refused")
    line.recv()
    limit_files_to(None)
    store.sync.answer(request_id, key="once", answers={"env": "staging"})


def test_a_full_disk_refuses_the_write_and_leaves_its_key_unused(db, waiting, spawn, store):
    before = dump(db)
    child = spawn(answer_on_a_full_disk, db, waiting.request_id)

    assert child.hear() == "refused"
    assert dump(db) == before
    child.line.send("there is room again")
    child.hear()

    assert store.sync.get(waiting.request_id).answers == {"env": "staging"}
    assert_sound(db)


def create_on_a_full_disk(line, db, room):
    store = open_store(db)
    limit_files_to(room)
    with refused("space"):
        store.sync.list_pending()
    limit_files_to(None)
    finish(store, pause(store).request_id)


@pytest.mark.parametrize("room", [0, 5_000, 50_000])
def test_a_database_half_made_on_a_full_disk_is_finished_later(db, spawn, room):
    spawn(create_on_a_full_disk, db, room).hear()
    assert_sound(db)
