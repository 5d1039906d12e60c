"""Ways to look at a PostgreSQL database from outside the library, and to get in its way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from purra_interaction import PurraError
from purra_interaction.base.ids import new_id
from tests.support.processes import PATIENCE, preload, until

preload(__name__, "alembic.command", "purra_interaction.storage.engine.postgres.database")


def new_schema(url):
    """The URL of a schema that does not exist yet. Its connections bear its name."""
    name = new_id("test")
    return f"{url}?application_name={name}&schema={name}"


def schema_of(db):
    return db.rpartition("schema=")[2]


def connect(db):
    connection = psycopg.connect(db.partition("?")[0], autocommit=True)
    if "schema=" in db:
        connection.execute(f'SET search_path = "{schema_of(db)}"')
    return connection


def sql(db, statement, *values):
    with connect(db) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def tables(db):
    found = sql(db, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    return sorted(name for [name] in found)


def dump(db):
    with connect(db) as connection:
        rows = {t: connection.execute(f"TABLE {t}").fetchall() for t in tables(db)}
    return {table: sorted(map(repr, found)) for table, found in rows.items()}


def backends(db, where="true"):
    """The ids of the server's processes that serve the stores on this schema."""
    ours = f"SELECT pid FROM pg_stat_activity WHERE application_name = %s AND {where}"
    return [pid for [pid] in sql(db, ours, schema_of(db))]


def until_blocked(db, count):
    """At least so many: a look that the watcher began just before may be among them."""
    until(lambda: len(backends(db, "wait_event_type = 'Lock'")) >= count)


@contextmanager
def holding(db, statement):
    with connect(db) as connection, connection.transaction():
        connection.execute(statement)
        yield connection


def race(db, lock, *calls):
    """Each call's result or error. All are held up by `lock` mid-transaction, and go on at once."""
    with ThreadPoolExecutor(len(calls)) as threads:
        with holding(db, lock):
            futures = [threads.submit(call) for call in calls]
            until_blocked(db, len(calls))
        errors = [future.exception(PATIENCE) for future in futures]
    assert all(isinstance(error, PurraError | None) for error in errors), errors
    return [error or future.result() for error, future in zip(errors, futures, strict=True)]
