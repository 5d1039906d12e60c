"""How a worker shares its room among scopes."""

import pytest

from purra_interaction import ALL_SCOPES, Preset
from purra_interaction.runtime.worker import dispatcher
from purra_interaction.storage.operations import claims
from tests.support import PRESET, Script, ask, call, make_agent, paused
from tests.support.workers import Gate, eventually, status, work_off, working

pytestmark = pytest.mark.anyio


@pytest.fixture
def everything(reopen):
    return reopen(scope=ALL_SCOPES)


@pytest.fixture
def submit(everything, clock):
    """The first letter of a prompt is its scope."""

    async def submitting(agent, prompts):
        runs = []
        for prompt in prompts.split():
            clock.advance(1)
            runs.append(await agent.submit(prompt, store=everything.scoped(prompt[0])))
        return runs

    return submitting


def prompts_of(script):
    return " ".join(request.messages[0].text for request in script.requests)


async def test_scopes_take_turns_and_each_goes_oldest_first_across_presets(everything, submit):
    script = Script("done")
    one, other = (make_agent(None, script, preset=Preset(id, "1")) for id in ("one", "other"))
    await submit(other, "b1")
    await submit(one, "b2 b3 a1 c1")
    await submit(other, "a2 b4")
    await work_off([one, other], everything, concurrency=1)
    assert prompts_of(script) == "a1 b1 c1 a2 b2 b3 b4"


async def test_one_claim_fills_its_room_in_turn_from_where_the_last_ended(everything, submit):
    runs = await submit(make_agent(None, Script()), "a1 a2 a3 a4 b1 c1 c2")
    me = claims.Claimant("me", None, (PRESET,), last_scope="b")
    found = await everything._backend.write(lambda tx: claims.claim(tx, me, set(), 6, "it", 1))
    assert [claim.root_id for claim in found] == [runs[n].id for n in (5, 0, 4, 6, 1, 2)]


async def test_an_answered_run_does_not_wait_for_the_backlog_of_another_scope(everything, submit):
    gate, script = Gate(), Script(ask(), "done")
    small = make_agent(everything.scoped("small"), script, preset=Preset("small", "1"))
    large = make_agent(None, Script(call("hold"), "done"), gate.tool)
    pause = await paused(small.run("Go"))
    backlog = await submit(large, "l " * 10)
    async with working([small, large], everything, concurrency=2):
        await gate.holds(2)
        await everything.answer(pause.request_id, answers={"env": "staging"})
        await backlog[0].cancel()  # which frees one place
        assert (await (await everything.get_run(pause.run_id)).wait()).output == "done"
    assert gate.started <= 3


async def test_a_backlog_is_claimed_without_a_look_before_each_claim(
    everything, submit, monkeypatch
):
    script, looks, look = Script("done"), [], claims.look
    monkeypatch.setattr(dispatcher, "_LOOK_LASTS", 3600)
    monkeypatch.setattr(claims, "look", lambda *a: looks.append(len(script.requests)) or look(*a))
    agent = make_agent(None, script)
    await submit(agent, "a a b b")
    await work_off(agent, everything, concurrency=1)
    assert set(looks) == {0, 4}


async def test_per_scope_leaves_room_for_other_scopes(everything, submit):
    gate = Gate()
    agent = make_agent(None, Script(call("hold"), "done"), gate.tool)
    runs = await submit(agent, "a a a a b b b")
    async with working(agent, everything, concurrency=5, per_scope=2):
        await eventually(lambda: gate.inside >= 4)
        runs += await submit(agent, "c")
        await gate.holds(5)
        running = [await status(run) == "running" for run in runs]
        assert running == [True, True, False, False, True, True, False, True]
        gate.opened.set()
        assert [(await run.wait()).output for run in runs] == ["done"] * 8


async def test_per_scope_also_limits_the_abandoned_runs_that_are_taken(everything, submit):
    await submit(make_agent(None, Script()), "a a a b")
    write, me = everything._backend.write, claims.Claimant("me", None, (PRESET,), per_scope=2)
    doomed = claims.Claimant("doomed", None, (PRESET,))
    await write(lambda tx: claims.claim(tx, doomed, set(), 9, "gone", 0))
    found = await write(lambda tx: claims.claim(tx, me, set(), 9, "it", 1))
    assert sorted(claim.scope for claim in found) == ["a", "a", "b"]


async def test_a_run_that_is_ready_while_still_executing_holds_up_no_other(everything, submit):
    first, second = await submit(make_agent(None, Script()), "a a")
    me = claims.Claimant("me", None, (PRESET,))
    [found] = await everything._backend.write(lambda tx: claims.claim(tx, me, {first.id}, 1, "", 1))
    assert found.root_id == second.id
