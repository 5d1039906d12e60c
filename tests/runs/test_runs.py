"""Submitting, following, failing and handing back a run."""

from contextlib import nullcontext
from datetime import datetime

import anyio
import pytest

from purra_interaction import (
    Agent,
    AgentMismatch,
    IdempotencyConflict,
    InvalidArgument,
    LimitExceeded,
    ModelError,
    Preset,
    Reply,
    RunCancelled,
    StorageError,
    UserInputRequired,
    WaitTimeout,
    Worker,
    ask_user,
    open_store,
    tool,
)
from purra_interaction.testing import Clock, FunctionModel
from tests.support import ON_BOTH_LOOPS, PRESET, Script, ask, call, make_agent, paused, resumed

pytestmark = ON_BOTH_LOOPS


async def test_submitting_executes_nothing(store):
    model = Script("Done")
    run = await make_agent(store, model).submit("Go")
    with pytest.raises(WaitTimeout):
        await run.wait(timeout=0)
    assert ((await run.info()).status, model.requests) == ("ready", [])


@pytest.mark.parametrize("meanwhile", ["result", "cancel"])
async def test_a_handle_from_submit_sees_what_happened_since(store, reopen, meanwhile):
    model = Script("Done")
    agent = make_agent(store, model)
    run = await agent.submit("Go")
    await getattr(await reopen().get_run(run.id, agent), meanwhile)()
    events = await run.events()
    with pytest.raises(RunCancelled) if meanwhile == "cancel" else nullcontext():
        assert (await run.result()).output == "Done"
    assert (await run.events(), len(model.requests)) == (events, int(meanwhile == "result"))


async def test_a_clock_needs_a_time_zone():
    with pytest.raises(InvalidArgument, match="aware"):
        Clock(datetime(2026, 1, 1))


async def test_a_key_names_one_run_in_its_scope(store, reopen):
    model = Script("Done")
    agent = make_agent(store, model)
    first = await agent.run("Go", key="job")
    assert await agent.run("Go", key="job") == first
    assert len(model.requests) == 1
    with pytest.raises(IdempotencyConflict):
        await agent.submit("Stop", key="job")
    assert (await agent.submit("Stop", key="job", store=reopen(scope="other"))).id != first.run_id


async def test_run_goes_through_a_submit_that_is_overridden_or_patched(store, monkeypatch):
    class ForTenant(Agent):
        async def submit(self, prompt, *, key, budgets, context, conversation, mode, store):
            return await super().submit(prompt, store=self.store.scoped("default"), key="mine")

    agent = ForTenant(Script("Done"), PRESET, store=store)
    assert await agent.run("Go") == await agent.run("Go") == agent.sync.run("Go")

    seen, submit = [], Agent.submit

    def noting(self, prompt, **options):
        seen.append(options["labels"])
        return submit(self, prompt, **options)

    monkeypatch.setattr(Agent, "submit", noting)
    await make_agent(store, Script("Done")).run("Go", labels={"order": "A7"})
    assert seen == [{"order": "A7"}]


async def test_input_past_a_limit_stores_nothing(store):
    agent, deep = make_agent(store, Script()), []
    for _ in range(64):
        deep = [deep]
    for prompt, options in [
        ("是" * 3_000_000, {}),
        ("Go", {"key": "k" * 256}),
        ("Go", {"context": deep}),
    ]:
        with pytest.raises(LimitExceeded):
            await agent.submit(prompt, **options)
    with pytest.raises(InvalidArgument, match="JSON"):
        await agent.submit("Go", context={"client": object()})
    assert await store.list_runs() == []
    await agent.submit("x" * 8 * 1024 * 1024, key="k" * 255, context=deep[0])


async def test_a_follower_gets_the_outcome_of_another_stores_execution(store, reopen):
    run = await make_agent(store, Script(ask())).submit("Go")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(paused, run.result())
        pause = await paused((await reopen().get_run(run.id)).wait())
    assert await store.list_pending() == pause.requests


async def test_whatever_a_model_raises_fails_the_run_until_it_proceeds(store):
    faults = [ConnectionError("no route")]

    def flaky(request):
        if faults:
            raise faults.pop()
        return "Done"

    run = await make_agent(store, FunctionModel(flaky)).submit("Go")
    with pytest.raises(ModelError, match="no route") as raised:
        await run.result()
    assert isinstance(raised.value.__cause__, ConnectionError)
    with pytest.raises(ModelError, match="no route"):
        await run.result()
    result = await (await run.proceed()).result()
    assert (result.output, result.usage.model_calls) == ("Done", 2)


