"""`run` and `call` store a run and begin it in one commit, which may be cut short or fail."""

import asyncio
import threading

import anyio
import pytest

from purra_interaction import StorageError, tool
from purra_interaction.runtime.executor import first_runner
from tests.support import Script, make_agent
from tests.support.processes import PATIENCE

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("by", ["anyio", "asyncio"])
async def test_a_run_that_is_cancelled_during_it_is_left_ready(store, monkeypatch, by):
    loop, scope, cancelled = asyncio.get_running_loop(), anyio.CancelScope(), threading.Event()
    model, commit = Script("Done"), first_runner.submit_and_commit
    agent = make_agent(store, model)

    def cancel():
        (scope if by == "anyio" else task).cancel()
        cancelled.set()

    def cancelling(*arguments):
        if not cancelled.is_set():
            loop.call_soon_threadsafe(cancel)
        assert cancelled.wait(PATIENCE)
        return commit(*arguments)

    async def run():
        with scope:
            await agent.run("Go", key="k")

    await store.list_runs()  # so that creating the tables does not put the first commit out of date
    monkeypatch.setattr(first_runner, "submit_and_commit", cancelling)
    task = asyncio.create_task(run())
    await asyncio.wait([task])

    [info] = await store.list_runs()
    assert (info.status, model.requests) == ("ready", [])
    result = await agent.run("Go", key="k")
    assert (result.run_id, result.output) == (info.id, "Done")


async def test_if_it_fails_the_tool_has_not_run_and_the_key_is_free(store, monkeypatch):
    charges, commit = [], first_runner.submit_and_commit

    @tool
    async def charge() -> str:
        """Charge the card."""
        charges.append(1)
        return "charged"

    def failing(*arguments):
        commit(*arguments)
        raise StorageError("The disk is full.")

    await store.list_runs()
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="disk is full"):
        patch.setattr(first_runner, "submit_and_commit", failing)
        await store.call(charge, {}, key="k")
    assert (charges, await store.list_runs()) == ([], [])

    for _ in range(2):
        await store.call(charge, {}, key="k")
    assert charges == [1]
