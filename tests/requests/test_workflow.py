"""Asking before a run: `store.ask`, and `ClarificationWorkflow`."""

import json
from datetime import timedelta

import anyio
import pytest

from purra_interaction import (
    ALL_SCOPES,
    ClarificationWorkflow,
    Conflict,
    IdempotencyConflict,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    Question,
    RequestClosed,
    RevisionConflict,
    SubmitUncertain,
    WrongRequestKind,
)
from purra_interaction.admin.upkeep import prune
from tests.support import ON_BOTH_LOOPS, Script, ask, make_agent, paused

pytestmark = ON_BOTH_LOOPS

ENV = Question("env", "Which environment?", choices=["staging", "production"])
CHECKPOINT = {"ticket": 17, "secret": "s3cret\0\ud800"}


class Jobs:
    """Another system's runs, by continuation key."""

    def __init__(self):
        self.started = []

    def submit(self, snapshot, key):
        self.started.append((key, snapshot))
        return f"job-{len(self.started)}"

    def submit_then_fail(self, snapshot, key):
        self.submit(snapshot, key)
        raise ConnectionError("the reply was lost")

    def find(self, key):
        return next(
            (f"job-{n}" for n, (used, _) in enumerate(self.started, 1) if used == key), None
        )


@pytest.fixture
def jobs():
    return Jobs()


async def answered(store):
    request = await store.ask([ENV], key="ticket-17", checkpoint=CHECKPOINT)
    return await store.answer(request.id, answers={"env": "Staging"})


async def test_a_question_with_no_run_waits_in_the_inbox_and_hides_its_checkpoint(store, reopen):
    request = await store.ask([ENV], key="ticket-17", checkpoint=CHECKPOINT)
    assert await reopen().list_pending() == [request]
    assert (request.kind, request.state, request.run_id) == ("question", "waiting", None)
    assert request.questions == (ENV,)
    assert "s3cret" not in json.dumps(store.public_view(request)) + repr(request)


async def test_asking_again_with_the_key_returns_the_request_as_it_stands(store, reopen):
    ready = await answered(store)
    assert await reopen().ask([ENV], key="ticket-17", checkpoint=CHECKPOINT) == ready
    with pytest.raises(IdempotencyConflict, match=ready.id):
        await store.ask([ENV], key="ticket-17", checkpoint={"ticket": 18})
    assert (await reopen(scope="other").ask(ENV, key="ticket-17")).id != ready.id
    run = await make_agent(store, Script("done")).submit("Go", key="ticket-17")
    assert run.id.startswith("run_")


async def test_bad_questions_and_checkpoints_store_nothing(store, reopen):
    with pytest.raises(InvalidArgument, match="needs a prompt"):
        await store.ask([{"id": "env"}], key="k")
    with pytest.raises(InvalidArgument, match="plain JSON"):
        await store.ask(ENV, key="k", checkpoint=object())
    with pytest.raises(LimitExceeded):
        await store.ask(ENV, key="k", checkpoint="x" * 2**23)
    with pytest.raises(InvalidArgument, match="one scope"):
        await reopen(scope=ALL_SCOPES).ask(ENV, key="k")
    assert await store.list_pending() == []


async def test_an_answer_is_submitted_once_however_often_it_is_resumed(store, reopen, jobs):
    ready = await answered(store)
    for each in (store, reopen(), reopen()):
        workflow = ClarificationWorkflow(each)
        assert (
            await workflow.resume(ready.id, revision=ready.revision, submit=jobs.submit) == "job-1"
        )
    [(_, snapshot)] = jobs.started
    assert (snapshot.answers, snapshot.checkpoint) == ({"env": "staging"}, CHECKPOINT)
    done = await store.get(ready.id)
    assert (done.state, done.run_id) == ("resumed", "job-1")
    assert await store.list_pending() == []


async def test_an_agents_submit_is_the_natural_body(store):
    ready, agent = await answered(store), make_agent(store, Script("deployed"))
    run_id = await ClarificationWorkflow(store).resume(
        ready.id, submit=lambda snapshot, key: agent.submit(snapshot.answers["env"], key=key)
    )
    assert (await (await store.get_run(run_id, agent)).result()).output == "deployed"


async def test_a_held_claim_shuts_out_other_callers_and_a_cancel(store, reopen, jobs):
    ready, other = await answered(store), reopen()

    async def submit(snapshot, key):
        assert [request.state for request in await other.list_pending()] == ["resuming"]
        with pytest.raises(Conflict, match="Another caller"):
            await ClarificationWorkflow(other).resume(ready.id, submit=jobs.submit, find=jobs.find)
        with pytest.raises(Conflict, match="Another caller"):
            await other.cancel(ready.id)
        return "mine"

    assert await ClarificationWorkflow(store).resume(ready.id, submit=submit) == "mine"
    assert jobs.started == []


