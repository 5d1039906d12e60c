import pytest

from purra_interaction import open_store
from purra_interaction.storage.engine.open import open_database
from tests.storage.sqlite.helpers import Child, pause


@pytest.fixture
def db(tmp_path):
    """A file that does not exist yet."""
    return str(tmp_path / "test.db")


@pytest.fixture
def spawn():
    children = []

    def spawned(function, *args):
        children.append(Child(function, *args))
        return children[-1]

    yield spawned
    for child in children:
        child.kill()


@pytest.fixture
def waiting(db):
    """A pause, stored in a database that nothing has open."""
    store = open_store(db)
    with store.sync:
        return pause(store)


@pytest.fixture
def database(db):
    """The layer under a store, with a table of numbers to write to."""
    database = open_database(db)
    database.write(
        lambda tx: tx.cursor.execute("CREATE TABLE numbers (n UNIQUE)") and None
    ).result()
    yield database
    database.close()
