"""SIGKILL at every point of asking before a run: one run results, and the library never guesses."""

import itertools
from collections import Counter

import anyio
import pytest

from purra_interaction import ClarificationWorkflow, Question, SubmitUncertain
from tests.guarantees.crash import backend
from tests.guarantees.crash.sweeps import Nursery
from tests.guarantees.crash.world import World
from tests.support import Script, make_agent
from tests.support.processes import preload

preload(__name__)

PROMPT = "Deploy billing to staging"


async def tell(system, world, point=lambda passed: None):
    """Go through the whole story, as an application that remembers nothing would."""
    with backend.around_commits(world.db, point):
        async with world.open() as store:
            agent = make_agent(store, Script("Done"))

            async def submit(snapshot, key):
                prompt = f"Deploy {snapshot.checkpoint['service']} to {snapshot.answers['env']}"
                world.note("attempt", key=key)
                point("before submit")
                if system == "agent":
                    run = await agent.submit(prompt, key=key)
                else:  # it would start a second run for the same key
                    run = f"job-{len(world.facts('ledger'))}"
                    world.note("ledger", key=key, receipt=run, prompt=prompt)
                point("after submit")
                return run

            async def find(key):
                world.note("looked", key=key)
                return world.receipt(key)

            questions, checkpoint = [Question("env", "Where?")], {"service": "billing"}
            request = await store.ask(questions, key="ticket", checkpoint=checkpoint)
            world.note("asked", id=request.id)
            request = await store.answer(request.id, key="form", answers={"env": "staging"})
            workflow = ClarificationWorkflow(store)
            if request.state == "resuming":
                attempts = world.facts("attempt")
                for _ in range(2):
                    with pytest.raises(SubmitUncertain):
                        await workflow.resume(request.id, submit=submit)
                assert world.facts("attempt") == attempts
            run_id = await workflow.resume(request.id, submit=submit, find=find)
            world.note("returned", id=run_id)


async def check(world, system):
    async with world.open() as store:
        if system == "agent":
            handles = [await store.get_run(info.id) for info in await store.list_runs()]
            runs = [(run.id, (await run.events())[0].prompt) for run in handles]
        else:
            runs = [(line.receipt, line.prompt) for line in world.facts("ledger")]
        [request_id] = {fact.id for fact in world.facts("asked")}
        request = await store.get(request_id)
        assert (request.state, runs) == ("resumed", [(request.run_id, PROMPT)])
        assert {fact.id for fact in world.facts("returned")} == {request.run_id}
        assert len({fact.key for fact in world.facts("attempt") + world.facts("looked")}) == 1
        assert await store.list_pending() == []


@pytest.fixture(scope="module")
def killed(sqlite_databases, tmp_path_factory):
    with sqlite_databases.fresh() as db:
        nursery = Nursery(World(db, tmp_path_factory.mktemp("warm") / "facts"), "agent", tell)
    yield nursery.killed
    nursery.close()


def sweep(new_world, killed, system, after=None):
    """The checked world after a kill at each point. With `after`, of a first victim's successor."""
    for n in itertools.count(1):
        world = new_world()
        assert not after or killed(system, world, after)
        if not killed(system, world, n):
            return
        anyio.run(tell, system, world)
        anyio.run(check, world, system)
        yield world


@pytest.mark.parametrize("system", ["agent", "other"])
def test_a_kill_at_any_point_ends_in_one_run(new_world, killed, system):
    points = []
    anyio.run(tell, system, new_world(), points.append)
    worlds = list(sweep(new_world, killed, system))
    assert [world.facts("harm")[0].point for world in worlds] == points
    assert points.count("before commit") == points.count("after commit") >= 4

    # Uncertain from the claim's commit until that of the run's id, and at no other point.
    claimed, stored = points.index("before submit") - 1, points.index("after submit") + 2
    looked = [n for n, world in enumerate(worlds) if world.facts("looked")]
    assert looked == list(range(claimed, stored))


@pytest.mark.parametrize("after", ["before submit", "after submit"])
def test_recovery_can_itself_be_killed_at_any_point(new_world, killed, after):
    worlds = sweep(new_world, killed, "other", after)
    second_kills = Counter(world.facts("harm")[1].point for world in worlds)
    assert second_kills["after commit"] >= 2
    assert second_kills["before submit"] == (after == "before submit")
