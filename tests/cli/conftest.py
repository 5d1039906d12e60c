import io
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from purra_interaction import Agent
from purra_interaction.cli.app import dispatch
from purra_interaction.cli.commands import execute
from tests.cli.helpers import APP_SOURCE, PURRA, Done, pause_on
from tests.support import ask


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """A folder that holds `app.py`, and a shell with no settings of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("LOGNAME", "ops")
    for name in ("PURRA_DB", "COLUMNS", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "app.py").write_text(APP_SOURCE)
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def bare(capsys, monkeypatch):
    """Runs `purra` in this process."""

    def invoke(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = dispatch(arguments)
        return Done(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def purra(bare, db):
    """Runs `purra` in this process, on the test's database."""
    return lambda *arguments, **options: bare(*arguments, "--db", db, **options)


@pytest.fixture
def attended(db, capsys, monkeypatch):
    """Runs `purra` in this process as if on a terminal, where `types` are the lines typed.

    A function among them is called when its turn comes, and returns the line. After them is Ctrl-D.
    """

    class Keyboard(io.StringIO):
        def __init__(self, types):
            super().__init__()
            self.left = list(types)

        def isatty(self):
            return True

        def readline(self):
            if not self.left:
                return ""
            line = self.left.pop(0)
            return (line() if callable(line) else line) + "\n"

    def invoke(*arguments, types):
        monkeypatch.setenv("NO_COLOR", "1")
        monkeypatch.setattr(sys, "stdin", keyboard := Keyboard(types))
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        done = Done(dispatch([*arguments, "--db", db]), *capsys.readouterr())
        assert keyboard.left == [], done
        return done

    return invoke


@pytest.fixture
def question(store):
    return pause_on(store, ask(choices=["staging", "production", "生产"]))


@pytest.fixture
def app(monkeypatch):
    """Makes an agent of the test's own the one that any APP names."""

    def install(agent: Agent):
        monkeypatch.setattr(execute, "load_agent", lambda spec: agent)
        return "app:agent"

    return install


@pytest.fixture
def quick_demo(monkeypatch, tmp_path):
    """Spares the demo a dozen starts of Python. Only the command that it kills gets a process."""

    def run(command, cwd, env, **_):
        printed = io.StringIO()
        with (
            chdir(cwd),
            mock.patch.dict(os.environ, env, clear=True),
            redirect_stdout(printed),
            redirect_stderr(printed),
        ):
            status = dispatch(command[len(PURRA) :])
        return subprocess.CompletedProcess(command, status, printed.getvalue())

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", run)
