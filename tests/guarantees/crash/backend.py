"""All that the sweeps know about the kind of database."""

import sqlite3
from contextlib import contextmanager
from unittest.mock import patch

import psycopg

from purra_interaction.storage.engine.open import is_postgres
from purra_interaction.storage.engine.postgres import connections as postgres
from purra_interaction.storage.engine.postgres.database import PostgresDatabase
from purra_interaction.storage.engine.sqlite import connections as sqlite


class _Dropped(psycopg.OperationalError):
    pass


def write_error(db):
    """A failure that the store can do nothing about, and passes on."""
    error = psycopg.errors.DiskFull if is_postgres(db) else sqlite3.OperationalError
    return error("the write was made to fail")


def lost_connection(db):
    """PostgreSQL only. The store connects again, and finds out whether the commit happened."""
    assert is_postgres(db)
    return _Dropped("the connection was made to drop")


def alone():
    """A story has one process at a time, so spare it the connection that listens for others."""
    return patch.object(PostgresDatabase, "listen", lambda self: None)


@contextmanager
def around_commits(db, point):
    """Call `point` on each side of every commit that this process makes. It may raise the above."""
    module = postgres if is_postgres(db) else sqlite
    real = module.commit

    def commit(connection):
        try:
            point("before commit")
            real(connection)
            point("after commit")
        except _Dropped:
            connection.close()
            raise

    with patch.object(module, "commit", commit):
        yield
