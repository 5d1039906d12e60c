"""What events say, and how `stream` and `watch` deliver them."""

import json
from contextlib import aclosing
from datetime import timedelta

import anyio
import pytest

import purra_interaction as purra
from purra_interaction import (
    Agent,
    AgentMismatch,
    Budgets,
    BudgetWarning,
    InvalidArgument,
    ModelError,
    ModelFinished,
    ModelStarted,
    Preset,
    RequestOpened,
    RequestSettled,
    RunStarted,
    StatusChanged,
    TextDelta,
    ToolFinished,
    ToolStarted,
    Usage,
    tool,
)
from purra_interaction.runtime import watcher
from purra_interaction.runtime.follow import waiting
from tests.guarantees.crash.backend import around_commits
from tests.support import ON_BOTH_LOOPS, Script, ask, call, make_agent, paused
from tests.support.streaming import only, read_all, read_until, shown, statuses, writing

pytestmark = ON_BOTH_LOOPS

ping = tool(name="ping")(lambda: "pong")


async def test_a_stream_executes_the_run_and_tells_its_story(store, clock):
    @tool(risk="medium")
    async def build(target: str = "all") -> str:
        clock.advance(3)
        return "Built"

    run = await make_agent(store, Script(call("build"), "Done"), build).submit("Go")
    events = await read_all(run.stream())
    assert [event.type for event in events] == [
        *("run_started", "status_changed", "model_started", "model_finished"),
        *("tool_started", "tool_finished"),
        *("model_started", "text_delta", "model_finished", "status_changed"),
    ]
    assert [event.seq for event in events] == list(range(1, 11))
    [started], [finished] = only(ToolStarted, events), only(ToolFinished, events)
    assert (started.name, started.arguments, started.risk) == ("build", {"target": "all"}, "medium")
    assert (finished.call_id, finished.content) == (started.call_id, "Built")
    assert finished.duration == finished.at - started.at == timedelta(seconds=3)
    last, result = only(ModelFinished, events)[-1], await run.wait(0)
    assert (last.usage, last.total_usage) == (Usage(10, 5, 1), result.usage)
    assert events == await run.events() == await read_all(run.stream())


async def test_events_are_exported_and_turn_into_json(store):
    @tool(risk="high")
    async def pay(amount: int) -> str:
        raise purra.OutcomeUnknown

    steps = call("submit_plan", steps=["Pay"]), ask(type="date"), call("pay", amount=1), "Done"
    agent = make_agent(store, Script(*steps), pay)
    budgets = Budgets(max_model_calls=3, on_exhausted="ask")
    run = await agent.submit("Go", mode="planned", budgets=budgets)
    for settle, payload in [
        (store.answer, {"answers": {"env": "25 Dec 2026"}}),
        (store.approve, {"arguments": {"amount": 2}}),
        (store.reconcile, {"outcome": "done", "result": "Paid"}),
        (store.approve, {"extend": 5}),
    ]:
        [opened] = only(RequestOpened, await read_all(run.stream(len(await run.events()))))
        request = await store.get(opened.request_id)
        assert (opened.kind, opened.questions) == (request.kind, request.questions)
        assert opened.call == request.call
        request = await settle(request.id, by="ops", **payload)
        settled = only(RequestSettled, await run.events())[-1]
        assert (settled.decision, settled.answers) == (request.decision, request.answers)
        assert settled.by == "ops"
    events = await read_all(run.stream())
    exported = [getattr(purra, name) for name in purra.__all__]
    kinds = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, purra.Event)}
    elsewhere = (  # in the tests of outages, compaction, queued turns, moves and policies
        "ModelDeferred HistoryCompacted TurnDequeued RunMoved RequestVoted RequestEscalated "
        "RequestReminded"
    )
    missing = kinds - {purra.Event, *map(type, events)}
    assert {kind.__name__ for kind in missing} == set(elsewhere.split())
    for event in events:
        plain = event.to_json()
        assert json.loads(json.dumps(plain)) == plain
        assert (plain["type"], plain["seq"], plain["run_id"]) == (event.type, event.seq, run.id)


async def test_one_stream_covers_the_whole_tree(store):
    inner = Agent(Script("Deep"), Preset("inner", "1"))
    tools = [inner.as_tool("dig", "Digs.")]
    middle = Agent(Script(call("dig", task="Dig"), "Found"), Preset("middle", "1"), tools=tools)
    agent = make_agent(
        store, Script(call("find", task="Find"), "Done"), middle.as_tool("find", ".")
    )
    run = await agent.submit("Go")
    events = await read_all(run.stream())
    assert [(event.agent_path, event.text) for event in only(TextDelta, events)] == [
        (("assistant", "middle", "inner"), "Deep"),
        (("assistant", "middle"), "Found"),
        (("assistant",), "Done"),
    ]
    begun, calls = only(RunStarted, events), only(ToolStarted, events)
    assert [event.parent_call_id for event in begun] == [None, *(c.call_id for c in calls)]
    assert await (await store.get_run(begun[-1].run_id)).events() == events


