"""What a turn of a compacted conversation reads, and that its result is whole all the same."""

import pickle
from dataclasses import asdict, replace

import anyio
import pytest

from purra_interaction import (
    Attachment,
    Budgets,
    Compaction,
    Preset,
    Reply,
    RunFailed,
    StorageError,
    ToolCall,
    Usage,
    Worker,
    tool,
)
from purra_interaction.admin import upkeep
from purra_interaction.domain.journal.history import Past, history
from purra_interaction.storage.engine.query import Query
from purra_interaction.storage.records import earlier_turns, journal, past_turns, rows
from purra_interaction.testing import FunctionModel
from tests.support import USAGE, assert_valid_history, call, make_agent

pytestmark = pytest.mark.anyio

COMPACTION = Compaction(at_tokens=300, keep_tokens=100)
PICTURE = Attachment(b"\x89PNG\r\n\x1a\n", "image/png")
ONLY_SQLITE = pytest.mark.on("sqlite")  # for what does not depend on the database


@tool
async def look(at: list[str]) -> str:
    """Look."""
    return "seen"


async def reply(request):
    assert_valid_history(request.messages)
    prompt = getattr(request.messages[-1], "text", "")
    if not request.tools:
        return Reply("A summary.")
    if prompt == "look":
        return Reply(calls=[ToolCall("look", {"at": ["it"]}, "call_0")], opaque={"signed": 1})
    return Reply(calls=[call("help", task="Help")]) if prompt == "help" else Reply("y" * 400)


def agent_of(store, *tools, **options):
    return make_agent(store, FunctionModel(reply), look, *tools, compaction=COMPACTION, **options)


async def chat(agent, turns, prompt="talk", conversation="c"):
    return [await agent.run(prompt, conversation=conversation) for _ in range(turns)][-1]


async def assert_whole(store, result):
    """Compare with a fold of each turn's journal, one at a time."""

    def fold_all(tx):
        root = rows.root(tx, None, result.run_id)
        return [journal.load(tx, turn) for turn in (*earlier_turns.roots(tx, root), root)]

    trees = await store._backend.read(fold_all)
    *earlier, last = [tree.root for tree in trees if not tree.queued]
    assert any(turn.compacted for turn in earlier)
    assert result.messages == await store._backend.with_attachments(history(last, earlier))
    assert result.conversation_usage == sum((turn.usage for turn in earlier), last.usage)


@pytest.fixture
def reads(monkeypatch):
    """For each statement that reads turns or journals from now on, how many rows it gave."""
    counts, load = [], Query._load

    def counted(self, tx, values):
        found = list(load(self, tx, values))
        if values.keys() & {"turn", "root", "v0"} and not isinstance(values.get("v0"), str):
            counts.append(len(found))
        return iter(found)

    monkeypatch.setattr(Query, "_load", counted)
    return counts


async def test_a_late_turn_reads_no_more_than_an_early_one(store, reopen, reads):
    agent = agent_of(store)

    async def cost_of_six():
        reads.clear()
        await chat(agent, 6)
        here = len(reads), sum(reads)
        reads.clear()
        for _ in range(6):
            await agent.submit("talk", conversation="c", when_busy="queue")
        await Worker(agent_of(reopen())).run_until_idle()  # it has nothing in memory
        by_worker = len(reads), sum(reads)
        await chat(agent, 6)
        return here, by_worker

    await chat(agent, 6)
    early = await cost_of_six()
    await chat(agent, 12)
    assert await cost_of_six() == early

    reads.clear()
    result = await chat(agent_of(reopen()), 1)
    assert len(reads) <= 8 and len(result.messages) == 2 * 55


async def test_a_result_is_whole_whatever_became_of_the_turns_before_the_summary(store, reopen):
    agent = agent_of(store)
    await agent.run(["See", PICTURE], conversation="c")
    failed = await agent.submit("look", conversation="c", budgets=Budgets(max_tool_calls=0))
    await (await agent.submit("unseen", conversation="c", when_busy="queue")).cancel()
    with pytest.raises(RunFailed):
        await failed.result()
    earlier = await chat(agent, 6)
    await failed.cancel()
    result = await chat(agent, 4, "look")
    assert result.messages[0].attachments == (PICTURE,) and result.messages[3].opaque
    await assert_whole(store, result)
    assert await (await reopen().get_run(result.run_id)).wait(0) == result
    assert await (await store.get_run(earlier.run_id)).wait(0) == earlier

    result = await chat(agent_of(store, instructions="Other"), 1)
    assert result.messages[3].opaque is None
    await assert_whole(store, result)


