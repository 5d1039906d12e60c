"""A call whose outcome is unknown waits for a person, unless it is idempotent."""

import asyncio
import threading
from datetime import timedelta

import anyio
import pytest

from purra_interaction import (
    Ask,
    Budgets,
    DeadlineExceeded,
    InvalidAnswer,
    OutcomeUnknown,
    Preset,
    Question,
    RunCancelled,
    RunStopped,
    ToolContext,
    WrongRequestKind,
    tool,
)
from tests.support import ON_BOTH_LOOPS, Script, call, make_agent, paused, resumed
from tests.support.gated import approved

pytestmark = pytest.mark.anyio
on_both_loops = ON_BOTH_LOOPS[1]


def charger(keys, *attempts, **policy):
    """`charge`, whose first attempts raise these errors or await these functions."""

    @tool(**policy)
    async def charge(amount: int, ctx: ToolContext) -> str:
        keys.append(ctx.idempotency_key)
        if len(keys) <= len(attempts):
            attempt = attempts[len(keys) - 1]
            if isinstance(attempt, BaseException):
                raise attempt
            await attempt()
        return f"charged {amount}"

    return charge


def charging():
    return Script(call("charge", amount=5), "Done")


async def hang_then_fail_to_clean_up():
    try:
        await anyio.sleep_forever()
    finally:
        raise OSError("connection closed")


@on_both_loops
@pytest.mark.parametrize(
    ("attempt", "timeout", "detail"),
    [
        (OutcomeUnknown("no receipt"), None, "no receipt"),
        (TimeoutError(), None, "timed out"),
        (ExceptionGroup("g", [KeyError(), TimeoutError()]), None, "timed out"),
        (anyio.sleep_forever, 0.01, "timed out"),
        (hang_then_fail_to_clean_up, 0.01, "timed out"),
    ],
    ids=["unknown", "TimeoutError", "in a group", "its timeout", "an error masks its timeout"],
)
async def test_a_call_that_is_cut_short_waits_for_a_person(store, attempt, timeout, detail):
    keys, model = [], charging()
    run = await make_agent(store, model, charger(keys, attempt, timeout=timeout)).submit("Go")
    [request] = (await paused(run.result())).requests
    await paused(run.result())
    assert (request.kind, request.call.arguments) == ("reconcile", {"amount": 5})
    assert (keys, len(model.requests)) == ([request.call.idempotency_key], 1)
    assert detail in request.detail and not request.call.may_be_running
    assert (await run.info()).uncertain_calls == (request.call,)


async def test_a_cancellation_that_leaks_from_a_tool_is_an_unknown_outcome(store):
    agent = make_agent(store, charging(), charger([], asyncio.CancelledError()))
    assert (await paused(agent.run("Go"))).requests[0].kind == "reconcile"


@on_both_loops
async def test_a_sync_tool_that_times_out_may_still_be_running(store):
    release = threading.Event()
    stuck = tool(name="stuck", timeout=0.05)(lambda: release.wait(30))
    try:
        [request] = (
            await paused(make_agent(store, Script(call("stuck")), stuck).run("Go"))
        ).requests
    finally:
        release.set()
    assert request.call.may_be_running and "may still be running" in request.detail


@pytest.mark.parametrize(
    ("decision", "attempts", "content", "is_error"),
    [
        ({"outcome": "done"}, 1, "confirmed that it took effect", False),
        ({"outcome": "done", "result": {"id": 7}}, 1, '{"id":7}', False),
        ({"outcome": "fail", "result": "Card declined"}, 1, "Card declined", True),
        ({"outcome": "retry"}, 2, "charged 5", False),
    ],
    ids=["done", "done with a result", "fail", "retry"],
)
async def test_only_a_retry_runs_the_call_again(reopen, decision, attempts, content, is_error):
    keys, model = [], charging()
    agent = make_agent(reopen(), model, charger(keys, OutcomeUnknown()))
    id, store = (await paused(agent.run("Go"))).request_id, reopen()
    for _ in range(2):
        await store.reconcile(id, **decision)
        run = await store.resume(agent, id)
        assert (await run.result()).usage.tool_calls == 1
    [result] = model.results
    assert keys == [keys[0]] * attempts
    assert content in result.content and result.is_error == is_error
    assert (await run.info()).uncertain_calls == ()


