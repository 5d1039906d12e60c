"""Budgets and the deadline belong to the run, whatever happens to it."""

import sys
from datetime import datetime, timedelta, timezone

import anyio
import pytest

from purra_interaction import (
    Ask,
    BudgetExceeded,
    Budgets,
    Conflict,
    DeadlineExceeded,
    InvalidArgument,
    Question,
    Reply,
    RequestClosed,
    ToolContext,
    Usage,
    tool,
)
from tests.support import ON_BOTH_LOOPS, Script, ask, call, make_agent, paused, resumed

pytestmark = ON_BOTH_LOOPS


@pytest.mark.parametrize(
    ("budget", "limit", "usage"),
    [
        ("max_model_calls", 3, Usage(30, 15, 3, 3)),
        ("max_tool_calls", 3, Usage(40, 20, 4, 3)),
        ("max_requests", 3, Usage(40, 20, 4, 4)),
        ("max_generation_tokens", 15, Usage(30, 15, 3, 3)),
        ("max_total_tokens", 50, Usage(30, 15, 3, 3)),
    ],
)
async def test_no_pause_resets_a_budget(reopen, budget, limit, usage):
    agent = make_agent(reopen(), Script(*[ask()] * 9))
    run = await agent.submit("Go", budgets=Budgets(**{budget: limit}))
    for _ in range(3):
        pause, store = await paused(run.result()), reopen()
        await store.answer(pause.request_id, answers={"env": "x"})
        run = await store.resume(agent, pause.request_id)
    with pytest.raises(BudgetExceeded, match=budget):
        await run.result()
    info = await run.info()
    assert (info.status, info.error_code, info.usage) == ("failed", "budget_exceeded", usage)
    assert await store.list_pending() == []


async def test_each_call_is_capped_by_the_tokens_left(store):
    model = Script(call("none"), call("none"), "Done")
    await make_agent(store, model).run("Go", budgets=Budgets(max_generation_tokens=12))
    assert [request.max_output_tokens for request in model.requests] == [12, 7, 2]
    await make_agent(store, model, max_reply_tokens=64).run("Go")
    assert model.requests[-1].max_output_tokens == 64


async def test_a_looping_model_stops_at_a_hundred_calls_by_default(store):
    model = Script(*[call("none")] * 200)
    with pytest.raises(BudgetExceeded):
        await make_agent(store, model).run("Go")
    assert len(model.requests) == 100


async def test_uncounted_tokens_are_estimated_so_that_a_budget_still_runs_out(store):
    model = Script(*[Reply("x" * 400, [call("none")])] * 9)
    run = await make_agent(store, model).submit("Go", budgets=Budgets(max_generation_tokens=250))
    with pytest.raises(BudgetExceeded):
        await run.result()
    assert ((await run.info()).usage.estimated, len(model.requests)) == (True, 3)


async def test_waiting_counts_against_neither_a_timeout_nor_active_time(store, clock):
    @tool(timeout=5)
    def confirm(ctx: ToolContext) -> Ask | str:
        clock.advance(2)
        return ctx.outcome or Ask(Question("ok", "Sure?"))

    model = Script(call("confirm"), "Done")
    agent = make_agent(store, model, confirm)
    pause = await paused(agent.run("Go", budgets=Budgets(max_active_time=30)))
    clock.advance(timedelta(hours=1))
    await store.answer(pause.request_id, answers={"ok": "yes"})
    clock.advance(timedelta(hours=1))
    run = await store.resume(agent, pause.request_id)
    assert (await run.result()).output == "Done"
    assert model.results[0].content == "answered"
    assert (await run.info()).active_time == timedelta(seconds=4)


async def test_active_time_adds_up_across_pauses(store, clock):
    @tool
    def toil() -> None:
        clock.advance(20)

    agent = make_agent(store, Script(call("toil"), ask(), call("toil"), "Done"), toil)
    pause = await paused(agent.run("Go", budgets=Budgets(max_active_time=30)))
    await store.answer(pause.request_id, answers={"env": "x"})
    with pytest.raises(BudgetExceeded, match="max_active_time"):
        await resumed(store, agent, pause.request_id)


@pytest.mark.parametrize(
    ("budgets", "error"),
    [(Budgets(deadline=5), DeadlineExceeded), (Budgets(max_active_time=5), BudgetExceeded)],
)
async def test_time_ends_a_model_call_that_hangs(store, clock, budgets, error):
    async def hang(request):
        clock.advance(6)
        await anyio.sleep_forever()

    with pytest.raises(error):
        await make_agent(store, Script(hang)).run("Go", budgets=budgets)


