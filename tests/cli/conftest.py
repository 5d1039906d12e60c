import io
import sys

import pytest

from purra_interaction.cli import main
from tests.cli.helpers import APP_SOURCE, Done, pause_on
from tests.support import ask


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """A folder that holds `app.py`, and a shell with no settings of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("LOGNAME", "ada")
    for name in ("PURRA_DB", "COLUMNS", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "app.py").write_text(APP_SOURCE)
    yield
    sys.modules.pop("app", None)


@pytest.fixture
def bare(capsys, monkeypatch):
    """Runs `purra` in this process."""

    def invoke(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(arguments)
        return Done(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def purra(bare, db):
    """Runs `purra` in this process, on the test's database."""
    return lambda *arguments, **options: bare(*arguments, "--db", db, **options)


@pytest.fixture
def question(store):
    return pause_on(store, ask(choices=["staging", "production", "生产"]))
