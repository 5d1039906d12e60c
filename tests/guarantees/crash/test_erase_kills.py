"""SIGKILL at every point of an erasure, which is then simply repeated."""

import itertools
from unittest.mock import patch

import anyio

from purra_interaction.admin.upkeep import check
from purra_interaction.storage.upkeep import erase
from tests.guarantees.crash import backend
from tests.guarantees.crash.sweeps import Nursery
from tests.support.customers import agent_for, first_turn, holds, serve
from tests.support.processes import preload

preload(__name__)

GONE, KEPT = "customer-gone", "customer-kept"


async def tell(name, world, point=lambda passed: None):
    with backend.around_commits(world.db, point), patch.object(erase, "_MOST", 1):
        async with world.open() as store:
            await store.erase(labels={"customer": GONE}, by="privacy")


async def fill(world):
    async with world.open() as store:
        await serve(store, KEPT, [])
        return await serve(store, GONE, []), await store.list_runs(labels={"customer": KEPT})


async def finish(world, ids, others):
    async with world.open() as store:
        assert await check(store) == []
        await tell("erase", world)
        assert not await holds(store, world.db, GONE)
        erasures = [record for record in await store.audit() if record.type == "erasure"]
        assert sorted(record.run_id or record.request_id for record in erasures) == sorted(ids)
        assert (await first_turn(agent_for(store, GONE, []), GONE)).id == ids[0]
        assert await store.list_runs() == others and await check(store) == []


def test_a_kill_at_any_point_leaves_a_sound_database_and_a_repeat_erases_the_rest(new_world):
    nursery = Nursery(new_world(), "erase", tell)
    try:
        for n in itertools.count(1):
            ids, others = anyio.run(fill, world := new_world())
            killed = nursery.killed("erase", world, n)
            anyio.run(finish, world, ids, others)
            if not killed:
                break
    finally:
        nursery.close()
    assert n > 2 * len(ids)