async def test_a_retry_is_one_attempt_and_keeps_its_approval_and_edit(store):
    keys, model = [], charging()
    agent = make_agent(store, model, charger(keys, TimeoutError(), TimeoutError(), risk="high"))
    id = await approved(store, agent, arguments={"amount": 3})
    for attempts in (1, 2):
        [request] = (await paused(resumed(store, agent, id))).requests
        assert (request.call.arguments, len(keys)) == ({"amount": 3}, attempts)
        await store.reconcile(request.id, outcome="retry")
    await resumed(store, agent, id)
    assert model.results[0].content.endswith("charged 3")
    assert keys == [(await store.get(id)).call.idempotency_key] * 3


async def test_a_reconcile_request_takes_only_a_clear_outcome_and_never_expires(store, clock):
    agent = make_agent(store, charging(), charger([], OutcomeUnknown()), request_timeout=1)
    [request] = (await paused(agent.run("Go", budgets=Budgets(max_requests=0)))).requests
    for settle in (store.approve, store.deny):
        with pytest.raises(WrongRequestKind):
            await settle(request.id)
    for outcome, result in [("maybe", None), ("retry", "x"), ("done", object())]:
        with pytest.raises(InvalidAnswer):
            await store.reconcile(request.id, outcome=outcome, result=result)
    clock.advance(timedelta(days=365))
    assert await store.list_pending("waiting") == [request]


async def test_an_idempotent_call_runs_again_with_the_same_key(store):
    keys, model = [], charging()
    charge = charger(keys, OutcomeUnknown(), TimeoutError(), idempotent=True)
    await make_agent(store, model, charge).run("Go")
    assert (keys, model.results[0].content) == ([keys[0]] * 3, "charged 5")


async def test_an_idempotent_call_gives_up_after_three_attempts(store):
    keys, model = [], charging()
    await make_agent(store, model, charger(keys, *[TimeoutError()] * 9, idempotent=True)).run("Go")
    assert (len(keys), model.results[0].is_error) == (3, True)
    assert "may or may not" in model.results[0].content


async def test_an_ordinary_error_is_final_even_for_an_idempotent_tool(store):
    keys, model = [], charging()
    await make_agent(store, model, charger(keys, OSError("declined"), idempotent=True)).run("Go")
    assert len(keys) == 1 and "declined" in model.results[0].content


async def test_a_retry_after_a_question_keeps_the_key_and_the_answer(store):
    seen = []

    @tool(idempotent=True)
    def charge(amount: int, ctx: ToolContext):
        seen.append((ctx.idempotency_key, ctx.answers))
        if len(seen) == 2:
            raise OutcomeUnknown
        return ctx.outcome or Ask(Question("code", "Code?"))

    agent = make_agent(store, charging(), charge)
    pause = await paused(agent.run("Go"))
    await store.answer(pause.request_id, answers={"code": "7"})
    await resumed(store, agent, pause.request_id)
    assert seen[1:] == [(seen[0][0], {"code": "7"})] * 2


async def handed_back(store, keys, hang=anyio.sleep_forever, **policy):
    """The id of a run whose caller was cancelled in the middle of `charge`."""

    async def interrupt():
        caller.cancel()
        await hang()

    run = await make_agent(store, charging(), charger(keys, interrupt, **policy)).submit("Go")
    with anyio.CancelScope() as caller:
        await run.result()
    return run.id