@pytest.mark.parametrize("reply", [None, 7, Reply(opaque=object()), Reply(calls=["text"])])
async def test_a_reply_that_cannot_be_stored_is_a_model_error(store, reply):
    with pytest.raises(ModelError):
        await make_agent(store, FunctionModel(lambda request: reply)).run("Go")


async def test_a_cancelled_task_hands_the_run_back(store):
    async def hang_once(request):
        if len(model.requests) == 1:
            scope.cancel()
            await anyio.sleep_forever()
        return "Done"

    model = Script(hang_once)
    run = await make_agent(store, model).submit("Go")
    with anyio.CancelScope() as scope:
        await run.result()
    assert (await run.info()).status == "ready"
    assert (await run.result()).output == "Done"


async def test_cancelling_during_any_commit_loses_and_repeats_nothing(store, monkeypatch):
    effects, writes = [], []

    @tool
    async def act(n: int):
        effects.append(n)

    def write_then_cancel(operation, write=store._backend.database.write):
        writes.append(write(operation))
        if len(writes) == nth:
            scope.cancel()
        return writes[-1]

    agent = make_agent(store, Script(call("act", n=1), call("act", n=2), "Done"), act)
    monkeypatch.setattr(store._backend.database, "write", write_then_cancel)
    for nth in range(2, 8):  # noqa: B007
        effects.clear()
        writes.clear()
        run = await agent.submit("Go")
        with anyio.CancelScope() as scope:
            await run.result()
        assert scope.cancelled_caught
        assert (await run.info()).status in ("ready", "completed")
        assert ((await run.result()).output, effects) == ("Done", [1, 2])


async def test_cancel_reaches_an_executor_in_another_store(store, reopen):
    async def hang(request):
        await (await reopen().get_run(run.id)).cancel()
        await anyio.sleep_forever()

    run = await make_agent(store, Script(hang)).submit("Go")
    with pytest.raises(RunCancelled):
        await run.result()
    assert (await run.cancel()).status == "cancelled"


async def test_a_run_keeps_the_definition_that_it_began_with(store):
    model = Script(ask(), "Done")
    old = make_agent(store, model, tool(name="old")(lambda: 1), instructions="Be brief.")
    pause = await paused(old.run("Go"))
    await store.answer(pause.request_id, answers={"env": "x"})
    await resumed(store, make_agent(store, model, instructions="Be thorough."), pause.request_id)
    first, second = model.requests
    assert (second.instructions, second.tools) == ("Be brief.", first.tools)


@pytest.mark.parametrize(("name", "opaque"), [("script", {"sig": 1}), ("other", None)])
async def test_opaque_parts_go_back_only_to_the_model_that_made_them(store, name, opaque):
    model = Script(Reply(calls=[ask()], opaque={"sig": 1}), "Done")
    pause = await paused(make_agent(store, model).run("Go"))
    await store.answer(pause.request_id, answers={"env": "x"})
    model.name = name
    await resumed(store, make_agent(store, model), pause.request_id)
    assert model.requests[1].messages[1].opaque == opaque


async def test_opaque_parts_go_back_only_under_the_definition_that_made_them(store):
    model = Script(Reply("A", opaque={"sig": 1}), "B", "C")
    for instructions in ("Be brief.", "Be thorough.", "Be brief."):
        await make_agent(store, model, instructions=instructions).run("Go", conversation="chat")
    assert [request.messages[1].opaque for request in model.requests[1:]] == [None, {"sig": 1}]


async def test_runs_are_listed_in_pages(store):
    agent = make_agent(store, Script("Done"))
    runs = [await agent.submit(f"Job {n}") for n in range(4)]
    await runs[1].result()
    ids = [run.id for run in runs]

    async def listed(**options):
        return [info.id for info in await store.list_runs(**options)]

    assert await listed(limit=3) == ids[:3]
    assert await listed(after=ids[2]) == ids[3:]
    assert await listed(newest_first=True, after=ids[2]) == [ids[1], ids[0]]
    assert await listed(status="completed") == await listed(runnable=False, limit=1) == [ids[1]]
    assert await listed(runnable=True, limit=2) == [ids[0], ids[2]]


