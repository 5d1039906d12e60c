"""A receiver that comes or goes while a request is being opened."""

from concurrent.futures import ThreadPoolExecutor

from purra_interaction import Worker
from tests.storage.postgres.helpers import backends, holding, race, until_blocked
from tests.support.processes import PATIENCE, until
from tests.support.receiving import WHERE, Ear


def test_a_request_that_opens_as_a_receiver_registers_is_not_missed(db, store):
    store.sync.list_pending()
    ear = Ear()
    work = Worker([], store, notify=ear).sync.run_until_idle
    with ThreadPoolExecutor(2) as threads:
        with holding(db, "LOCK TABLE purra_asks IN SHARE MODE"):
            asking = threads.submit(store.sync.ask, WHERE)
            until_blocked(db, 1)
            working = threads.submit(work)
            until(lambda: working.done() or backends(db, "wait_event_type = 'Lock'")[1:])
        working.result(PATIENCE)

    assert [told.request for told in ear] == [asking.result()]


def test_a_request_opens_though_its_receiver_is_being_forgotten(db, store):
    Worker([], store, notify=Ear()).sync.run_until_idle()

    opened = race(db, "DELETE FROM purra_receivers", lambda: store.sync.ask(WHERE))

    assert store.sync.list_pending() == opened and store.sync.list_deliveries() == []
