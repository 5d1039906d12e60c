"""What users' code raises of itself fails that code alone. What interrupts it is raised on."""

import asyncio
import signal
import sys
from functools import partial
from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator

from purra_interaction import ModelError, ToolContext, Worker, open_store, tool
from purra_interaction.testing import FunctionModel
from tests.support import Script, call, make_agent, paused
from tests.support.processes import PATIENCE, Child

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]


def exits(*_):
    sys.exit(2)


async def exits_on_the_loop(*_):
    sys.exit(2)


async def awaits_what_is_cancelled(*_):
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


async def cancels_its_task(*_):
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def exits_in_a_task_group(*_):
    async with anyio.create_task_group():
        sys.exit(2)


STRAY = [awaits_what_is_cancelled, cancels_its_task]
FAILURES = pytest.mark.parametrize(
    "fail", [exits, exits_on_the_loop, exits_in_a_task_group, *STRAY]
)


@FAILURES
async def test_a_model_s_own_exit_or_cancellation_fails_the_run(store, fail):
    run = await make_agent(store, FunctionModel(fail)).submit("Go")
    with pytest.raises(ModelError):
        await run.result()
    assert (await run.info()).status == "failed"


@FAILURES
async def test_that_of_deps_leaves_the_call_not_run(store, fail):
    @tool
    def pay(ctx: ToolContext): ...

    model = Script(call("pay"), "Done")
    await make_agent(store, model, pay, deps=fail).run("Go")
    assert model.results[0].content.startswith("Not run")


async def test_a_rule_that_exits_gates_the_call(store):
    pay = tool(name="pay", needs_approval=exits)(lambda: None)
    pause = await paused(make_agent(store, Script(call("pay")), pay).run("Go"))
    assert pause.requests[0].kind == "approval"


async def test_a_validator_that_exits_refuses_the_call(store):
    @tool
    def pay(amount: Annotated[int, AfterValidator(lambda value: exits())]): ...

    model = Script(call("pay", amount=1), "Done")
    await make_agent(store, model, pay).run("Go")
    assert model.results[0].content.startswith("Not run")


@pytest.mark.parametrize("body", STRAY)
async def test_a_tool_that_meets_a_stray_cancellation_is_uncertain(store, body):
    @tool
    async def pay():
        await body()

    pause = await paused(make_agent(store, Script(call("pay"), "Done"), pay).run("Go"))
    assert pause.requests[0].kind == "reconcile"


async def test_an_idempotent_one_is_tried_three_times(store):
    attempts = []

    @tool(idempotent=True)
    async def pay():
        attempts.append(1)
        await cancels_its_task()

    model = Script(call("pay"), "Done")
    await make_agent(store, model, pay).run("Go")
    assert len(attempts) == 3 and model.results[0].is_error


async def test_a_tool_s_failure_is_its_own_while_the_caller_handles_an_interrupt(store):
    @tool
    async def pay():
        raise OSError("declined")

    def clean_up():
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            return agent.sync.run("Go").messages[-2]

    agent = make_agent(store, Script(call("pay"), "Done"), pay)
    assert "declined" in (await anyio.to_thread.run_sync(clean_up)).content


def test_calls_whose_clean_up_raises_as_the_loop_closes_are_uncertain(store):
    begun = asyncio.Semaphore(0)

    @tool
    async def pay():
        try:
            begun.release()
            await asyncio.Event().wait()
        finally:
            raise OSError("cannot roll back")

    async def leave_it_running():
        task = asyncio.create_task(make_agent(store, Script([call("pay")] * 16), pay).run("Go"))
        for _ in range(16):
            await begun.acquire()
        return task

    asyncio.run(leave_it_running())
    assert [request.kind for request in store.sync.list_pending()] == ["reconcile"] * 16


def deletes_its_arguments(number, frame):
    del number, frame
    sys.exit(2)


def names_its_arguments(number, frame):
    signal.signal(number, signal.SIG_DFL)
    exits()


def pay_until_terminated(line, db, handler, by_worker):
    @tool
    async def pay():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            if by_worker:
                raise OSError("cannot roll back")

    look = tool(name="look")(lambda: "on a thread, which must not outlive the loop")
    agent = make_agent(open_store(db), Script(call("look"), call("pay"), "Done"), look, pay)
    run = agent.sync.submit("Go")
    signal.signal(signal.SIGTERM, handler)
    with pytest.raises(SystemExit) as exit:
        anyio.run(Worker(agent).run_until_idle if by_worker else run.result)
    return exit.value.code


@pytest.mark.parametrize(
    ("handler", "by_worker"),
    [
        (exits, False),
        (deletes_its_arguments, False),
        (names_its_arguments, True),
        (partial(exits, "why"), True),
    ],
)
async def test_a_signal_handler_s_exit_ends_the_program_and_leaves_the_call_uncertain(
    db, store, handler, by_worker
):
    child = Child(pay_until_terminated, db, handler, by_worker)
    assert child.hear() == 2
    child.process.join(PATIENCE)
    assert child.process.exitcode == 0
    assert [request.kind for request in await store.list_pending()] == ["reconcile"]
