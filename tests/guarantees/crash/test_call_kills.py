"""`store.call` under SIGKILL at every point, and with processes that race on one key."""

import itertools
import os

import anyio
import pytest

from purra_interaction import UserInputRequired, open_store, tool
from purra_interaction.storage.upkeep.check import faults
from tests.guarantees.crash import backend
from tests.guarantees.crash.sweeps import Nursery
from tests.guarantees.crash.world import World
from tests.support.processes import Child, await_start, preload, start_together

preload(__name__)


async def tell(name, world, point=lambda passed: None):
    """Repeat the call until it has a result, as an application that remembers nothing would."""

    @tool(risk="high")
    async def pay(euros: int):
        point("before pay")
        world.note("ledger", euros=euros)
        point("after pay")
        return "paid"

    with backend.around_commits(world.db, point):
        async with world.open() as store:
            while True:
                try:
                    done = await store.call(pay, {"euros": 250}, key="once")
                    break
                except UserInputRequired as pause:
                    [request] = pause.requests
                if request.kind == "approval":
                    assert not world.facts("ledger")
                    await store.approve(request.id, arguments={"euros": 25})
                elif world.facts("ledger"):
                    await store.reconcile(request.id, outcome="done", result="paid")
                else:
                    await store.reconcile(request.id, outcome="retry")
            assert (done.outcome, done.value, done.arguments) == ("done", "paid", {"euros": 25})
            assert await store._backend.read(lambda tx: faults(tx, done.run_id)) == []


@pytest.fixture(scope="module")
def killed(sqlite_databases, tmp_path_factory):
    with sqlite_databases.fresh() as db:
        nursery = Nursery(World(db, tmp_path_factory.mktemp("warm") / "facts"), "call", tell)
    yield nursery.killed
    nursery.close()


@pytest.mark.on("sqlite")
def test_a_kill_at_any_point_pays_once_what_was_approved(new_world, killed):
    points, harms = [], []
    anyio.run(tell, "call", new_world(), points.append)
    for n in itertools.count(1):
        if not killed("call", world := new_world(), n):
            break
        anyio.run(tell, "call", world)
        assert [line.euros for line in world.facts("ledger")] == [25]
        harms.append(world.facts("harm")[0].point)
    assert harms == points and "after pay" in points


def race(line, db, ledger, keys):
    @tool
    def pay(key: str) -> str:
        with open(ledger, "a") as file:
            print(key, file=file)
        return f"paid by {os.getpid()}"

    store, results = open_store(db), []
    for key in keys:
        await_start(line)
        done = store.sync.call(pay, {"key": key}, key=key)
        results.append((done.run_id, done.outcome, done.value))
    return results


@pytest.mark.on("sqlite", "postgres")
def test_eight_processes_that_race_on_a_key_share_one_execution(db, store, tmp_path):
    store.sync.list_runs()
    keys, ledger = [f"key-{n}" for n in range(5)], tmp_path / "ledger"
    racers = [Child(race, db, ledger, keys) for _ in range(8)]
    for _ in keys:
        start_together(racers)
    first, *others = [racer.hear() for racer in racers]
    assert others == [first] * 7
    assert ledger.read_text().split() == keys
