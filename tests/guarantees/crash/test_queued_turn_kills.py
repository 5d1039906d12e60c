"""SIGKILL on each side of every commit of a conversation with a queued turn."""

import itertools
from contextlib import closing

import anyio
import pytest

from purra_interaction import TurnDequeued
from tests.guarantees.crash import backend
from tests.guarantees.crash.sweeps import Nursery
from tests.support import Script, make_agent
from tests.support.processes import PATIENCE, preload

preload(__name__)


async def tell(name, world, point=lambda passed: None):
    with backend.around_commits(world.db, point), anyio.fail_after(PATIENCE):
        async with world.open() as store:
            agent = make_agent(store, Script("A", "B"))
            first, second = [
                await agent.submit(prompt, key=prompt, conversation="chat", when_busy="queue")
                for prompt in ("One", "Two")
            ]
            assert (await second.info()).queued == ((await first.info()).status != "completed")
            await first.result()
            result = await second.result()
            assert [message.text for message in result.messages] == ["One", "A", "Two", "B"]
            assert sum(isinstance(event, TurnDequeued) for event in await second.events()) == 1


@pytest.mark.on("sqlite")
def test_a_kill_at_any_point_neither_strands_a_queued_turn_nor_starts_it_early(new_world):
    with closing(Nursery(new_world(), "chat", tell)) as nursery:
        for n in itertools.count(1):
            if not nursery.killed("chat", world := new_world(), n):
                break
            anyio.run(tell, "chat", world)
    assert n > 12  # both sides of two submits, two claims and two ends
