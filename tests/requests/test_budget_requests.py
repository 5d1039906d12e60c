"""Going on past a spent budget: by a person's approval, or by `proceed(extend=)`."""

from datetime import timedelta

import pytest

from purra_interaction import (
    BudgetExceeded,
    Budgets,
    Conflict,
    InvalidAnswer,
    InvalidArgument,
    Preset,
    WrongRequestKind,
    tool,
)
from tests.support import Script, ask, call, make_agent, paused
from tests.support.gated import pay, payer

pytestmark = pytest.mark.anyio


async def paying(store, ledger, on_exhausted="ask", request_timeout=None, **budgets):
    """A run of three ungated payments, one a round."""
    model = Script(pay("a"), pay("b"), pay("c"), "Done")
    agent = make_agent(store, model, payer(ledger, risk="low"), request_timeout=request_timeout)
    return await agent.submit("Go", budgets=Budgets(on_exhausted=on_exhausted, **budgets))


@pytest.mark.parametrize(
    ("name", "limit", "used"),
    [
        ("max_model_calls", 2, 2),
        ("max_tool_calls", 2, 2),
        ("max_generation_tokens", 10, 10),
        ("max_total_tokens", 40, 30),
    ],
)
async def test_approving_adds_as_much_again_once_and_repeats_no_work(reopen, name, limit, used):
    ledger = []
    run = await paying(reopen(), ledger, **{name: limit})
    [request] = (await paused(run.result())).requests
    assert (request.kind, len(ledger)) == ("budget", 2) and name in request.detail
    assert (request.budget.name, request.budget.limit, request.budget.used) == (name, limit, used)
    for _ in range(2):
        await reopen().approve(request.id, key="k")
    assert (await run.result()).usage.model_calls == 4
    assert getattr((await run.info()).budgets, name) == 2 * limit
    assert ([to for to, _ in ledger], await reopen().list_pending()) == (["a", "b", "c"], [])


async def test_a_budget_that_is_spent_again_asks_again(store):
    run = await paying(store, [], max_model_calls=0)
    for limit, extend in [(0, None), (1, 2), (3, Budgets(max_model_calls=1))]:
        [request] = (await paused(run.result())).requests
        assert (request.budget.limit, await store.list_pending()) == (limit, [request])
        await store.approve(request.id, extend=extend)
    assert (await run.result()).output == "Done"


async def test_active_time_is_extended_by_a_duration(store, clock):
    toil = tool(name="toil")(lambda: clock.advance(40))
    agent = make_agent(store, Script(call("toil"), "Done"), toil)
    run = await agent.submit("Go", budgets=Budgets(max_active_time=30, on_exhausted="ask"))
    await store.approve((await paused(run.result())).request_id, extend=timedelta(minutes=1))
    await run.result()
    assert (await run.info()).budgets.max_active_time == timedelta(seconds=90)


@pytest.mark.parametrize("needs_person", [ask(), pay()], ids=["question", "approval"])
async def test_more_requests_are_allowed_without_settling_any(store, needs_person):
    ledger = []
    agent = make_agent(store, Script(needs_person), payer(ledger))
    run = await agent.submit("Go", budgets=Budgets(max_requests=0, on_exhausted="ask"))
    await store.approve((await paused(run.result())).request_id)
    [request] = (await paused(run.result())).requests
    assert request.kind in ("question", "approval") and ledger == []


async def test_children_that_run_out_together_share_one_request(store):
    ledger = []
    model = Script(pay(), "Paid")
    child = make_agent(None, model, payer(ledger, risk="low"), preset=Preset("child", "1"))
    model = Script([call("child", task="A"), call("child", task="B")], "Done")
    agent = make_agent(store, model, child.as_tool("child", ""))
    run = await agent.submit("Go", budgets=Budgets(max_model_calls=3, on_exhausted="ask"))
    [request] = (await paused(run.result())).requests
    await store.approve(request.id)
    assert ((await run.result()).output, len(ledger), request.run_id) == ("Done", 2, run.id)


@pytest.mark.parametrize(("how", "says"), [("deny", "denied.*Too dear"), ("expire", "Nobody")])
async def test_a_denial_or_expiry_fails_the_run_until_it_is_extended(store, clock, how, says):
    ledger = []
    run = await paying(store, ledger, request_timeout=60, max_tool_calls=1)
    pause = await paused(run.result())
    if how == "deny":
        await store.deny(pause.request_id, reason="Too dear")
    clock.advance(61)
    with pytest.raises(BudgetExceeded, match=f"max_tool_calls.*{says}"):
        await run.result()
    assert (len(ledger), await store.list_pending()) == (1, [])
    assert (await (await run.proceed(2)).result()).output == "Done"
    assert len(ledger) == 3


async def test_an_extension_after_a_denial_and_a_stop_overrules_the_denial(store):
    agent = make_agent(store, Script(ask()))
    run = await agent.submit("Go", budgets=Budgets(max_model_calls=0, on_exhausted="ask"))
    await store.deny((await paused(run.result())).request_id)
    await run.stop()
    await run.proceed(Budgets(max_model_calls=5))
    assert (await paused(run.result())).requests[0].kind == "question"


async def test_a_faulty_extension_changes_nothing(store):
    [request] = (await paused((await paying(store, [], max_model_calls=1)).result())).requests
    both = Budgets(max_model_calls=1, deadline=9)
    for extend in [0, -1, 1.5, True, "2", timedelta(1), Budgets(max_tool_calls=1), both, {"x": 1}]:
        with pytest.raises(InvalidAnswer, match="extend"):
            await store.approve(request.id, extend=extend)
    for decision in [{"remember": "run"}, {"arguments": {}}]:
        with pytest.raises(InvalidAnswer, match="only `extend`"):
            await store.approve(request.id, **decision)
    with pytest.raises(WrongRequestKind):
        await store.answer(request.id, answers={})
    assert await store.get(request.id) == request


async def test_proceeding_resets_nothing_and_adds_only_what_is_given(store):
    ledger = []
    run = await paying(store, ledger, "fail", max_tool_calls=1, max_model_calls=3)
    for extend, paid in [(None, 1), (1, 1), (1, 2)]:
        with pytest.raises(BudgetExceeded, match="max_tool_calls"):
            await run.result()
        assert len(ledger) == paid
        await run.proceed(extend)
    with pytest.raises(Conflict):
        await run.proceed(1)  # delivered again
    with pytest.raises(BudgetExceeded, match="max_model_calls"):
        await run.result()
    await run.proceed(Budgets(max_model_calls=1, max_requests=1))
    assert ((await run.result()).usage.model_calls, len(ledger)) == (4, 3)
    assert (await run.info()).budgets == Budgets(max_tool_calls=3, max_model_calls=4)


async def test_a_bare_amount_needs_a_spent_budget(store):
    run = await paying(store, [])
    await run.stop()
    with pytest.raises(InvalidArgument, match="name the one"):
        await run.proceed(5)
    assert (await run.info()).status == "stopped"


async def test_an_approval_outlasts_a_failure_on_budget(store):
    ledger = []
    agent = make_agent(store, Script([pay("a"), pay("b")], "Done"), payer(ledger))
    run = await agent.submit("Go", budgets=Budgets(max_tool_calls=1))
    for request in (await paused(run.result())).requests:
        await store.approve(request.id)
    with pytest.raises(BudgetExceeded):
        await run.result()
    assert ledger == [("a", 1)]
    await (await run.proceed(1)).result()
    assert ledger == [("a", 1), ("b", 1)]
