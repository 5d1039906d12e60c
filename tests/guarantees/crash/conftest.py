import itertools
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite(
    "tests.guarantees.crash.checks",
    "tests.guarantees.crash.person",
    "tests.guarantees.crash.sweeps",
)

from tests.guarantees.crash.sweeps import Nursery  # noqa: E402
from tests.guarantees.crash.world import World  # noqa: E402


@pytest.fixture
def new_world(fresh_db, db_kind, tmp_path):
    """Makes a world with an empty database and an empty ledger.

    The world before it keeps its ledger, but gives up its database.
    """
    numbers = itertools.count()

    def new():
        lent.close()
        return World(lent.enter_context(fresh_db()), tmp_path / f"{next(numbers)}.facts")

    new.kind = db_kind
    with ExitStack() as lent:
        yield new


@pytest.fixture(scope="module")
def nurseries():
    by_kind = {}
    yield by_kind
    for nursery in by_kind.values():
        nursery.close()


@pytest.fixture
def nursery(nurseries, db_kind, new_world):
    if db_kind not in nurseries:
        nurseries[db_kind] = Nursery(new_world())
    return nurseries[db_kind]
