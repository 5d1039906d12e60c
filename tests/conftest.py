import pytest

from purra_interaction import open_store
from purra_interaction.testing import Clock
from tests.postgres_server import Cluster


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def cluster():
    """A PostgreSQL server that tests share. One that stops or crashes it needs its own."""
    with Cluster(fsync="off") as running:
        yield running


@pytest.fixture
def db(tmp_path):
    """Where the test's database is, as `open_store` and `--db` take it."""
    return str(tmp_path / "test.db")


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