async def test_a_budget_warns_once_at_four_fifths_and_again_once_extended(store):
    agent = make_agent(store, Script(*[call("ping")] * 9, "Done"), ping)
    run = await agent.submit("Go", budgets=Budgets(max_model_calls=5))
    await read_all(run.stream())
    await run.proceed(5)
    warnings = only(BudgetWarning, await read_all(run.stream()))
    assert [(w.budget, w.used, w.limit) for w in warnings] == [
        ("max_model_calls", 4, 5),
        ("max_model_calls", 8, 10),
    ]


# Text


async def test_text_arrives_while_the_model_writes(store):
    seen = anyio.Event()
    run = await make_agent(store, Script(writing("Hel", until=seen, then="Hello"))).submit("Go")
    async with run.stream() as events:
        early = await read_until(events, TextDelta, text="Hel")
        seen.set()
        late = await read_until(events, TextDelta, text="lo", restart=False)
    assert early[-1].attempt == late[-1].attempt == only(ModelStarted, early)[0].seq


async def test_a_reply_that_differs_from_what_was_streamed_replaces_it(store):
    seen = anyio.Event()
    run = await make_agent(store, Script(writing("Draft", until=seen, then="Final"))).submit("Go")
    async with run.stream() as events:
        await read_until(events, TextDelta)
        seen.set()
        await read_until(events, StatusChanged, status="completed")
    assert shown(await run.events()) == ["Final"]


async def test_text_costs_a_commit_a_tick_not_a_commit_a_token(store, db, monkeypatch):
    async def chatter(request):
        for _ in range(500):
            request.on_text("word ")
            await store.list_runs()  # lets the runner have its turn
        return "word " * 500

    ticks, points, tick = [], [], watcher.Watcher._tick
    monkeypatch.setattr(watcher.Watcher, "_tick", lambda *given: ticks.append(tick(*given)))
    run = await make_agent(store, Script(chatter)).submit("Go")
    with around_commits(db, points.append):
        events = await read_all(run.stream())
    assert shown(events) == ["word " * 500]
    assert 2 <= points.count("after commit") <= 3 + len(ticks)


async def test_a_model_that_streams_something_other_than_text_fails_the_run(store):
    model = Script(lambda request: request.on_text(b"bytes") or "Done")
    with pytest.raises(ModelError, match="on_text a str"):
        await make_agent(store, model).run("Go")


# Cursors


async def test_a_reader_can_reconnect_after_every_event_around_a_pause(store, reopen):
    run = await make_agent(store, Script([ask(), call("ping")], "Done"), ping).submit("Go")
    theirs, seen = await reopen().get_run(run.id), []

    async def reconnect():
        while True:
            async with theirs.watch(after=len(seen)) as events:
                if (event := await anext(events, None)) is None:
                    return
                seen.append(event)

    for status in ("waiting", "completed"):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reconnect)
            await read_all(run.stream())
        assert statuses(seen)[-1] == status
        [opened] = only(RequestOpened, seen)
        await store.answer(opened.request_id, key="form", answers={"env": "staging"})
    assert seen == await run.events()


async def test_a_watcher_follows_a_take_over_with_no_gap(store, reopen, clock):
    run = await make_agent(store, Script(writing("Lost"))).submit("Go")
    # The first executor's clock stands still, so it never renews its lease.
    elsewhere = reopen(clock=lambda: clock() + timedelta(hours=1))
    rescuer = make_agent(elsewhere, Script("Kept"))
    async with run.stream() as events:
        seen = await read_until(events, TextDelta)
        await (await elsewhere.get_run(run.id, rescuer)).result()
        seen += [event async for event in events]
    assert seen == await run.events()
    assert statuses(seen) == ["running", "running", "completed"]
    assert shown(seen) == ["Kept"]


@pytest.mark.parametrize("after", [-1, 2, "1", 1.0, None, True])
async def test_a_cursor_that_the_run_never_gave_is_refused(store, after):
    run = await make_agent(store, Script("Done")).submit("Go")
    for read in (run.events, lambda n: read_all(run.watch(n)), lambda n: read_all(run.stream(n))):
        with pytest.raises(InvalidArgument, match="`after`"):
            await read(after)
    assert (await run.info()).status == "ready"


