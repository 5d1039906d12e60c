"""Empty databases that already have their tables, as a migration takes longer than most tests.

Each kind has `fresh()`, which lends one, as a location that `open_store` takes.
"""

import itertools
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from purra_interaction import open_store
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.tables import metadata

_MEMORY = "/dev/shm"


def _migrate(location):
    with open_store(location).sync as store:
        store.list_runs()


class SqliteFiles:
    """Copies of one file, in memory if there is room, so that no commit waits for a disk.

    Only a power cut could tell the difference. The tests in sqlite/ make their own, on the disk.
    """

    def __init__(self):
        roomy = os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > 2**30
        self._folder = Path(tempfile.mkdtemp(prefix="purra-", dir=_MEMORY if roomy else None))
        self._template, self._numbers = self._folder / "template.db", itertools.count()
        _migrate(self._template)

    @contextmanager
    def fresh(self):
        folder = self._folder / str(next(self._numbers))
        folder.mkdir()
        yield str(shutil.copy(self._template, folder / "test.db"))
        shutil.rmtree(folder, ignore_errors=True)

    def close(self):
        shutil.rmtree(self._folder)


class PostgresSchemas:
    """Schemas that are emptied and used again. A test that alters the tables must make its own."""

    def __init__(self, cluster):
        self._url, self._numbers, self._spare = cluster.url, itertools.count(), []
        self._connection = psycopg.connect(
            cluster.url, autocommit=True, options="-c lock_timeout=1s"
        )

    @contextmanager
    def fresh(self):
        # Always a new name, so that a store which outlives its test cannot write into the next.
        schema = f"fresh_{next(self._numbers)}"
        location = f"{self._url}?schema={schema}"
        if not (self._spare and self._recycled(self._spare.pop(), schema)):
            _migrate(location)
            [(self._oldest_revision,)] = self._connection.execute(
                f"SELECT oldest_revision FROM {schema}.{migrate.VERSION_TABLE}"
            )
        yield location
        self._spare.append(schema)

    def _recycled(self, old, new):
        """False if its last test left it locked or damaged."""
        with suppress(psycopg.Error), self._connection.transaction():
            self._connection.execute(
                f"ALTER SCHEMA {old} RENAME TO {new}; SET LOCAL search_path = {new};"
                f"UPDATE {migrate.VERSION_TABLE} SET version_num = '{migrate.REVISIONS[-1]}',"
                f" oldest_revision = '{self._oldest_revision}';"
                + "".join(f"DELETE FROM {table.name};" for table in metadata.sorted_tables[::-1])
            )
            return True
        return False

    def close(self):
        self._connection.close()
