"""SIGKILL at every point of a story in which an approved run is moved to a changed tool."""

import itertools
from contextlib import suppress

import anyio
import pytest

from purra_interaction import Preset, RunMoved, UserInputRequired, tool
from purra_interaction.storage.upkeep.check import faults
from tests.guarantees.crash import backend
from tests.guarantees.crash.sweeps import Nursery
from tests.guarantees.crash.world import World
from tests.support import Script, make_agent
from tests.support.gated import pay, payer
from tests.support.processes import preload

preload(__name__)

SHOWN = {"to": "a", "amount": 1, "currency": "EUR"}


async def tell(name, world, point=lambda passed: None):
    """Go through the whole story, as an application that remembers nothing would."""

    @tool(name="pay", risk="high")
    async def new_pay(to: str, amount: int = 1, currency: str = "EUR"):
        point("before pay")
        world.note("ledger", to=to, amount=amount, currency=currency)
        point("after pay")

    with backend.around_commits(world.db, point):
        async with world.open() as store:
            model = Script(pay(), "Done")
            old = make_agent(store, model, payer([]))
            new = make_agent(store, model, new_pay, preset=Preset("assistant", "2"))
            run = await old.submit("Pay", key="once")
            if (await run.info()).preset == old.preset and not await store.list_pending("ready"):
                with suppress(UserInputRequired):
                    await run.result()
                [request] = await store.list_pending()
                await store.approve(request.id)
            await run.move_to(new)
            while True:
                try:
                    await run.result()
                    break
                except UserInputRequired as pause:
                    [request] = pause.requests
                assert request.call.arguments == SHOWN
                if request.kind == "approval":
                    assert not world.facts("ledger")
                    world.note("shown")
                    await store.approve(request.id)
                else:
                    outcome = "done" if world.facts("ledger") else "retry"
                    await store.reconcile(request.id, outcome=outcome)
            assert sum(isinstance(event, RunMoved) for event in await run.events()) == 1
            assert await store._backend.read(lambda tx: faults(tx, run.id)) == []


@pytest.fixture(scope="module")
def killed(sqlite_databases, tmp_path_factory):
    with sqlite_databases.fresh() as db:
        nursery = Nursery(World(db, tmp_path_factory.mktemp("warm") / "facts"), "move", tell)
    yield nursery.killed
    nursery.close()


@pytest.mark.on("sqlite")
def test_a_kill_at_any_point_moves_once_and_pays_once_what_was_shown(new_world, killed):
    points, harms = [], []
    anyio.run(tell, "move", new_world(), points.append)
    for n in itertools.count(1):
        if not killed("move", world := new_world(), n):
            break
        anyio.run(tell, "move", world)
        assert [vars(line) for line in world.facts("ledger")] == [SHOWN]
        assert world.facts("shown")
        harms.append(world.facts("harm")[0].point)
    assert harms == points and "after pay" in points


@pytest.mark.on("sqlite")
def test_a_run_whose_executor_died_in_a_call_moves_with_that_call_uncertain(new_world, killed):
    @tool(name="pay", risk="high")
    def same_pay(to: str, amount: int = 1, currency: str = "EUR"): ...

    async def move(world):
        async with world.open() as store:
            [info] = await store.list_runs("running")
            third = make_agent(store, Script(), same_pay, preset=Preset("assistant", "3"))
            run = await (await store.get_run(info.id)).move_to(third)
            assert await store._backend.read(lambda tx: faults(tx, run.id)) == []
            assert (await run.info()).preset == third.preset
            with pytest.raises(UserInputRequired) as pause:
                await run.result()
            assert [request.kind for request in pause.value.requests] == ["reconcile"]

    world = new_world()
    assert killed("move", world, "after pay")
    anyio.run(move, world)
