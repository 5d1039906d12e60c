"""Runs are parked while their model is rate-limited or unavailable."""

from datetime import timedelta

import anyio
import pytest

from purra_interaction import (
    Budgets,
    DeadlineExceeded,
    InvalidArgument,
    ModelDeferred,
    ModelError,
    Preset,
    Reply,
    Retry,
)
from purra_interaction.admin.upkeep import check
from tests.support import USAGE, Script, call, make_agent
from tests.support.workers import status, stored, work_off, working

pytestmark = pytest.mark.anyio


class Provider:
    name = "provider"

    def __init__(self, kind="unavailable", **options):
        self.error, self.calls = {"kind": kind, **options}, 0

    async def reply(self, request):
        self.calls += 1
        if self.error:
            raise ModelError("It is down.", **self.error)
        return Reply("Done", usage=USAGE)


async def parked(run):
    """Or ended."""
    with anyio.fail_after(30):
        while not ((info := await run.info()).retry_at or info.ended_at):
            await anyio.sleep(0.005)
    return info


async def test_a_worker_parks_a_run_with_no_lease_and_no_budget_spent(store, reopen, clock):
    model = Provider("rate_limit", retry_after=30)
    run = await make_agent(store, model).submit("Go", budgets=Budgets(max_model_calls=1))
    await work_off(make_agent(store, model))
    info = await run.info()
    assert (info.status, info.error_kind, info.usage.model_calls) == ("ready", "rate_limit", 0)
    assert 30 <= (info.retry_at - clock()).total_seconds() <= 38
    assert await stored(store, "SELECT owner FROM purra_runs") == [(None,)]
    assert await store.list_runs(runnable=True) == [] == await check(store)

    model.error, restarted = None, make_agent(reopen(), model)
    clock.advance(29)
    await work_off(restarted)
    assert model.calls == 1
    clock.advance(9)
    await work_off(restarted)
    result = await run.wait(0)
    assert (result.output, result.usage.model_calls) == ("Done", 1)
    assert ((await run.info()).retry_at, await check(store)) == (None, [])


async def test_the_waits_double_up_to_the_longest_until_it_gives_up(store, clock):
    model, waits = Provider(), []
    agent = make_agent(store, model, retry=Retry(give_up_after=100, first=10, longest=30))
    run, began = await agent.submit("Go"), clock()
    await work_off(agent)
    while retry_at := (await run.info()).retry_at:
        waits.append((retry_at - clock()).total_seconds())
        clock.advance(retry_at - clock())
        await work_off(agent)
    assert [
        0.75 * most <= wait <= most for wait, most in zip(waits, (10, 20, 30, 30), strict=False)
    ] == [True] * 4
    assert clock() - began == timedelta(seconds=100)
    with pytest.raises(ModelError, match="It is down") as raised:
        await run.wait(0)
    assert raised.value.kind == (await run.info()).error_kind == "unavailable"

    await run.proceed()
    await work_off(agent)
    assert (await run.info()).retry_at <= clock() + timedelta(seconds=10)


@pytest.mark.parametrize("kind", ["auth", "quota", "request", "other"])
async def test_an_error_that_waiting_will_not_mend_fails_the_run(store, kind):
    agent = make_agent(store, Provider(kind), retry=Retry())
    run = await agent.submit("Go")
    await work_off(agent)
    assert ((info := await run.info()).status, info.error_kind) == ("failed", kind)


async def test_a_caller_gets_the_error_at_once_unless_the_agent_retries(store, clock):
    model, results = Provider(retry_after=5), []
    with pytest.raises(ModelError) as raised:
        await make_agent(store, model).run("Go")
    assert (raised.value.kind, raised.value.retry_after) == ("unavailable", 5)

    run = await make_agent(store, model, retry=Retry()).submit("Go")

    async def execute():
        results.append(await run.result())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(execute)
        await parked(run)
        model.error = None
        clock.advance(10)
    assert results[0].output == "Done"


async def test_the_deadline_still_counts_while_a_run_is_parked(store, clock):
    agent = make_agent(store, Provider(retry_after=100))
    run = await agent.submit("Go", budgets=Budgets(deadline=50))
    await work_off(agent)
    clock.advance(51)
    with pytest.raises(DeadlineExceeded):
        await run.wait(0)


async def test_a_parked_run_keeps_its_turn(store, clock):
    model, order = Provider(), []
    agent = make_agent(store, model)
    await agent.submit("first")
    await work_off(agent)
    clock.advance(0.1)
    await agent.submit("second")
    clock.advance(5)
    noting = Script(lambda request: order.append(request.messages[0].text) or "Done")
    await work_off(make_agent(store, noting), concurrency=1)
    assert order == ["first", "second"]


async def test_stop_and_proceed_try_a_parked_run_again_now(store):
    model = Provider(retry_after=1000)
    agent = make_agent(store, model)
    run = await agent.submit("Go")
    await work_off(agent)
    assert (await run.stop()).retry_at is None
    model.error = None
    assert (await (await run.proceed()).result()).output == "Done"


async def test_a_child_is_parked_with_its_tree(store, clock):
    model = Provider()
    child = make_agent(None, model, preset=Preset("child", "1")).as_tool("child", ".")
    agent = make_agent(store, Script(call("child", task="Go"), "Done"), child)
    run = await agent.submit("Go")
    await work_off(agent)
    [deferred] = [event for event in await run.events() if isinstance(event, ModelDeferred)]
    assert (deferred.agent_path[-1], deferred.retry_at) == ("child", (await run.info()).retry_at)
    model.error = None
    clock.advance(1)
    await work_off(agent)
    assert (await run.wait(0)).usage.model_calls == 3


async def test_a_worker_probes_a_model_that_is_down_with_a_few_runs(store, clock):
    model = Provider()
    agent = make_agent(store, model)
    runs = [await agent.submit("Go") for _ in range(20)]
    async with working(agent, concurrency=2):
        for run in runs:
            await parked(run)
        first = model.calls
        clock.advance(60)
        for run in runs:
            await parked(run)
        assert (first <= 5, model.calls - first) == (True, 1)
        model.error = None
        for _ in range(2):  # those that find the probe under way are parked once more
            clock.advance(400)
            for run in runs:
                await parked(run)
    assert {await status(run) for run in runs} == {"completed"}


@pytest.mark.parametrize(
    "options", [{"first": 0}, {"first": 9, "longest": 3}, {"give_up_after": "1h"}]
)
def test_a_faulty_retry_is_refused_where_it_is_made(options):
    with pytest.raises(InvalidArgument, match=next(iter(options))):
        Retry(**options)
