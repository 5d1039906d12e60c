"""Checking and pruning a database."""

from pathlib import Path

import pytest

from purra_interaction import (
    ALL_SCOPES,
    Budgets,
    ClarificationWorkflow,
    IdempotencyConflict,
    ModelError,
    NotFound,
    Preset,
    Question,
    tool,
)
from purra_interaction.admin.inspect import location_of
from purra_interaction.admin.upkeep import check, prune
from purra_interaction.storage.tables import metadata
from purra_interaction.storage.upkeep import delete
from purra_interaction.storage.upkeep.prune import prune_some
from tests.support import Script, ask, call, make_agent, paused, resumed
from tests.support.workers import Gate, status, stored, work_off, working

pytestmark = pytest.mark.anyio

DAY = 24 * 3600


@tool
async def echo(text: str) -> str:
    """Repeat."""
    return text


def delegator(store, **options):
    child = make_agent(None, Script(ask(), "asked"), preset=Preset("child", "1"), **options)
    return make_agent(store, Script(call("child", task="Ask"), "done"), child.as_tool("child", "."))


async def finished_tree(store):
    agent = delegator(store)
    pause = await paused(agent.run("Go"))
    await store.answer(pause.request_id, answers={"env": "staging"})
    return await resumed(store, agent, pause.request_id)


async def counts(store):
    tables = ("runs", "journal", "requests")
    return [(await stored(store, f"SELECT count(*) FROM purra_{name}"))[0][0] for name in tables]


# Check


async def test_runs_in_every_state_check_clean(store, clock):
    await finished_tree(store)
    agent = delegator(store, request_timeout=10)
    pauses = [await paused(agent.run("Go", budgets=Budgets(deadline=d))) for d in [5] + [99] * 5]
    late, answered, stopped, cancelled, child_cancelled, _expired = pauses
    await store.answer(answered.request_id, answers={"env": "\0\ud800"})
    await (await store.get_run(stopped.run_id)).stop()
    await store.cancel(cancelled.request_id)
    await (await store.get_run(child_cancelled.requests[0].run_id)).cancel()
    await paused(agent.run("Go", budgets=Budgets(max_model_calls=1, on_exhausted="ask")))
    assert await check(store) == []
    clock.advance(11)
    assert await check(store) == []  # before anything has applied what is due
    await (await store.get_run(late.run_id)).proceed(Budgets(deadline=99))
    assert await check(store) == []
    await work_off(agent)

    gate = Gate()
    holder = make_agent(store, Script(call("hold")), gate.tool, preset=Preset("holder", "1"))
    await holder.submit("Go", conversation="c")
    async with working(holder):
        await gate.holds()
        assert await check(store) == []
    assert await check(store) == []


