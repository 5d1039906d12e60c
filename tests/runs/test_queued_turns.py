"""Turns that wait for the earlier turns of their conversation."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import anyio
import pytest

from purra_interaction import (
    Budgets,
    Conflict,
    ConversationBusy,
    InvalidArgument,
    RunFailed,
    UserMessage,
    Worker,
)
from purra_interaction.storage.upkeep import check
from purra_interaction.testing import FunctionModel
from tests.support import make_agent

pytestmark = pytest.mark.anyio

QUEUE = {"conversation": "chat", "when_busy": "queue"}
SOON = Budgets(deadline=timedelta(seconds=60))
LATER = Budgets(deadline=timedelta(days=1))


def prompts_so_far(request):
    if request.messages[-1].text == "fail":
        raise ValueError("No.")
    return " ".join(m.text for m in request.messages if isinstance(m, UserMessage))


@pytest.fixture
def agent(store):
    return make_agent(store, FunctionModel(prompts_so_far))


async def queued(store):
    """The titles of the queued turns, once every row is seen to agree with its journal."""
    infos = await store.list_runs()
    faults = await store._backend.read(lambda tx: [check.faults(tx, info.id) for info in infos])
    assert not any(faults)
    return "".join(info.title for info in infos if info.queued)


async def test_a_worker_executes_queued_turns_in_order(store, agent):
    runs = [await agent.submit(prompt, **QUEUE) for prompt in "abc"]
    assert await queued(store) == "bc"
    await Worker(agent).run_until_idle()
    assert [(await run.info()).status for run in runs] == ["completed"] * 3
    assert (await runs[2].result()).output == "a b c"


async def test_a_caller_waits_and_then_executes_with_the_earlier_messages(agent):
    first, second = [await agent.submit(prompt, **QUEUE) for prompt in "ab"]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(first.result)
        assert (await second.result()).output == "a b"


@pytest.mark.parametrize("end", ["fail", "cancel", "deadline"])
async def test_any_end_dequeues_one_turn_and_the_ended_one_cannot_proceed(store, agent, clock, end):
    first = await agent.submit("fail", budgets=SOON, **QUEUE)
    await agent.submit("b", **QUEUE)
    if end == "fail":
        with pytest.raises(RunFailed):
            await first.result()
    elif end == "cancel":
        await first.cancel()
    else:
        clock.advance(61)
    await agent.submit("c", **QUEUE)
    assert await queued(store) == "c"
    with pytest.raises(Conflict, match="moved on"):
        await first.proceed()


async def test_turns_that_end_while_queued_release_nothing_and_are_skipped(store, agent, clock):
    a, b = [await agent.submit(prompt, **QUEUE) for prompt in "ab"]
    c = await agent.submit("c", budgets=SOON, **QUEUE)
    d, e = [await agent.submit(prompt, **QUEUE) for prompt in "de"]
    await b.cancel()
    await e.cancel()
    assert await queued(store) == "cd"
    with pytest.raises(ConversationBusy) as busy:
        await agent.submit("f", conversation="chat")
    assert busy.value.run_id == a.id
    clock.advance(61)
    await a.cancel()
    assert (await d.result()).output == "a d"
    with pytest.raises(Conflict, match="moved on"):
        await c.proceed(extend=LATER)


@pytest.mark.parametrize("first_has_ended", [False, True])
async def test_a_turn_that_timed_out_in_the_queue_can_proceed(store, agent, clock, first_has_ended):
    a, b = await agent.submit("a", **QUEUE), await agent.submit("b", budgets=SOON, **QUEUE)
    clock.advance(61)
    assert (await b.info()).status == "failed"
    if first_has_ended:
        await a.result()
    await b.proceed(extend=LATER)
    assert await queued(store) == ("" if first_has_ended else "b")
    await a.result()
    assert (await b.result()).output == "a b"


async def test_a_stopped_turn_keeps_its_place(store, agent):
    a, b, c = [await agent.submit(prompt, **QUEUE) for prompt in "abc"]
    await b.stop()
    await c.stop()
    await c.proceed()
    await Worker(agent).run_until_idle()
    assert ((await a.info()).status, await queued(store)) == ("completed", "c")
    await b.proceed()
    await b.result()
    assert (await c.result()).output == "a b c"


async def test_damaged_turns_hold_the_conversation_only_until_they_are_cancelled(store, agent):
    a, b, c = [await agent.submit(prompt, **QUEUE) for prompt in "abc"]
    damage = f"UPDATE purra_journal SET body = 'x' WHERE root <> (SELECT num FROM purra_runs WHERE id = '{c.id}')"  # noqa: E501
    await store._backend.write(lambda tx: tx.cursor.execute(damage).rowcount)
    await a.cancel()
    assert (await c.info()).queued
    await b.cancel()
    assert (await c.result()).output == "c"


async def test_submits_that_race_with_ends_strand_no_turn(store, agent, reopen):
    def chat(name):
        mine = make_agent(stores[name], FunctionModel(prompts_so_far))
        for n in range(6):
            run = mine.sync.submit(f"{name}{n}", **QUEUE)
            if n % 3:
                run.sync.cancel()
            else:
                anyio.run(finish, run)

    async def finish(run):
        with anyio.fail_after(60):
            await run.result()

    stores = {name: reopen() for name in "wxyz"}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(chat, stores))
    assert await queued(store) == ""
    assert len(await store.list_runs("completed")) == 8


async def test_an_unknown_when_busy_is_refused(agent):
    with pytest.raises(InvalidArgument, match="when_busy"):
        await agent.submit("a", conversation="chat", when_busy="wait")
