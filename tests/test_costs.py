"""What waiting and working cost, counted rather than timed."""

import gc
import threading

import anyio
import pytest

from purra_interaction.domain.tree import Tree
from tests.support import Script, ask, make_agent, paused

pytestmark = pytest.mark.anyio


def trees_in_memory():
    gc.collect()
    return sum(isinstance(thing, Tree) for thing in gc.get_objects())


async def test_a_waiting_run_holds_nothing(store):
    agent = make_agent(store, Script(ask()))
    tasks, trees = len(anyio.get_running_tasks()), trees_in_memory()
    threads = threading.active_count()
    for _ in range(30):
        await paused(agent.run("Go"))
    assert len(anyio.get_running_tasks()) == tasks
    assert trees_in_memory() <= trees + 1  # the event loop may still refer to the last
    assert threading.active_count() <= threads + 10  # the store's own, however many runs wait
    held = "SELECT count(*) FROM purra_runs WHERE owner IS NOT NULL OR runnable_at IS NOT NULL"
    assert await store._hub.read(lambda tx: tx.cursor.execute(held).fetchall()) == [(0,)]