ROOT, CHILD = "WHERE root IS NULL", "WHERE root IS NOT NULL"
DAMAGE = {
    "DELETE FROM purra_journal WHERE seq = 2": "journal of run",
    "UPDATE purra_journal SET body = '[]' WHERE seq = 2": "journal of run",
    "UPDATE purra_journal SET tag = 'unheard of' WHERE seq = 2": "journal of run",
    f"UPDATE purra_runs SET seq = seq + 1 {ROOT}": "journal of run",
    f"UPDATE purra_runs SET status = 'stopped' {ROOT}": "its row says stopped",
    f"UPDATE purra_runs SET due_at = 9000000000000000 {ROOT}": "wrong deadline",
    f"UPDATE purra_runs SET ended_at = 1 {ROOT}": "the end time",
    f"UPDATE purra_runs SET preset_id = 'other' {ROOT}": "the preset",
    f"UPDATE purra_runs SET conversation = 'c', turn = 2 {ROOT}": "earlier turns",
    f"UPDATE purra_runs SET summary = '[]' {ROOT}": "damaged",
    f"UPDATE purra_runs SET summary = replace(summary, '20', '21') {ROOT}": "the summary",
    f"UPDATE purra_runs SET status = 'failed' {CHILD}": "the status",
    f"UPDATE purra_runs SET id = 'run_stray' {CHILD}": "run_stray is not in the journal",
    f"DELETE FROM purra_runs {CHILD}": "has no row",
    "UPDATE purra_definitions SET body = '{}'": "definition",
    "UPDATE purra_definitions SET body = replace(body, 'ask_user', 'x')": "it began with",
    "DELETE FROM purra_requests": "has no row",
    "UPDATE purra_requests SET state = 'cancelled'": "differs from the journal",
    "UPDATE purra_requests SET body = '{'": "damaged",
    "UPDATE purra_requests SET body = replace(body, 'Which', 'What')": "what was asked",
    "UPDATE purra_requests SET scope = 'other'": "what was asked",
    "UPDATE purra_requests SET due_at = NULL": "wrong expiry",
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_check_names_the_run_and_its_damage(store, damage):
    pause = await paused(delegator(store, request_timeout=DAY).run("Go"))
    await stored(store, damage)
    problems = await check(store)
    assert any(DAMAGE[damage] in problem for problem in problems), problems
    assert all(problem.startswith(f"Run {pause.run_id}: ") for problem in problems)


async def test_questions_with_no_run_check_clean_in_every_state(store, clock):
    ids = [(await store.ask(Question("env", "Where?"), expires_in=9)).id for _ in range(5)]
    _expired, cancelled, _ready, resuming, submitted = ids
    await store.cancel(cancelled)
    for id in ids[2:]:
        await store.answer(id, answers={"env": "x"})
    workflow = ClarificationWorkflow(store)
    await workflow.resume(submitted, submit=lambda snapshot, key: "jobs/42")
    with pytest.raises(ZeroDivisionError):
        await workflow.resume(resuming, submit=lambda snapshot, key: 1 / 0)
    assert await check(store) == []
    clock.advance(10)
    assert len(await store.list_pending()) == 2 and await check(store) == []


ASK_DAMAGE = {
    "DELETE FROM purra_asks": "checkpoint is missing",
    "UPDATE purra_asks SET checkpoint = '{'": "damaged",
    "UPDATE purra_requests SET body = '{'": "damaged",
    "UPDATE purra_requests SET kind = 'approval'": "no question",
    "UPDATE purra_requests SET run_id = 'jobs/42'": "waiting, with a run's id",
    "UPDATE purra_requests SET due_at = NULL": "wrong expiry",
}


@pytest.mark.parametrize("damage", ASK_DAMAGE)
async def test_check_names_a_question_with_no_run_and_its_damage(store, reopen, damage):
    request = await store.ask(Question("env", "Where?"), expires_in=DAY)
    await stored(store, damage)
    [problem] = await check(store)
    assert problem.startswith(f"Request {request.id}: ") and ASK_DAMAGE[damage] in problem
    assert await check(reopen(scope="other")) == []


async def test_check_keeps_to_its_scope(store, reopen):
    await finished_tree(store)
    await stored(store, "DELETE FROM purra_requests")
    assert await check(reopen(scope="other")) == []
    assert len(await check(reopen(scope=ALL_SCOPES))) == 1


# Prune


async def test_size_grows_in_step_with_rounds_and_a_prune_takes_it_all_back(store):
    sizes = []
    for rounds in (100, 200):
        script = Script(*[call("echo", text="x" * 100) for _ in range(rounds)], "done")
        await make_agent(store, script, echo).run("Go", budgets=Budgets(max_model_calls=300))
        sizes += (await stored(store, "SELECT sum(length(body)) FROM purra_journal"))[0]
        assert await prune(store, 0) == 1
        assert await counts(store) == [0, 0, 0]
    assert 1.9 < sizes[1] / sizes[0] < 2.1


async def test_only_trees_that_ended_long_enough_ago_go(store, clock):
    agent = delegator(store)
    waiting, stopped, cancelled = [await paused(agent.run("Go")) for _ in range(3)]
    stopped = await agent.store.get_run(stopped.run_id, agent)
    await stopped.stop()
    await store.cancel(cancelled.request_id)
    await finished_tree(store)
    with pytest.raises(ModelError):
        await make_agent(store, Script()).run("Fail")
    ready = await agent.submit("Go")
    clock.advance(30 * DAY)
    recent = await finished_tree(store)

    before = await counts(store)
    assert await prune(store, 30 * DAY + 1) == 0
    assert await prune(store, 30 * DAY, dry_run=True) == 3
    assert await counts(store) == before
    assert await prune(store, 30 * DAY) == 3
    kept = [waiting.run_id, stopped.id, ready.id, recent.run_id]
    assert [info.id for info in await store.list_runs()] == kept
    assert await check(store) == []
    await store.answer(waiting.request_id, answers={"env": "staging"})
    assert (await resumed(store, agent, waiting.request_id)).output == "done"


async def test_a_tree_goes_with_its_children_and_requests(store):
    await finished_tree(store)
    assert await prune(store, 0) == 1
    left = {name for name in metadata.tables if await stored(store, f"SELECT 1 FROM {name}")}
    assert left <= {"purra_definitions", "purra_receipts"}  # these belong to no run


async def test_a_conversation_goes_whole_or_not_at_all(store, clock):
    agent = make_agent(store, Script("one", "two", ask(), "three"))
    for _ in range(2):
        await agent.run("Go", conversation="c")
    pause = await paused(agent.run("Go", conversation="c"))
    clock.advance(2 * DAY)
    assert await prune(store, DAY) == 0
    await store.answer(pause.request_id, answers={"env": "staging"})
    assert (await resumed(store, agent, pause.request_id)).output == "three"
    assert await prune(store, DAY) == 0
    clock.advance(DAY)
    assert await prune(store, DAY, dry_run=True) == await prune(store, DAY) == 3
    assert (await agent.run("Afresh", conversation="c")).output == "one"


async def test_a_conversation_stays_while_any_turn_ended_lately(store, clock):
    failed = await make_agent(store, Script()).submit("Fail", conversation="c")
    with pytest.raises(ModelError):
        await failed.result()
    await make_agent(store, Script("done")).run("Go", conversation="c")
    clock.advance(2 * DAY)
    await failed.cancel()
    assert await prune(store, DAY) == 0


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("conversation", [None, "c"])
async def test_prune_does_not_grow_the_log_by_all_that_it_deletes(store, conversation):
    agent = make_agent(store, Script(*["x" * 2**19] * 24))
    for _ in range(24):
        await agent.run("Go", conversation=conversation)
    await store._backend.write(lambda tx: tx.cursor.execute("PRAGMA secure_delete=ON").fetchall())
    assert await prune(store, 0) == 24
    assert Path(f"{location_of(store)}-wal").stat().st_size < 8 * 2**20


async def test_an_interrupted_prune_leaves_a_conversation_readable(store, monkeypatch):
    agent = make_agent(store, Script("one", "two", "three"))
    turns = [(await agent.run("Go", conversation="c")).run_id for _ in range(3)]
    monkeypatch.setattr(delete, "TRANSACTION_SIZE", 1)
    one_commit = await store._backend.write(lambda tx: prune_some(tx, turns, tx.now))
    assert one_commit == (1, [turns[1]])
    assert [run.id for run in await store.list_runs()] == turns[:2]
    assert await check(store) == []
    assert await prune(store, 0) == 2


async def test_prune_keeps_to_its_scope(store, reopen):
    other = reopen(scope="other")
    for each in (store, other):
        await make_agent(each, Script("done")).run("Go", conversation="c")
    assert await prune(other, 0) == 1
    assert len(await store.list_runs()) == 1
    assert await prune(reopen(scope=ALL_SCOPES), 0) == 1


async def test_a_pruned_runs_key_never_runs_again(store):
    script = Script("done")
    agent = make_agent(store, script)
    first = await agent.run("Pay", key="order-17")
    await prune(store, 0)
    again = await agent.submit("Pay", key="order-17")
    await work_off(agent)
    assert (again.id, len(script.requests)) == (first.run_id, 1)
    with pytest.raises(NotFound, match="pruned"):
        await again.result()
    with pytest.raises(IdempotencyConflict):
        await agent.submit("Pay more", key="order-17")


async def test_check_and_prune_report_progress_over_several_pages(store):
    agent = make_agent(store, Script("done"))
    for _ in range(130):
        await agent.submit("Go")
    await work_off(agent)
    live, steps = await agent.submit("Go"), []
    assert await check(store, lambda *step: steps.append(step)) == []
    assert await prune(store, 0, progress=lambda *step: steps.append(step)) == 130
    assert steps == [(100, 131), (131, 131)] * 2
    assert await status(live) == "ready"
