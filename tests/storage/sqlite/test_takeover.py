"""Workers in processes that are killed and frozen."""

import os
import signal
from datetime import timedelta

import anyio
import pytest

from purra_interaction import UserInputRequired, Worker, open_store, tool
from purra_interaction.runtime.executor.runner import Runner
from purra_interaction.runtime.watcher import Watcher
from purra_interaction.testing import Clock
from tests.storage.sqlite.helpers import PATIENCE, sql
from tests.support import Script, call, make_agent

HOUR = 3600


def payer(store, pay):
    @tool
    def transfer(amount: int) -> str:
        """Pay."""
        return pay(amount)

    calls = call("transfer", amount=1), call("transfer", amount=2)
    return make_agent(store, Script(*calls, "done"), transfer)


def pay_slowly(line, db, start):
    paid = []

    def pay(amount):
        paid.append(amount)
        line.send(amount)
        return line.recv()

    Watcher._look = lambda self, watches: None  # no warning: only a refused write can stop it
    # Its clock stands still, so no heartbeat can be holding the write lock when it is frozen.
    store = open_store(db, lease=HOUR, clock=Clock(start))
    Worker(payer(store, pay)).sync.run_until_idle()
    return paid


def recorder(store):
    paid = []
    return paid, payer(store, lambda amount: paid.append(amount) or "paid")


def test_a_killed_workers_run_is_taken_over_without_waiting_for_its_lease(db, store, clock, spawn):
    paid, agent = recorder(store)
    run = agent.sync.submit("Pay")
    child = spawn(pay_slowly, db, clock())
    assert child.hear() == 1
    Worker(agent).sync.run_until_idle()
    assert run.sync.info().status == "running"

    child.kill()
    Worker(agent).sync.run_until_idle()
    [request] = store.sync.list_pending()
    assert (request.kind, request.call.may_be_running) == ("reconcile", False)
    store.sync.reconcile(request.id, outcome="done")
    Worker(agent).sync.run_until_idle()
    assert (run.sync.wait(0).output, paid) == ("done", [2])


def test_a_worker_frozen_past_its_lease_writes_nothing_when_it_wakes(db, store, clock, spawn):
    paid, agent = recorder(store)
    run = agent.sync.submit("Pay")
    child = spawn(pay_slowly, db, clock())
    assert child.hear() == 1
    os.kill(child.process.pid, signal.SIGSTOP)
    clock.advance(timedelta(seconds=HOUR + 1))
    Worker(agent).sync.run_until_idle()
    [request] = store.sync.list_pending()
    assert (request.kind, request.call.may_be_running) == ("reconcile", True)
    taken_over = run.sync.events()

    child.line.send("paid")
    child.thaw()
    assert child.hear() == [1]
    assert (run.sync.events(), paid) == (taken_over, [])


def die_after_claiming(line, db, now):
    Runner.run = lambda self: os.kill(os.getpid(), signal.SIGKILL)
    _, agent = recorder(open_store(db, lease=HOUR, clock=Clock(now)))
    Worker(agent).sync.run_until_idle()


@pytest.mark.parametrize("finder", ["worker", "result", "stop"])
def test_a_later_owners_death_does_not_vouch_for_a_frozen_one(db, store, clock, spawn, finder):
    _, agent = recorder(store)
    run = agent.sync.submit("Pay")
    frozen = spawn(pay_slowly, db, clock())
    assert frozen.hear() == 1
    os.kill(frozen.process.pid, signal.SIGSTOP)
    clock.advance(timedelta(seconds=HOUR + 1))
    second = spawn(die_after_claiming, db, clock())
    second.process.join(PATIENCE)
    assert second.process.exitcode == -signal.SIGKILL

    if finder == "worker":
        Worker(agent).sync.run_until_idle()
    elif finder == "stop":
        run.sync.stop()
    else:
        with pytest.raises(UserInputRequired):
            run.sync.result()
    [request] = store.sync.list_pending()
    assert (request.kind, request.call.may_be_running) == ("reconcile", True)


def serve_poison(line, db):
    """The poison kills the process, and no run that is held beside it finishes first."""

    async def reply(request):
        mine = f"{store._backend.database.file.locks.process()}:%"
        beside = sql(db, "SELECT title FROM purra_runs WHERE owner LIKE ?", mine)
        if request.messages[0].text == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        if ("poison",) in beside:
            await anyio.sleep_forever()
        return "done"

    store = open_store(db, lease=HOUR)
    Worker(make_agent(store, Script(reply))).sync.run_until_idle()


def test_a_run_that_kills_five_workers_fails_and_those_beside_it_do_not(db, reopen, spawn):
    store = reopen(clock=None)
    for prompt in ("innocent", "poison", "innocent"):
        make_agent(store, Script()).sync.submit(prompt)
    exits = []
    for _ in range(6):
        child = spawn(serve_poison, db)
        child.process.join(PATIENCE)
        exits.append(child.process.exitcode)
    assert exits == [-signal.SIGKILL] * 5 + [0]
    runs = store.sync.list_runs()
    assert [info.status for info in runs] == ["completed", "failed", "completed"]
    assert "5 executors in a row died" in runs[1].reason
