import itertools

import pytest

pytest.register_assert_rewrite("tests.crash.checks", "tests.crash.person", "tests.crash.sweeps")

from tests.crash.backend import Databases  # noqa: E402
from tests.crash.sweeps import Nursery  # noqa: E402
from tests.crash.world import World  # noqa: E402


@pytest.fixture(scope="session")
def databases(tmp_path_factory):
    return Databases(tmp_path_factory.mktemp("databases"))


@pytest.fixture
def new_world(databases, tmp_path):
    """Makes a world with an empty database and an empty ledger."""
    numbers = itertools.count()
    return lambda: World(databases.new(), tmp_path / f"{next(numbers)}.facts")


@pytest.fixture(scope="module")
def nursery(databases, tmp_path_factory):
    nursery = Nursery(World(databases.new(), tmp_path_factory.mktemp("nursery") / "facts"))
    yield nursery
    nursery.close()
