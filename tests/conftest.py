"""A test that uses `db`, or a fixture built on it, runs once for each kind of database.

`pytest.mark.on("sqlite")` narrows that for a test or a module. storage/sqlite/ and
storage/postgres/ each define a `db` of their own kind, without tables.
"""

import gc
from contextlib import closing
from unittest.mock import patch

import pytest

from purra_interaction import open_store
from purra_interaction.runtime.executor import takeover
from purra_interaction.testing import Clock
from tests.support.databases import PostgresSchemas, SqliteFiles
from tests.support.postgres_server import Cluster

BOTH = ("sqlite", "postgres")
# Long files. Begun late, one would be left to finish alone.
FIRST = {"test_kills.py", "test_state_machine.py", "test_docs.py", "test_packaging.py"}
FIRST |= {"test_browser.py", "test_fuzzing.py", "test_serve.py", "test_upkeep.py"}


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """A worker often waits for a server, a child or a tick, so two more keep the cores busy."""
    return (yield) + 2


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives to the end, so spare every garbage collection the walk through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_generate_tests(metafunc):
    if "db_kind" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("on")
        kinds = marker.args if marker else BOTH
        if kinds != ("sqlite",):
            metafunc.parametrize("db_kind", kinds)


def pytest_collection_modifyitems(items):
    """Storage runs on its own threads, whatever the event loop, so one database does for trio."""

    def is_redundant(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        return (chosen.get("anyio_backend"), chosen.get("db_kind")) == ("trio", "postgres")

    items[:] = [item for item in items if not is_redundant(item)]
    items.sort(key=lambda item: item.path.name not in FIRST)


@pytest.fixture(autouse=True)
def patient_reads(monkeypatch):
    """On a busy machine a read could take a slow commit for a stall, and skip a due expiry."""
    monkeypatch.setattr("purra_interaction.runtime.timers.STALLED_AFTER", 60)


@pytest.fixture(scope="session", autouse=True)
def prompt_takeovers():
    """The wait for a lapsed lease's owner goes by real time, which a moved clock cannot skip."""
    with patch.object(takeover, "_GRACE", 0):
        yield


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def cluster():
    """A PostgreSQL server that tests share. One that stops or crashes it needs its own."""
    with Cluster(fsync="off") as running:
        yield running


@pytest.fixture(scope="session")
def sqlite_databases():
    with closing(SqliteFiles()) as files:
        yield files


@pytest.fixture(scope="session")
def postgres_databases(cluster):
    with closing(PostgresSchemas(cluster)) as schemas:
        yield schemas


@pytest.fixture
def db_kind():
    """Or "postgres": see the top of this file."""
    return "sqlite"


@pytest.fixture
def fresh_db(db_kind, request):
    """For a test that needs more than one database: `with fresh_db() as db`."""
    return request.getfixturevalue(f"{db_kind}_databases").fresh


@pytest.fixture
def db(fresh_db):
    """Where the test's empty database is, as `open_store` and `--db` take it."""
    with fresh_db() as location:
        yield location


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def reopen(db, clock):
    """Opens another store on the test's database, sharing nothing in memory with the others."""
    stores = []

    def opened(**options):
        stores.append(open_store(db, **{"clock": clock, **options}))
        return stores[-1]

    yield opened
    for store in stores:
        store.sync.close()


@pytest.fixture
def store(reopen):
    return reopen()
