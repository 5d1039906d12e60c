"""A server that grants fewer connections than the store's pool may hold."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from purra_interaction import Question, open_store
from purra_interaction.storage.engine.postgres import server
from tests.storage.postgres.helpers import backends, schema_of, sql
from tests.support.processes import until


@pytest.fixture
def limited(db, cluster, monkeypatch):
    """Opens a store whose role may have only so many connections."""
    monkeypatch.setattr(server, "RECONNECT_WAIT", 3)
    role = schema_of(db)

    def open_limited(limit):
        sql(db, f"CREATE ROLE \"{role}\" LOGIN PASSWORD '{cluster.password}'")
        sql(db, f'CREATE SCHEMA "{role}" AUTHORIZATION "{role}"')
        url = db.replace("//purra:", f"//{role}:")
        with open_store(url).sync as creating:
            creating.list_pending()
        until(lambda: not backends(db))
        sql(db, f'ALTER ROLE "{role}" CONNECTION LIMIT {limit}')
        return open_store(url)

    return open_limited


@pytest.mark.parametrize("limit", [1, 3])
def test_reads_and_writes_share_the_connections_that_were_granted(limited, limit):
    store = limited(limit)

    def ask_and_read(_):
        return store.sync.get(store.sync.ask(Question("env", "Where?")).id).id

    with store.sync, ThreadPoolExecutor(16) as threads:
        store.sync.list_pending()
        assert len(set(threads.map(ask_and_read, range(32)))) == 32


def test_the_listener_gives_up_the_only_connection(db, limited):
    store = limited(1)
    with store.sync:
        store.sync.list_pending()
        sql(db, "SELECT pg_terminate_backend(%s)", *backends(db))
        store._backend.database.listen()
        until(lambda: backends(db, "query LIKE 'LISTEN%%'"))

        assert store.sync.ask(Question("env", "Where?")).state == "waiting"


def test_a_backup_takes_the_place_of_an_idle_connection(limited, tmp_path):
    store = limited(1)
    with store.sync:
        request = store.sync.ask(Question("env", "Where?"))
        store._backend.database.backup(tmp_path / "copy.db")

    with open_store(tmp_path / "copy.db").sync as copy:
        assert [found.id for found in copy.list_pending()] == [request.id]
