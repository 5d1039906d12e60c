"""Commits that raise: with nothing stored, or with everything stored and nobody told."""

import pytest

from purra_interaction import StorageError
from tests.guarantees.crash import backend, sweeps
from tests.guarantees.crash.stories import STORIES, VARIED
from tests.guarantees.crash.sweeps import RUNNER_TRIES
from tests.support import Script, ask, make_agent, paused


def assert_no_work_was_wasted(name, endings, new_world):
    expected, points = sweeps.unharmed(name, new_world)
    assert len(endings) == points.count("before commit")
    for ending in endings:
        assert ending.attempts == expected.attempts
        assert ending.info.usage == expected.info.usage
        assert not ending.reconciled


def had(fact, endings):
    return [ending for ending in endings if ending.world.facts(fact)]


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("name", STORIES)
def test_one_failing_write_costs_no_call_and_troubles_nobody(name, side, new_world):
    assert_no_work_was_wasted(name, sweeps.failing_writes(name, new_world, side), new_world)


@pytest.mark.on("postgres")
@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("name", VARIED)
def test_a_connection_lost_at_any_commit_is_noticed_by_nobody(name, side, new_world, caplog):
    endings = sweeps.failing_writes(name, new_world, side, error=backend.lost_connection)
    assert_no_work_was_wasted(name, endings, new_world)
    assert not had("storage error", endings) and "try again" not in caplog.text
    commits = {len(ending.world.facts("committed")) for ending in endings}
    assert commits == {len(endings)}, "a write was lost or made again"


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("side", ["before", "after"])
def test_an_executor_rides_out_a_short_outage(side, new_world):
    endings = sweeps.failing_writes("payment", new_world, side, length=RUNNER_TRIES - 1)
    assert_no_work_was_wasted("payment", endings, new_world)


def test_only_an_executor_that_holds_no_outcome_gives_up(new_world):
    endings = sweeps.failing_writes("payment", new_world, "before", length=RUNNER_TRIES)
    assert 0 < len(had("storage error", endings)) < len(endings)
    assert not had("lease outwaited", endings)
    assert_no_work_was_wasted("payment", endings, new_world)


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("name", VARIED)
def test_a_long_outage_costs_no_call(name, new_world):
    endings = sweeps.failing_writes(name, new_world, "before", length=2 * RUNNER_TRIES + 1)
    assert_no_work_was_wasted(name, endings, new_world)


@pytest.mark.anyio
async def test_an_executor_does_not_wait_for_a_closed_store(store, reopen, caplog):
    agent = make_agent(store, Script(ask(), "done"))
    pause = await paused(agent.run("Ship it"))
    await store.answer(pause.request_id, answers={"env": "staging"})
    run = await store.resume(agent, pause.request_id)
    await store.aclose()

    with pytest.raises(StorageError, match="closed"):
        await run.result()

    assert "try again" not in caplog.text
    assert (await (await reopen().resume(agent, pause.request_id)).result()).output == "done"