async def test_closing_waits_for_what_is_executing(reopen):
    store, began, release = reopen(), anyio.Event(), anyio.Event()

    async def slow(request):
        began.set()
        await release.wait()
        return "Done"

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(make_agent(store, Script(slow)).run, "Go")
        await began.wait()
        tasks.start_soon(store.aclose)
        await anyio.wait_all_tasks_blocked()
        release.set()
    assert [info.status for info in await reopen().list_runs()] == ["completed"]


async def test_the_blocking_wrappers_work_even_inside_an_event_loop(store):
    agent = make_agent(store, Script(ask(), "Done"))
    with pytest.raises(UserInputRequired) as pause:
        agent.sync.run("Go")
    request = store.sync.answer(pause.value.request_id, answers={"env": "x"})
    assert store.sync.resume(agent, request.id).sync.result().output == "Done"


async def test_entering_a_store_opens_it_blocking_or_not(tmp_path):
    missing = open_store(tmp_path / "missing.db", create=False)
    with pytest.raises(StorageError):
        async with missing:
            pass
    with pytest.raises(StorageError), missing.sync:
        pass


async def test_a_blocking_store_narrows_shows_and_closes(store):
    pause = await paused(make_agent(store, Script(ask())).run("Go"))
    with store.sync as blocking:
        with blocking.scoped("default") as view:
            [request] = view.list_pending()
        assert blocking.public_view(blocking.get(request.id))["id"] == pause.request_id
    with pytest.raises(StorageError, match="closed"):
        await store.list_runs()


async def test_an_argument_of_the_wrong_type_is_named(store):
    agent = make_agent(store, Script())
    for name, value in [("store", "purra.db"), ("store", store.sync), ("tools", ask_user)]:
        with pytest.raises(InvalidArgument, match=name):
            Agent(Script(), PRESET, **{name: value})
    for name, value in [("store", "purra.db"), ("budgets", {"max_model_calls": 1})]:
        with pytest.raises(InvalidArgument, match=name):
            await agent.submit("Go", **{name: value})
    assert await store.list_runs() == []
    with pytest.raises(InvalidArgument, match="after"):
        await (await agent.submit("Go")).events(after="3")


async def test_a_wait_that_times_out_says_what_the_run_waits_for(store):
    def busy(request):
        raise ModelError("Too many requests.", kind="rate_limit", retry_after=600)

    async def assert_says(run, words):
        with pytest.raises(WaitTimeout, match=words):
            await run.wait(timeout=0)

    agent = make_agent(store, Script(busy))
    first = await agent.submit("One", conversation="c")
    second = await agent.submit("Two", conversation="c", when_busy="queue")
    old = await make_agent(store, Script(), preset=Preset(PRESET.id, "0")).submit("Go")
    await assert_says(first, "Is a worker running")
    await Worker(agent).run_until_idle()
    await assert_says(first, "parked until")
    await assert_says(second, "queued until")
    await assert_says(old, "No worker can continue it.*began under preset")

    pause = await paused(store.call(ask_user, ask().arguments, key="k"))
    await store.answer(pause.request_id, answers={"env": "x"})
    await assert_says(await store.get_run(pause.run_id), "store.call")


async def test_an_answer_that_lands_as_a_wait_times_out_does_not_prolong_it(store, monkeypatch):
    run = await make_agent(store, Script(ask())).submit("Go")
    pause = await paused(run.result())

    async def read_then_answer(*arguments, read=store._backend.read_after_timers):
        await anyio.lowlevel.checkpoint()
        found = await read(*arguments)
        await store.answer(pause.request_id, answers={"env": "x"})
        return found

    monkeypatch.setattr(store._backend, "read_after_timers", read_then_answer)
    with anyio.fail_after(10):
        assert (await paused(run.wait(timeout=0))).requests == pause.requests


async def test_another_preset_cannot_resume_a_run_and_uses_nothing_up(store):
    model = Script(ask(), "Done")
    agent = make_agent(store, model)
    newer = make_agent(store, model, preset=Preset(PRESET.id, "2"))
    pause = await paused(agent.run("Go"))
    request = await store.answer(pause.request_id, answers={"env": "x"})
    with pytest.raises(AgentMismatch):
        await store.resume(newer, request.id)
    with pytest.raises(AgentMismatch):
        await (await store.get_run(pause.run_id, newer)).result()
    assert (await store.get(request.id), len(model.requests)) == (request, 1)
    assert (await resumed(store, agent, request.id)).output == "Done"


async def test_what_is_not_an_agent_is_named(store):
    pause = await paused(make_agent(store, Script(ask())).run("Go"))
    with pytest.raises(InvalidArgument):
        await store.resume(None, pause.request_id)