@on_both_loops
@pytest.mark.parametrize("hang", [anyio.sleep_forever, hang_then_fail_to_clean_up])
async def test_cancelling_the_caller_in_mid_call_leaves_it_uncertain(store, hang):
    await handed_back(store, [], hang)
    assert [request.kind for request in await store.list_pending()] == ["reconcile"]


@pytest.mark.parametrize(("then", "now"), [(True, True), (True, False), (False, True)])
async def test_a_call_repeats_unasked_only_if_it_was_and_still_is_idempotent(store, then, now):
    keys = []
    run_id = await handed_back(store, keys, idempotent=then)
    run = await store.get_run(run_id, make_agent(store, charging(), charger(keys, idempotent=now)))
    if then and now:
        await run.result()
        assert keys == [keys[0]] * 2
    else:
        [request] = (await paused(run.result())).requests
        assert (request.kind, len(keys)) == ("reconcile", 1)
        assert (await run.cancel()).uncertain_calls == (request.call,)


async def test_a_repeat_that_cannot_be_set_up_does_not_claim_that_nothing_ran(store):
    run_id, model = await handed_back(store, [], idempotent=True), charging()
    agent = make_agent(store, model, charger([], idempotent=True), deps=lambda *_: 1 / 0)
    await (await store.get_run(run_id, agent)).result()
    assert "may have had" in model.results[0].content


async def test_a_stop_in_mid_call_is_reconciled_before_the_run_goes_on(store):
    async def stop():
        await run.stop()
        await anyio.sleep_forever()

    keys = []
    run = await make_agent(store, charging(), charger(keys, stop)).submit("Go")
    with pytest.raises(RunStopped):
        await run.result()
    [request] = (await paused((await run.proceed()).result())).requests
    assert request.call.may_be_running
    await store.reconcile(request.id, outcome="done")
    assert ((await run.result()).output, len(keys)) == ("Done", 1)


async def test_a_run_cancelled_in_mid_call_lists_it_and_the_next_turn_is_told(store):
    async def cancel():
        await run.cancel()
        await anyio.sleep_forever()

    keys, model = [], charging()
    agent = make_agent(store, model, charger(keys, cancel))
    run = await agent.submit("Go", conversation="c")
    with pytest.raises(RunCancelled):
        await run.result()
    assert [c.idempotency_key for c in (await run.info()).uncertain_calls] == keys
    assert await store.list_pending() == []
    await agent.run("And now?", conversation="c")
    assert "may or may not" in model.results[0].content


async def test_a_failed_run_lists_a_childs_uncertain_call_and_asks_again_on_proceed(store, clock):
    keys = []
    child = make_agent(None, charging(), charger(keys, OutcomeUnknown()), preset=Preset("c", "1"))
    agent = make_agent(store, Script(call("child", task="Go"), "Done"), child.as_tool("child", ""))
    run = await agent.submit("Go", budgets=Budgets(deadline=60))
    [first] = (await paused(run.result())).requests
    clock.advance(61)
    with pytest.raises(DeadlineExceeded):
        await run.result()
    assert ((await run.info()).uncertain_calls, await store.list_pending()) == ((first.call,), [])
    [again] = (await paused((await run.proceed(60)).result())).requests
    assert (again.kind, again.call, len(keys)) == ("reconcile", first.call, 1)


async def test_a_repeat_that_is_put_off_leaves_the_first_attempt_in_doubt(store):
    async def shut_down(scope, context):
        caller.cancel()
        await anyio.sleep_forever()

    keys = []
    run_id = await handed_back(store, keys, idempotent=True)
    agent = make_agent(store, charging(), charger(keys, idempotent=True), deps=shut_down)
    with anyio.CancelScope() as caller:
        await (await store.get_run(run_id, agent)).result()
    run = await store.get_run(run_id, make_agent(store, charging(), charger(keys)))
    assert ((await paused(run.result())).requests[0].kind, len(keys)) == ("reconcile", 1)
