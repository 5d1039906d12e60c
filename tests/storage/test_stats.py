"""Counts and ages, which must stay true of runs and requests that only look as if they wait."""

from datetime import timedelta

import pytest

from purra_interaction import (
    ALL_SCOPES,
    ModelError,
    Person,
    Preset,
    Question,
    Receiver,
    Retry,
    Worker,
    tool,
)
from purra_interaction.admin.access import PersonView
from purra_interaction.admin.stats import stats_for
from purra_interaction.storage.operations import claims
from purra_interaction.storage.records import stats
from tests.support import PRESET, Script, ask, call, make_agent, paused

pytestmark = pytest.mark.anyio

QUESTION = Question("env", "Where?")


@tool(needs_approval=True)
def refund() -> str:
    """Give the money back."""
    return "Refunded"


def rate_limited(request):
    raise ModelError("Slow down", kind="rate_limit", retry_after=100)


def refusing(notification):
    raise ConnectionError("Down")


def figures(found):
    """Those that are not zero, with ages in seconds."""
    flat = dict(found) | found.requests | found.runs
    del flat["requests"], flat["runs"]
    return {k: v.total_seconds() if isinstance(v, timedelta) else v for k, v in flat.items() if v}


async def park(store, **options):
    agent = make_agent(store, Script(rate_limited), retry=Retry(give_up_after=None), **options)
    await agent.submit("Go")
    await Worker(agent).run_until_idle()


async def test_an_empty_store_has_every_key_and_no_ages(store):
    found = store.sync.stats()
    assert found.requests == {"question": 0, "approval": 0, "budget": 0, "reconcile": 0}
    assert len(found.runs) == 7 and figures(found) == {}
    assert found.oldest_waiting_age is None and found.oldest_ready_age is None


async def test_requests_are_counted_by_kind_and_root_runs_by_status(store, clock):
    settled = await store.ask(QUESTION)
    await store.answer(settled.id, answers={"env": "x"})
    clock.advance(5)
    await paused(make_agent(store, Script(call("refund")), refund).run("Go"))
    clock.advance(20)
    await paused(make_agent(store, Script(ask())).run("Go"))
    await store.ask(QUESTION)
    agent = make_agent(store, Script("Done"))
    await agent.run("Go")
    await (await agent.submit("Go")).cancel()
    await agent.submit("Go")
    clock.advance(3)
    assert figures(await store.stats()) == {
        "question": 2,
        "approval": 1,
        "oldest_waiting_age": 23,
        "oldest_ready_age": 3,
        "waiting": 2,
        "completed": 1,
        "cancelled": 1,
        "ready": 1,
    }


async def test_an_expired_request_is_left_out_even_before_that_is_stored(store, clock):
    await store.ask(QUESTION, expires_in=10)
    clock.advance(4)
    await store.ask(QUESTION, expires_in=100)
    clock.advance(6)
    unstored = await store._backend.read(lambda tx: stats.read(tx, None))
    assert unstored == await store.stats()
    assert figures(unstored) == {"question": 1, "oldest_waiting_age": 6}


async def test_a_parked_run_waits_for_a_worker_only_once_its_time_has_come(store, clock):
    await park(store)
    clock.advance(50)
    assert figures(await store.stats()) == {"ready": 1, "parked": 1}
    clock.advance(1000)
    assert figures(await store.stats()) == {"ready": 1}
    clock.advance(7)
    assert figures(await store.stats()) == {"ready": 1, "oldest_ready_age": 7}


async def test_a_queued_turn_waits_for_a_worker_only_once_it_is_dequeued(store, clock):
    agent = make_agent(store, Script(ask()))
    pause = await paused(agent.run("Go", conversation="chat"))
    await agent.submit("And then", conversation="chat", when_busy="queue")
    clock.advance(500)
    found = await store.stats()
    assert (found.queued, found.parked, found.oldest_ready_age) == (1, 0, None)
    await agent.submit("Behind it in the queue, but ready for longer")
    clock.advance(30)
    await store.cancel(pause.request_id)
    clock.advance(2)
    assert figures(await store.stats()) == {"ready": 2, "cancelled": 1, "oldest_ready_age": 32}


async def test_runs_that_no_worker_should_take_have_no_ready_age(store, clock):
    old, new = (make_agent(store, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    await old.submit("Go")
    await Worker(new).run_until_idle()
    await store.approve((await paused(store.call(refund, {}, key="a"))).request_id)
    clock.advance(60)
    assert figures(await store.stats()) == {"ready": 2, "blocked": 1}


async def test_a_run_whose_worker_is_gone_waits_from_the_end_of_its_lease(store, clock):
    await make_agent(store, Script()).submit("Go")
    worker, owner = claims.Claimant("w", None, (PRESET,)), store._backend.database.new_owner()
    await store._backend.write(lambda tx: claims.claim(tx, worker, set(), 1, owner, 30_000_000))
    clock.advance(20)
    assert (await store.stats()).oldest_ready_age is None
    clock.advance(20)
    assert (await store.stats()).oldest_ready_age == timedelta(seconds=10)


async def test_another_scope_is_in_no_figure(reopen, clock):
    everything = reopen(scope=ALL_SCOPES)
    theirs, ours = everything.scoped('the"irs\0'), everything.scoped("ours")
    receiver = Receiver(refusing, types=["request.opened", "run.completed"])
    await Worker([], everything, notify=[receiver]).run_until_idle()
    await park(theirs, preset=Preset("parked", "1"))
    old, new = (make_agent(theirs, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    await old.submit("Go")
    await Worker(new).run_until_idle()
    await new.run("Go")
    await theirs.ask(QUESTION)
    for _ in "12":
        await new.submit("Go", conversation="chat", when_busy="queue")
    clock.advance(9)
    assert figures(await ours.stats()) == {}
    assert figures(await theirs.stats()) == {
        "question": 1,
        "ready": 4,
        "completed": 1,
        "blocked": 1,
        "parked": 1,
        "queued": 1,
        "oldest_waiting_age": 9,
        "oldest_ready_age": 9,
        "undelivered": 2,
    }
    assert await everything.stats() == await theirs.stats()

    await ours.ask(QUESTION)
    clock.advance(1)
    await everything.scoped("shared").ask(QUESTION)
    person = Person("support", ["ours", "shared"])
    both = await stats_for(PersonView(everything, person))
    assert figures(both) == {"question": 2, "oldest_waiting_age": 1, "undelivered": 2}
    assert figures(await stats_for(PersonView(everything, Person("nobody")))) == {}