async def test_a_submit_that_was_cut_short_is_looked_for_not_repeated(store, reopen, jobs):
    ready = await answered(store)
    with pytest.raises(ConnectionError):
        await ClarificationWorkflow(store).resume(ready.id, submit=jobs.submit_then_fail)
    workflow = ClarificationWorkflow(reopen())
    for _ in range(2):
        with pytest.raises(SubmitUncertain, match="find="):
            await workflow.resume(ready.id, revision=ready.revision, submit=jobs.submit)
    assert await workflow.resume(ready.id, submit=jobs.submit, find=jobs.find) == "job-1"
    assert len(jobs.started) == 1


async def test_a_submit_that_started_nothing_is_made_again_with_the_same_key(store, jobs):
    ready, workflow, keys = await answered(store), ClarificationWorkflow(store), []

    async def hang(snapshot, key):
        keys.append(key)
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await workflow.resume(ready.id, submit=hang)
    assert await workflow.resume(ready.id, submit=jobs.submit, find=jobs.find) == "job-1"
    assert [key for key, _ in jobs.started] == keys


async def test_the_first_run_id_stands_when_a_lapsed_caller_comes_back(db, store, reopen, clock):
    ready = await answered(store)
    later = reopen(clock=lambda: clock() + timedelta(hours=1))

    async def slow(snapshot, key):
        workflow = ClarificationWorkflow(later)
        await workflow.resume(ready.id, submit=lambda *_: "theirs", find=lambda key: None)
        return "mine"

    assert await ClarificationWorkflow(store).resume(ready.id, submit=slow) == "theirs"


async def test_only_an_answer_is_submitted(store, clock, jobs):
    async def refused(request, error, match, **options):
        with pytest.raises(error, match=match):
            await ClarificationWorkflow(store).resume(request.id, submit=jobs.submit, **options)

    await refused(await store.ask(ENV), Conflict, "no answer yet")
    await refused(await store.deny((await store.ask(ENV)).id), RequestClosed, "declined")
    await refused(await store.cancel((await store.ask(ENV)).id), RequestClosed, "cancelled")
    await refused(await answered(store), RevisionConflict, "revision 2", revision=1)
    brief = await store.ask(ENV, expires_in=60)
    clock.advance(60)
    await refused(brief, RequestClosed, "expired")
    assert (await store.get(brief.id)).state == "expired"
    assert jobs.started == []


async def test_a_mistaken_call_leaves_no_doubt_about_the_submit(store, jobs):
    ready, workflow = await answered(store), ClarificationWorkflow(store)
    for name, value in [
        ("submit", None),
        ("submit", lambda snapshot: "job"),
        ("find", "job"),
        ("find", jobs.submit),
        ("revision", "2"),
    ]:
        with pytest.raises(InvalidArgument, match=f"`{name}` must be"):
            await workflow.resume(ready.id, **{"submit": jobs.submit, name: value})
    with pytest.raises(InvalidArgument, match="store itself"):
        ClarificationWorkflow(store.sync)
    assert await workflow.resume(ready.id, submit=jobs.submit, find={}.get) == "job-1"


async def test_each_kind_of_request_points_to_its_own_way_on(store, jobs):
    agent = make_agent(store, Script(ask(), "done"))
    pause = await paused(agent.run("Go"))
    with pytest.raises(WrongRequestKind, match=r"store\.resume"):
        await ClarificationWorkflow(store).resume(pause.request_id, submit=jobs.submit)
    with pytest.raises(WrongRequestKind, match="ClarificationWorkflow"):
        await store.resume(agent, (await answered(store)).id)


async def test_another_scope_cannot_resume_it(store, reopen, jobs):
    ready = await answered(store)
    with pytest.raises(NotFound):
        await ClarificationWorkflow(reopen(scope="other")).resume(ready.id, submit=jobs.submit)
    assert ClarificationWorkflow(store).sync.resume(ready.id, submit=jobs.submit) == "job-1"


async def test_a_prune_takes_closed_questions_and_leaves_their_keys(store, clock, jobs):
    waiting, ready = await store.ask(ENV), await answered(store)
    clock.advance(100)
    await ClarificationWorkflow(store).resume(ready.id, submit=jobs.submit)
    assert await prune(store, older_than=50) == 0
    clock.advance(50)
    assert [await prune(store, 50, dry_run=dry) for dry in (True, False, False)] == [1, 1, 0]
    assert await store.list_pending() == [waiting]
    with pytest.raises(NotFound, match="pruned"):
        await answered(store)
