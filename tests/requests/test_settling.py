"""An answer lands once, on the request that it was meant for."""

import pickle

import anyio
import pytest

import purra_interaction
from purra_interaction import (
    Budgets,
    IdempotencyConflict,
    InvalidAnswer,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    PurraError,
    RequestClosed,
    RevisionConflict,
    RunCancelled,
    UserInputRequired,
    WrongRequestKind,
)
from tests.support import Script, ask, make_agent, paused, resumed

pytestmark = pytest.mark.anyio


@pytest.fixture
def agent(store):
    return make_agent(store, Script(ask("n", "How many?", type="integer"), "Done"))


@pytest.fixture
def id(agent):
    with pytest.raises(UserInputRequired) as pause:
        agent.sync.run("Go")
    return pause.value.request_id


async def test_a_repeat_returns_the_request_as_it_stands(store, agent, id):
    first = await store.answer(id, revision=1, key="k", answers={"n": 3}, by="first")
    assert await store.answer(id, revision=9, key="k", answers={"n": " ３ "}, by="other") == first
    await resumed(store, agent, id)
    late = await store.answer(id, revision=1, key="k", answers={"n": 3})
    assert (late.state, late.revision, late.settled_by) == ("resumed", 3, "first")


async def test_without_a_key_the_payload_is_the_key(store, id):
    assert await store.answer(id, answers={"n": 3}) == await store.answer(id, answers={"n": "3"})
    with pytest.raises(RequestClosed):
        await store.answer(id, answers={"n": 4})


async def test_a_key_cannot_carry_a_second_payload(store, id):
    settled = await store.answer(id, key="k", answers={"n": 3})
    for other in ({"n": 4}, {"n": "junk"}):
        with pytest.raises(IdempotencyConflict):
            await store.answer(id, key="k", answers=other)
    with pytest.raises(IdempotencyConflict):
        await store.deny(id, key="k")
    with pytest.raises(RequestClosed):
        await store.answer(id, key="other", answers={"n": 3})
    assert await store.get(id) == settled


async def test_a_refused_call_changes_nothing_and_keeps_its_key(store, id):
    before = await store.get(id)
    refusals = [
        (RevisionConflict, store.answer(id, revision=2, key="k", answers={"n": 1})),
        (WrongRequestKind, store.approve(id, key="k")),
        (WrongRequestKind, store.reconcile(id, key="k", outcome="done")),
        (InvalidAnswer, store.answer(id, key="k", answers={"n": "1,234"})),
        (InvalidAnswer, store.answer(id, key="k", answers=["1"])),
        (LimitExceeded, store.answer(id, key="k", answers={"n": "1" * 300_000})),
        (LimitExceeded, store.answer(id, key="k" * 256, answers={"n": 1})),
    ]
    for error, attempt in refusals:
        with pytest.raises(error):
            await attempt
    assert await store.get(id) == before
    assert (await store.answer(id, revision=1, key="k", answers={"n": 5})).answers == {"n": 5}


async def test_a_key_belongs_to_one_request(store, agent, id):
    other = await paused(agent.run("Go"))
    await store.answer(id, key="k", answers={"n": 1})
    assert (await store.answer(other.request_id, key="k", answers={"n": 2})).answers == {"n": 2}


async def test_of_racing_answers_one_wins(store, reopen, id):
    won, lost = [], []

    async def compete(store, n):
        try:
            won.append((await store.answer(id, key=f"k{n}", answers={"n": n})).answers)
        except RequestClosed:
            lost.append(n)

    stores = [store, reopen(), reopen()]
    async with anyio.create_task_group() as tasks:
        for n in range(12):
            tasks.start_soon(compete, stores[n % 3], n)
    assert (won, len(lost)) == ([(await store.get(id)).answers], 11)


@pytest.mark.parametrize("answered", [False, True])
async def test_cancelling_a_request_cancels_its_run(store, agent, id, answered):
    if answered:
        await store.answer(id, answers={"n": 1})
    cancelled = await store.cancel(id)
    assert cancelled.state == "cancelled"
    assert await store.cancel(id) == cancelled
    assert await store.list_pending() == []
    with pytest.raises(RequestClosed, match="cancelled"):
        await store.answer(id, answers={"n": 2})
    with pytest.raises(RunCancelled):
        await resumed(store, agent, id)


async def test_a_repeat_after_a_cancel_is_harmless_and_revives_nothing(store, id):
    await store.answer(id, revision=1, key="k", answers={"n": 1})
    cancelled = await store.cancel(id)
    assert await store.answer(id, revision=1, key="k", answers={"n": 1}) == cancelled
    assert [run.status for run in await store.list_runs()] == ["cancelled"]


async def test_cancelling_a_resumed_request_points_to_the_run(store, agent, id):
    await store.answer(id, answers={"n": 1})
    await resumed(store, agent, id)
    with pytest.raises(RequestClosed, match=r"run\.cancel\(\)"):
        await store.cancel(id)


@pytest.mark.parametrize("unknown", ["req_nope", "", "'; --", "\0\ud800", None, 7])
async def test_an_unknown_id_is_not_found(store, unknown):
    for attempt in (store.get, store.cancel, store.deny, store.get_run, store.revoke):
        with pytest.raises(NotFound):
            await attempt(unknown)


async def test_pending_requests_come_in_pages_oldest_first(store, agent):
    ids = [(await paused(agent.run("Go"))).request_id for _ in range(5)]
    await store.answer(ids[1], answers={"n": 1})
    await store.cancel(ids[2])

    async def listed(**options):
        return [request.id for request in await store.list_pending(**options)]

    assert await listed(limit=2) == ids[:2]
    assert await listed(after=ids[1]) == await listed(after=ids[2]) == ids[3:]
    assert await listed(state="ready") == [ids[1]]
    assert await listed(kind="approval") == []


async def test_every_error_survives_pickling_and_has_its_own_code(agent):
    exported = [getattr(purra_interaction, name) for name in purra_interaction.__all__]
    kinds = [x for x in exported if isinstance(x, type) and issubclass(x, PurraError)]
    special = {
        UserInputRequired: await paused(agent.run("Go")),
        InvalidAnswer: InvalidAnswer({"a": "b"}),
    }
    for kind in kinds:
        error = special.get(kind) or kind("What to do")
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (kind, str(error), vars(error))
    assert len({kind.code for kind in kinds}) == len(kinds)


async def test_a_revision_that_is_not_an_int_is_named(store):
    pause = await paused(make_agent(store, Script(ask())).run("Go"))
    with pytest.raises(InvalidArgument):
        await store.answer(pause.request_id, answers={"env": "x"}, revision="1")


async def test_a_late_answer_is_told_about_the_deadline(store, clock):
    pause = await paused(make_agent(store, Script(ask())).run("Go", budgets=Budgets(deadline=60)))
    clock.advance(61)
    with pytest.raises(RequestClosed, match="deadline"):
        await store.answer(pause.request_id, answers={"env": "x"})
