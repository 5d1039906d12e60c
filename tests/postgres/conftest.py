import pytest

from tests.postgres.helpers import new_schema
from tests.sqlite.conftest import spawn, waiting  # noqa: F401


@pytest.fixture
def db(cluster):
    return new_schema(cluster.url)
