import pytest

from purra_interaction import open_store
from tests.storage.postgres.helpers import new_schema
from tests.storage.postgres.proxy import Proxy
from tests.storage.sqlite.conftest import spawn, waiting  # noqa: F401


@pytest.fixture
def db(cluster):
    return new_schema(cluster.url)


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.port) as running:
        yield running


@pytest.fixture
def proxied_store(db, cluster, proxy):
    store = open_store(db.replace(f":{cluster.port}/", f":{proxy.port}/"))
    with store.sync:
        yield store
