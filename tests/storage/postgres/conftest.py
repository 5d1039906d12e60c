import pytest

from tests.storage.postgres.helpers import new_schema
from tests.storage.sqlite.conftest import spawn, waiting  # noqa: F401


@pytest.fixture
def db(cluster):
    return new_schema(cluster.url)
