"""All that the sweeps know about the kind of database."""

import itertools
import shutil
import sqlite3
from contextlib import contextmanager
from unittest.mock import patch

from purra_interaction import open_store
from purra_interaction.storage import sqlite


class Databases:
    """Hands out empty databases. Each is a copy, as a migration takes longer than a story."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()
        self._template = folder / "template.db"
        with open_store(self._template).sync as store:
            store.list_runs()

    def new(self):
        """A location, as `open_store` takes it."""
        return str(shutil.copy(self._template, self._folder / f"{next(self._numbers)}.db"))


def _seam(db):
    """The module whose `commit` makes this database's writes durable, and its driver's error."""
    return sqlite, sqlite3.OperationalError


def write_error(db):
    return _seam(db)[1]("the write was made to fail")


@contextmanager
def around_commits(db, point):
    """Call `point` on each side of every commit that this process makes."""
    module, _ = _seam(db)
    real = module.commit

    def commit(connection):
        point("before commit")
        real(connection)
        point("after commit")

    with patch.object(module, "commit", commit):
        yield