async def test_a_timeout_around_the_next_event_loses_none(store):
    run = await make_agent(store, Script(call("ping"), "Done"), ping).submit("Go")
    seen, patience = [], 0
    async with run.stream() as events:
        while "completed" not in statuses(seen):
            patience += 0.0001
            with anyio.move_on_after(patience):
                seen.append(await anext(events))
                patience = 0
    assert seen == await run.events()


# Who executes


async def test_watching_never_executes(store):
    model = Script("Done")
    agent = make_agent(store, model)
    run = await store.get_run((await agent.submit("Go")).id, agent)
    async with run.watch() as events:
        await anext(events)
        await anyio.wait_all_tasks_blocked()  # an executor would have queued its claim by now
        await run.stop()
        assert statuses([event async for event in events]) == ["stopped"]
    assert model.requests == []


async def test_two_streams_execute_once_and_see_the_same(store, reopen):
    model = Script(call("ping"), "Done")
    agent = make_agent(store, model, ping)
    run = await agent.submit("Go")
    async with run.stream() as ours:
        theirs = await read_all((await reopen().get_run(run.id, agent)).stream())
        assert [event async for event in ours] == theirs
    assert len(model.requests) == 2


async def test_a_stream_ends_though_the_run_was_woken_before_its_reader_saw_it_wait(store):
    run = await make_agent(store, Script(ask(), "Done")).submit("Go")
    async with run.stream() as events:
        pause = await paused(run.wait())
        await store.answer(pause.request_id, answers={"env": "staging"})
        with anyio.fail_after(10):
            seen = [event async for event in events]
    assert statuses(seen)[:2] == ["running", "waiting"]
    assert (await run.result()).output == "Done"


# Leaving


@pytest.mark.parametrize("how", ["break", "cancel", "close"])
async def test_leaving_a_stream_hands_the_run_back(store, how):
    run = await make_agent(store, Script(writing("Half"))).submit("Go")

    async def relay():
        async with run.stream() as events:
            async for event in events:
                yield event

    if how == "close":
        async with aclosing(relay()) as events:
            while not isinstance(await anext(events), TextDelta):
                pass
    else:
        with anyio.CancelScope() as scope:
            async with run.stream() as events:
                await read_until(events, TextDelta)
                if how == "cancel":
                    scope.cancel()
                    await anext(events)
    assert (await run.info()).status == "ready"
    again = await store.get_run(run.id, make_agent(store, Script("Whole")))
    assert shown(await read_all(again.stream())) == ["Whole"]


async def test_leaving_a_watch_leaves_the_run_alone(store):
    left = anyio.Event()
    run = await make_agent(store, Script(writing("Done", until=left))).submit("Go")
    async with run.stream() as ours:
        async with run.watch() as events:
            await read_until(events, TextDelta)
        with anyio.fail_after(10):
            assert await anext(events, None) is None
        left.set()
        assert statuses([event async for event in ours]) == ["running", "completed"]


@pytest.mark.parametrize("cancelled", [False, True])
async def test_an_error_in_the_block_arrives_bare(store, cancelled):
    run = await make_agent(store, Script(writing("Half"))).submit("Go")
    with pytest.raises(KeyError) as raised, anyio.CancelScope() as scope:
        async with run.stream() as events:
            await read_until(events, TextDelta)
            if cancelled:
                scope.cancel()
            raise KeyError("mine")
    assert raised.value.__context__ is None
    assert (await run.info()).status == "ready"


async def test_a_failed_run_ends_its_stream_and_raises_from_result(store):
    run = await make_agent(store, Script(lambda request: 1 / 0)).submit("Go")
    *_, last = await read_all(run.stream())
    assert last.status == "failed" and "ZeroDivisionError" in last.reason
    with pytest.raises(ModelError):
        await run.result()


async def test_a_mismatch_is_raised_by_the_iterator_and_interrupts_nothing_else(store):
    await make_agent(store, Script("Done")).submit("Go", key="once")
    newer = make_agent(store, Script("Done"), preset=Preset("assistant", "2"))
    run = await newer.submit("Go", key="once")
    with anyio.fail_after(10):
        async with run.stream() as events:
            assert isinstance(await anext(events), RunStarted)
            with pytest.raises(AgentMismatch):
                await anext(events)
    assert len(await run.events()) == 1


async def test_a_mismatch_that_was_not_read_is_raised_on_leaving(store, monkeypatch):
    await make_agent(store, Script("Done")).submit("Go", key="once")
    newer = make_agent(store, Script("Done"), preset=Preset("assistant", "2"))
    run, checked, check = (
        await newer.submit("Go", key="once"),
        anyio.Event(),
        waiting.check_can_continue,
    )
    monkeypatch.setattr(
        waiting, "check_can_continue", lambda *given: checked.set() or check(*given)
    )
    with pytest.raises(AgentMismatch):
        async with run.stream():
            await checked.wait()
