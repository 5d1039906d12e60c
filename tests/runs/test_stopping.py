"""`stop` interrupts a tree from anywhere, and `proceed` takes it up again."""

import anyio
import pytest

from purra_interaction import (
    Agent,
    Budgets,
    Conflict,
    DeadlineExceeded,
    ModelFinished,
    ModelStarted,
    Preset,
    Reply,
    RunStopped,
    TextDelta,
    ToolStarted,
    UserMessage,
    Worker,
    tool,
)
from tests.support import ON_BOTH_LOOPS, Script, ask, call, make_agent, paused
from tests.support.streaming import only, read_all, read_until, shown, statuses, writing

pytestmark = ON_BOTH_LOOPS


@pytest.fixture
def stop_at(reopen):
    """Stream a run, stop it from another store at an event, and read the stream to its end."""

    async def stop(run, kind, **fields):
        async with run.stream(after=len(await run.events())) as events:
            await read_until(events, kind, **fields)
            info = await (await reopen().get_run(run.id)).stop(by="ops")
            assert info.status == "stopped"
            return [event async for event in events]

    return stop


async def test_the_text_so_far_is_kept_as_incomplete_and_the_model_goes_on_from_it(store, stop_at):
    model = Script(writing("Once ", "upon"), "Once upon a time")
    run = await make_agent(store, model).submit("Go")
    finished, stopped = await stop_at(run, TextDelta)
    assert (finished.incomplete, finished.discarded, finished.reason) == (True, False, "stop")
    assert finished.usage.estimated and finished.usage.output_tokens > 0
    assert (stopped.status, stopped.by) == ("stopped", "ops")
    with pytest.raises(RunStopped, match="proceed"):
        await run.result()

    result = await (await run.proceed()).result()
    _, kept, nudge = model.requests[-1].messages
    assert (kept.text, kept.incomplete, type(nudge)) == ("Once upon", True, UserMessage)
    assert (result.output, result.usage.model_calls) == ("Once upon a time", 2)
    assert shown(await run.events()) == [m.text for m in result.messages if isinstance(m, Reply)]


async def test_a_stop_before_any_text_leaves_no_empty_reply(store, stop_at):
    run = await make_agent(store, Script(writing())).submit("Go")
    await stop_at(run, ModelStarted)
    await run.proceed()
    result = await (await store.get_run(run.id, make_agent(store, Script("Done")))).result()
    assert [message.text for message in result.messages] == ["Go", "Done"]


async def test_many_stops_do_not_fail_a_run(store, stop_at):
    run = await make_agent(store, Script(*[writing("more")] * 6, "Done")).submit("Go")
    for _ in range(6):
        await stop_at(run, TextDelta)
        await run.proceed()
    assert (await run.result()).output == "Done"


async def test_a_reply_that_comes_after_the_stop_is_not_acted_on(store, reopen):
    paid = []

    def stop_and_reply(request):  # blocks the loop, so the executor cannot hear of the stop
        reopen().sync.get_run(run.id).sync.stop()
        return call("pay")

    agent = make_agent(store, Script(stop_and_reply), tool(name="pay")(lambda: paid.append(1)))
    run = await agent.submit("Go")
    with pytest.raises(RunStopped):
        await run.result()
    assert paid == only(ToolStarted, await run.events()) == []


async def test_a_stop_and_a_proceed_that_the_executor_hears_of_together(store, reopen):
    async def interrupted(request):
        reopen().sync.get_run(run.id).sync.stop()
        reopen().sync.get_run(run.id).sync.proceed()
        model.steps = ["Fresh"]
        return "Stale"

    model = Script(interrupted)
    run = await make_agent(store, model).submit("Go")
    assert (await run.result()).output == "Fresh"
    assert statuses(await run.events()) == ["running", "stopped", "ready", "running", "completed"]


async def test_stopping_a_child_stops_the_tree_and_the_child_goes_on_later(store, stop_at):
    child = Agent(Script(writing("Half"), "Rest"), Preset("writer", "1"))
    model = Script(call("write", task="Write"), "Done")
    run = await make_agent(store, model, child.as_tool("write", "Writes.")).submit("Go")
    async with run.stream() as events:
        *_, text = await read_until(events, TextDelta)
        await (await store.get_run(text.run_id)).stop()
        [finished] = only(ModelFinished, [event async for event in events])
    assert (finished.run_id, (await run.info()).status) == (text.run_id, "stopped")
    await run.proceed()
    assert shown(await read_all(run.stream())) == ["Half", "Rest", "Done"]


async def test_a_stop_cancels_a_running_tool_and_asks_what_became_of_it(store, stop_at):
    began, cancelled = anyio.Event(), anyio.Event()

    @tool
    async def pay() -> str:
        try:
            began.set()
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    run = await make_agent(store, Script(call("pay"), "Done"), pay).submit("Go")
    async with run.stream():
        await began.wait()
        await run.stop()
        await cancelled.wait()
    [request] = await store.list_pending(kind="reconcile")
    await run.proceed()
    assert (await paused(run.result())).request_id == request.id


@pytest.mark.parametrize("answered", ["before", "after"])
async def test_a_run_that_is_stopped_while_it_waits_keeps_its_request(store, answered):
    agent = make_agent(store, Script(ask(), "Done"))
    run = await agent.submit("Go")
    request_id = (await paused(run.result())).request_id
    await run.stop()
    assert [request.id for request in await store.list_pending(state="waiting")] == [request_id]
    if answered == "after":
        await run.proceed()
        assert (await paused(run.wait(0))).request_id == request_id
    await store.answer(request_id, answers={"env": "staging"})
    if answered == "before":
        await Worker([agent]).run_until_idle()
        with pytest.raises(RunStopped):
            await (await store.resume(agent, request_id)).result()
        await run.proceed()
    assert "staging" in (await run.result()).messages[2].content


async def test_a_request_expires_while_its_run_is_stopped_and_does_not_wake_it(store, clock):
    run = await make_agent(store, Script(ask(), "Done"), request_timeout=60).submit("Go")
    request_id = (await paused(run.result())).request_id
    await run.stop()
    clock.advance(61)
    assert (await store.get(request_id)).state == "expired"
    assert (await run.info()).status == "stopped"
    assert (await (await run.proceed()).result()).output == "Done"


async def test_the_deadline_passes_while_a_run_is_stopped(store, clock):
    run = await make_agent(store, Script("Done")).submit("Go", budgets=Budgets(deadline=60))
    await run.stop()
    clock.advance(61)
    with pytest.raises(DeadlineExceeded):
        await run.result()


async def test_stop_and_proceed_are_harmless_to_repeat(store):
    run = await make_agent(store, Script("Done")).submit("Go")
    for steer in (run.proceed, run.stop, run.stop, run.proceed, run.proceed, run.result, run.stop):
        await steer()
    assert statuses(await run.events()) == ["stopped", "ready", "running", "completed"]


async def test_a_stopped_run_can_be_cancelled_and_then_cannot_proceed(store):
    run = await make_agent(store, Script("Done")).submit("Go")
    await run.stop()
    assert (await run.cancel()).status == "cancelled"
    with pytest.raises(Conflict, match="cancelled"):
        await run.proceed()
