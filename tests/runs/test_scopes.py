"""A scope cannot read or change another scope's data."""

import pytest

from purra_interaction import ALL_SCOPES, InvalidArgument, NotFound
from tests.support import Script, ask, make_agent, paused

pytestmark = pytest.mark.anyio


async def test_another_scopes_ids_are_not_found(reopen):
    ours, theirs = reopen(scope="a"), reopen(scope="a/b")
    agent = make_agent(theirs, Script(ask()))
    pause = await paused(agent.run("Go"))
    id = pause.request_id
    for attempt in (
        ours.get(id),
        ours.answer(id, answers={"env": "x"}),
        ours.approve(id),
        ours.deny(id),
        ours.reconcile(id, outcome="done"),
        ours.cancel(id),
        ours.resume(agent, id),
        ours.get_run(pause.run_id),
        ours.list_pending(after=id),
        ours.list_runs(after=pause.run_id),
        ours.list_runs(parent=pause.run_id),
    ):
        with pytest.raises(NotFound):
            await attempt
    assert await ours.list_pending() == await ours.list_runs() == []
    assert await theirs.list_pending() == pause.requests


async def test_the_operator_sees_every_scope_and_submits_in_none(reopen):
    everything = reopen(scope=ALL_SCOPES)
    agent = make_agent(everything, Script(ask()))
    for name in "ab":
        await paused(agent.run("Go", store=everything.scoped(name)))
    assert [request.scope for request in await everything.list_pending()] == ["a", "b"]
    assert [run.scope for run in await everything.scoped("b").list_runs()] == ["b"]
    with pytest.raises(InvalidArgument, match="scoped"):
        await agent.submit("Go")


async def test_a_view_can_neither_widen_nor_close_its_store(reopen):
    everything = reopen(scope=ALL_SCOPES)
    async with everything.scoped("a") as view:
        for wider in ("b", ALL_SCOPES, None):
            with pytest.raises(InvalidArgument):
                view.scoped(wider)
    assert await everything.list_runs() == []


@pytest.mark.parametrize("scope", [None, "", 7])
async def test_a_scope_must_be_named(reopen, scope):
    with pytest.raises(InvalidArgument, match="scope"):
        reopen(scope=scope)
