"""Child processes, and ways to look at a database from outside the library."""

import multiprocessing
import sqlite3
import time
import traceback
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from purra_interaction import StorageError, UserInputRequired
from tests.support import Script, ask, make_agent

PATIENCE = 60  # seconds; only a failing test waits this long

# Forked from a clean server that has done the imports, which would cost each child a second.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "alembic.command"])


class Child:
    """Runs `function(line, *args)` in a process. `line` is a pipe to the test."""

    def __init__(self, function, *args):
        self.line, theirs = processes.Pipe()
        self.process = processes.Process(target=_main, args=(function, theirs, args))
        self.process.start()
        theirs.close()

    def hear(self):
        """The next thing that the child sends. The last is what its function returns."""
        assert self.line.poll(PATIENCE), "the child hangs"
        heard = self.line.recv()
        if isinstance(heard, ChildProcessError):
            raise heard
        return heard

    def kill(self):
        self.process.kill()
        self.process.join()


def _main(function, line, args):
    try:
        line.send(function(line, *args))
    except BaseException:
        line.send(ChildProcessError(traceback.format_exc()))


def start_together(children):
    """Release children that are in `await_start`."""
    for child in children:
        assert child.hear() == "ready"
    for child in children:
        child.line.send("go")


def await_start(line):
    line.send("ready")
    line.recv()


def until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)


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