async def test_an_answer_in_time_does_not_outlast_the_deadline(store, clock):
    model = Script(ask(), "Done")
    agent = make_agent(store, model)
    deadline = clock() + timedelta(days=2)
    pause = await paused(agent.run("Go", budgets=Budgets(deadline=timedelta(days=2))))
    clock.advance(timedelta(days=1))
    await store.answer(pause.request_id, answers={"env": "x"})
    run = await store.resume(agent, pause.request_id)
    assert (await run.info()).deadline == deadline

    clock.advance(timedelta(days=2))
    with pytest.raises(DeadlineExceeded):
        await run.result()
    assert (len(model.requests), await store.list_pending()) == (1, [])

    with pytest.raises(Conflict, match="deadline"):
        await run.proceed()
    await run.proceed(Budgets(deadline=60))
    assert (await run.result()).output == "Done"
    assert model.results[0].content == '{"answers":{"env":"x"}}'


async def test_the_deadline_fails_a_waiting_run_with_nothing_running(store, clock):
    agent = make_agent(store, Script(ask(), "Done"))
    budgets = Budgets(deadline=clock() + timedelta(hours=1), on_exhausted="ask")
    pause = await paused(agent.run("Go", budgets=budgets))
    clock.advance(timedelta(hours=2))
    with pytest.raises(RequestClosed):
        await store.answer(pause.request_id, answers={"env": "x"})
    assert await store.list_pending() == []
    assert [run.error_code for run in await store.list_runs("failed")] == ["deadline_exceeded"]

    run = await (await store.get_run(pause.run_id, agent)).proceed(timedelta(hours=1))
    assert (await paused(run.result())).request_id != pause.request_id


@pytest.mark.parametrize(
    "fields",
    [
        {"max_model_calls": -1},
        {"max_tool_calls": True},
        {"max_active_time": -1},
        {"deadline": float("nan")},
        {"deadline": datetime(2030, 1, 1)},
        {"deadline": datetime.max.replace(tzinfo=timezone(timedelta(hours=-5)))},
        {"deadline": datetime.min.replace(tzinfo=timezone(timedelta(hours=8)))},
        {"deadline": 1_800_000_000.0},
        {"deadline": "2030"},
        {"deadline": True},
        {"max_active_time": True},
        {"max_total_tokens": 10**400},
        {"on_exhausted": "wait"},
        {"max_tokens": 1},
    ],
)
async def test_a_budget_that_makes_no_sense_is_refused(fields):
    with pytest.raises(InvalidArgument, match=next(iter(fields))):
        Budgets(**fields)


async def test_a_budget_whose_name_is_not_unicode_is_refused():
    with pytest.raises(InvalidArgument, match="unreadable name"):
        Budgets(**{"\ud800": 1})


async def test_no_extension_makes_a_run_unreadable(store):
    vast = Budgets(max_active_time=timedelta(days=365 * 150), max_tool_calls=sys.maxsize)
    run = await make_agent(store, Script("Done")).submit("Go", budgets=vast)
    await run.stop()
    await run.proceed(vast)
    [info] = await store.list_runs()
    assert info.budgets.max_active_time > vast.max_active_time
    assert info.budgets.max_tool_calls == sys.maxsize
    assert (await run.result()).output == "Done"


async def test_proceeding_forgets_nothing_that_was_spent(store, clock):
    def toil(request):
        clock.advance(20)
        return ask()

    agent = make_agent(store, Script(toil, ask(), "Done"))
    run = await agent.submit("Go", budgets=Budgets(max_requests=1))
    await store.answer((await paused(run.result())).request_id, answers={"env": "x"})
    for _ in range(2):
        with pytest.raises(BudgetExceeded, match="max_requests"):
            await run.result()
        await run.proceed()
    info = await run.info()
    assert (info.active_time, info.usage) == (timedelta(seconds=20), Usage(20, 10, 2, 2))


@pytest.mark.parametrize(("timeout", "state"), [(30, "expired"), (90, "cancelled")])
async def test_the_earlier_of_expiry_and_deadline_closes_a_request(store, clock, timeout, state):
    agent = make_agent(store, Script(ask()), request_timeout=timeout)
    pause = await paused(agent.run("Go", budgets=Budgets(deadline=60)))
    clock.advance(120)
    assert (await store.get(pause.request_id)).state == state


async def test_extending_max_requests_by_what_is_missing_lets_the_round_open(store):
    run = await make_agent(store, Script([ask(), ask()])).submit(
        "Go", budgets=Budgets(max_requests=1)
    )
    with pytest.raises(BudgetExceeded):
        await run.result()
    await run.proceed(1)
    assert len((await paused(run.result())).requests) == 2


async def test_a_question_reopened_after_the_deadline_is_not_charged_again(store, clock):
    run = await make_agent(store, Script(ask())).submit(
        "Go", budgets=Budgets(max_requests=1, deadline=60)
    )
    await paused(run.result())
    clock.advance(61)
    await run.proceed(Budgets(deadline=60))
    await paused(run.result())