@ONLY_SQLITE
async def test_a_failed_turn_that_proceeds_is_in_later_results_as_it_ended(store):
    agent = agent_of(store)
    await chat(agent, 6)
    run = await agent.submit("look", conversation="c", budgets=Budgets(max_tool_calls=0))
    with pytest.raises(RunFailed):
        await run.result()
    await (await run.proceed(1)).result()
    await assert_whole(store, await chat(agent, 6))


@ONLY_SQLITE
async def test_a_childs_summary_is_not_taken_for_the_conversations(store):
    async def long_task(request):
        rounds.append(request)
        if request.tools and len(rounds) < 8:
            return Reply("z" * 400, [call("look", at=[str(len(rounds))])])
        return "Helped."

    rounds, preset = [], Preset("helper", "1")
    helper = make_agent(None, FunctionModel(long_task), look, preset=preset, compaction=COMPACTION)
    shown = []

    async def parent(request):
        shown[:] = request.messages
        return await reply(request)

    agent = make_agent(store, FunctionModel(parent), helper.as_tool("help", "Helps."))
    for prompt in ("first", "help", "last"):
        await chat(agent, 1, prompt)
    assert any(not request.tools for request in rounds) and shown[0].text == "first"


@ONLY_SQLITE
async def test_a_results_messages_are_its_own_and_outlive_the_store(store):
    agent = agent_of(store)
    await chat(agent, 1, "look")
    changed = await chat(agent, 6)
    changed.messages[1].calls[0].arguments["at"].clear()
    changed.messages[1].opaque.clear()
    changed.messages.pop()
    assert len(changed.messages) == 15
    run = await store.get_run((await chat(agent, 1)).run_id)
    results = [await run.wait() for _ in range(4)]
    await store.aclose()
    first = results[0].messages
    assert type(first) is list and len(first) == 18
    assert (first[1].calls[0].arguments, first[1].opaque) == ({"at": ["it"]}, {"signed": 1})
    assert pickle.loads(pickle.dumps(results[1])).messages == first
    assert replace(results[2], output="").messages == first
    assert len(asdict(results[3])["messages"]) == 18


@ONLY_SQLITE
async def test_a_store_that_closes_during_a_turn_still_gives_its_result(store, reopen):
    await chat(agent_of(store), 6)
    closing = reopen()

    async def close_first(request):
        tasks.start_soon(closing.aclose)
        await anyio.wait_all_tasks_blocked()
        return Reply("Bye", usage=USAGE)

    async with anyio.create_task_group() as tasks:
        result = await chat(make_agent(closing, FunctionModel(close_first)), 1, ["See", PICTURE])
    assert len(result.messages) == 14


@pytest.mark.parametrize("how", ["erased", "pruned", "last turns erased"])
async def test_turns_that_another_store_has_deleted_are_in_no_result(store, reopen, clock, how):
    agent, other = agent_of(store), reopen()
    await chat(agent, 1, "first")
    for _ in range(6):
        await agent.run("secret", conversation="c", labels={"kind": "secret"})
    if how == "pruned":
        clock.advance(2)
        await upkeep.prune(other, 1)
    else:
        await other.erase(conversation="c", labels={} if how == "erased" else {"kind": "secret"})
    await chat(agent_of(other), 6)
    result = await chat(agent, 1)
    assert "secret" not in repr(result)
    await assert_whole(store, result)


@ONLY_SQLITE
async def test_erasing_leaves_no_turn_in_the_stores_memory(store):
    await chat(agent_of(store), 6)
    assert store._backend.past_turns.get(("default", "c"))
    await store.erase(conversation="c")
    assert not store._backend.past_turns.get(("default", "c"))


@ONLY_SQLITE
async def test_damage_before_the_summary_stops_no_turn_and_is_named_by_a_result(store, reopen):
    first = await chat(agent := agent_of(store), 1)
    await chat(agent, 6)
    damage = "UPDATE purra_journal SET at = 'x' WHERE root = 1 AND seq = 2"
    await store._backend.write(lambda tx: tx.cursor.execute(damage).rowcount)
    run = await agent_of(reopen()).submit("talk", conversation="c")
    with pytest.raises(StorageError, match=first.run_id):
        await run.result()
    assert (await run.info()).status == "completed"


def test_the_memory_for_past_turns_is_bounded_and_keeps_those_used_last():
    kept, most = past_turns.PastTurns(), past_turns.MOST_BYTES
    for name, size in [("a", 0.4), ("b", 0.4), ("a", 0.4), ("c", 0.4), ("too large", 1)]:
        kept.keep(("scope", name), Past("run_1", (), Usage(), int(most * size)))
    assert [name for name in ("a", "b", "c", "too large") if kept.get(("scope", name))] == [
        "a",
        "c",
    ]
