"""The server's clock decides, whatever this machine's says."""

import time
from datetime import timedelta

import pytest

from purra_interaction import Budgets, Worker, open_store
from purra_interaction.storage.operations import claims
from tests.storage.postgres.helpers import sql
from tests.support import PRESET, Script, ask, make_agent

HOUR = timedelta(hours=1)


@pytest.fixture(params=[-86_400, 86_400], ids=["slow", "fast"])
def askew(request, db, monkeypatch):
    """Opens stores on a machine whose clock is a day out."""
    seconds, nanoseconds = time.time, time.time_ns

    def opened():
        monkeypatch.setattr(time, "time", lambda: seconds() + request.param)
        monkeypatch.setattr(time, "time_ns", lambda: nanoseconds() + request.param * 10**9)
        return open_store(db)

    return opened


def server_time(db):
    return sql(db, "SELECT clock_timestamp()")[0][0]


def test_expiries_and_deadlines_are_set_by_the_server(db, askew):
    store, before = askew(), server_time(db)
    agent = make_agent(store, Script(ask()), request_timeout=HOUR)
    with store.sync:
        run = agent.sync.submit("Ship it", budgets=Budgets(deadline=2 * HOUR))
        Worker(agent).sync.run_until_idle()
        [request], info, after = store.sync.list_pending(), run.sync.info(), server_time(db)

    slack = timedelta(minutes=1)  # between transactions, the server's time is an estimate
    assert before - slack < request.expires_at - HOUR < after + slack
    assert before - slack < info.deadline - 2 * HOUR < after + slack


def test_an_expiry_comes_by_the_server(db, askew):
    store = askew()
    with store.sync:
        id = store.sync.ask([{"id": "env", "prompt": "Where?"}], key="k").id
        for seconds, state in ((3600, "waiting"), (-1, "expired")):
            due = int((server_time(db).timestamp() + seconds) * 10**6)
            sql(db, "UPDATE purra_requests SET expires_at = %s, due_at = %s", due, due)
            assert store.sync.get(id).state == state


def test_a_lease_lapses_by_the_server(db, askew):
    store = askew()
    agent = make_agent(store, Script("done"))
    with store.sync:
        run = agent.sync.submit("Ship it")
        other = claims.Claimant("other", None, (PRESET,))
        store._backend.database.write(
            lambda tx: claims.claim(tx, other, set(), 1, "it", 1)
        ).result()
        for seconds, status in ((3600, "ready"), (-1, "completed")):
            lapse = int((server_time(db).timestamp() + seconds) * 10**6)
            sql(db, "UPDATE purra_runs SET runnable_at = %s", lapse)
            Worker(agent).sync.run_until_idle()
            assert run.sync.info().status == status


def test_a_write_after_this_machine_was_suspended_goes_by_the_server(db, reopen):
    store = reopen(clock=None)
    store.sync.list_pending()
    store._backend.database.server._offset -= 3600 * 10**6  # the monotonic clock stood still
    before = server_time(db)

    request = store.sync.ask([{"id": "env", "prompt": "Where?"}])

    assert request.created_at > before - timedelta(minutes=1)


def test_a_first_run_gets_its_deadline_from_the_server(db, askew):
    store, before = askew(), server_time(db)
    result = make_agent(store, Script("done")).sync.run("Go", budgets=Budgets(deadline=HOUR))

    deadline = store.sync.get_run(result.run_id).sync.info().deadline
    assert abs(deadline - HOUR - before) < timedelta(minutes=1)
