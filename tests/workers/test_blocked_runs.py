"""Runs that a worker cannot continue because it lacks a tool."""

import pytest

from purra_interaction import Receiver, Reply, ToolCall
from purra_interaction.runtime.worker import skipping
from tests.support import Script, make_agent
from tests.support.gated import approved, pay, payer
from tests.support.workers import Gate, eventually, status, work_off, working

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("way_out", ["reconcile", "deny", "expire"])
async def test_the_worker_that_blocked_a_run_goes_on_once_the_tool_is_not_needed(
    store, clock, way_out
):
    gate, told = Gate(idempotent=way_out != "reconcile"), []
    payments = [] if way_out == "reconcile" else [pay()]
    model = Script(Reply(calls=[*payments, ToolCall("hold", {})]), "Done")
    options = {"parallel_tools": True, "request_timeout": 60}
    old = make_agent(store, model, payer([]), gate.tool, **options)
    new = make_agent(store, model, gate.tool if payments else payer([]), **options)
    run = await old.submit("Go")
    async with working(old) as worker:  # a deploy stops it, and leaves the run ready
        await gate.holds()
        await worker.stop(grace=0)
    gate.opened.set()

    async with working(new, notify={"ops": Receiver(told.append, ["run.blocked"])}):
        await eventually(lambda: told)
        [request] = await store.list_pending()
        if way_out == "reconcile":
            await store.reconcile(request.id, outcome="done")
        elif way_out == "deny":
            await store.deny(request.id)
        else:
            clock.advance(61)
        assert (await run.wait()).output == "Done"


async def test_a_run_that_is_moved_while_a_worker_finds_it_blocked_is_not_marked(
    store, monkeypatch
):
    model = Script(pay(), "Done")
    request = await store.get(await approved(store, make_agent(store, model, payer([]))))
    run, new = await store.get_run(request.run_id), make_agent(store, model)
    monkeypatch.setattr(skipping, "report", lambda *_: run.sync.move_to(new))
    await work_off(new)
    assert await status(run) == "completed"
