"""Ways to look at a SQLite database from outside the library."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from purra_interaction import StorageError, UserInputRequired
from tests.support import Script, ask, make_agent
from tests.support.processes import (  # noqa: F401
    PATIENCE,
    Child,
    await_start,
    preload,
    processes,
    start_together,
    until,
)

preload(__name__, "alembic.command")


def asker(store):
    return make_agent(store, Script(ask(), "done"))


def pause(store, prompt="Ship it"):
    with pytest.raises(UserInputRequired) as raised:
        asker(store).sync.run(prompt)
    return raised.value


def finish(store, request_id):
    store.sync.answer(request_id, answers={"env": "staging"})
    assert store.sync.resume(asker(store), request_id).sync.result().output == "done"


def sql(db, statement, *values):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def dump(db):
    with closing(sqlite3.connect(db)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="backslashreplace")
        return list(connection.iterdump())


def assert_sound(db):
    assert sql(db, "PRAGMA integrity_check") == [("ok",)]
    assert sql(db, "PRAGMA foreign_key_check") == []


def files_beside(db):
    return {path.name: path.read_bytes() for path in Path(db).parent.iterdir() if path.is_file()}


@contextmanager
def refused(match):
    with pytest.raises(StorageError, match=match) as raised:
        yield
    message = str(raised.value)
    assert message.isprintable() and len(message) < 500, message
