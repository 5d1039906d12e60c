"""What users' code raises of itself fails that code alone. What interrupts it is raised on."""

import asyncio
import signal
import sys
from functools import partial
from typing import Annotated

import pytest
from pydantic import AfterValidator

from purra_interaction import ModelError, ToolContext, Worker, open_store, tool
from purra_interaction.testing import FunctionModel
from tests.processes import PATIENCE, Child
from tests.support import Script, call, make_agent, paused

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]


def exits(*_):
    sys.exit(2)


async def exits_on_the_loop(*_):
    sys.exit(2)


async def awaits_what_is_cancelled(*_):
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


FAILURES = pytest.mark.parametrize("fail", [exits, exits_on_the_loop, awaits_what_is_cancelled])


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


async def cancels_its_task():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


@pytest.mark.parametrize("body", [awaits_what_is_cancelled, cancels_its_task])
async def test_a_tool_that_meets_a_stray_cancellation_is_uncertain(store, body):
    @tool
    async def pay():
        await body()

    pause = await paused(make_agent(store, Script(call("pay"), "Done"), pay).run("Go"))
    assert pause.requests[0].kind == "reconcile"


def names_its_arguments(number, frame):
    signal.signal(number, signal.SIG_DFL)
    exits()


def pay_until_terminated(line, db, handler, by_worker):
    @tool
    async def pay():
        signal.raise_signal(signal.SIGTERM)

    look = tool(name="look")(lambda: "on a thread, which must not outlive the loop")
    agent = make_agent(open_store(db), Script(call("look"), call("pay"), "Done"), look, pay)
    run = agent.sync.submit("Go")
    signal.signal(signal.SIGTERM, handler)
    with pytest.raises(SystemExit) as exit:
        Worker(agent).sync.run_until_idle() if by_worker else run.sync.result()
    return exit.value.code


@pytest.mark.parametrize(
    ("handler", "by_worker"),
    [(exits, False), (names_its_arguments, True), (partial(exits, "why"), True)],
)
async def test_a_signal_handler_s_exit_ends_the_program_and_leaves_the_call_uncertain(
    db, store, handler, by_worker
):
    child = Child(pay_until_terminated, db, handler, by_worker)
    assert child.hear() == 2
    child.process.join(PATIENCE)
    assert child.process.exitcode == 0
    assert [request.kind for request in await store.list_pending()] == ["reconcile"]
