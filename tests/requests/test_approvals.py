"""A gated tool runs only after approval, once, with exactly the arguments shown."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import anyio
import pytest
from pydantic import AfterValidator, Field

from purra_interaction import (
    AgentMismatch,
    Ask,
    IdempotencyConflict,
    InvalidAnswer,
    Question,
    Reply,
    RequestClosed,
    RunCancelled,
    ToolCall,
    ToolContext,
    WrongRequestKind,
    tool,
)
from tests.support import Script, ask, call, make_agent, paused, results_in, resumed
from tests.support.gated import approved, approved_and_resumed, events_of, pay, payer

pytestmark = pytest.mark.anyio


def above_100(arguments):
    return arguments["amount"] > 100


@pytest.mark.parametrize(
    "policy",
    [{"risk": "low"}, {"risk": "medium"}, {"needs_approval": False}, {"needs_approval": above_100}],
)
async def test_an_ungated_call_runs_and_the_log_has_its_risk(store, policy):
    ledger = []
    agent = make_agent(store, Script(pay(amount=100), "Done"), payer(ledger, **policy))
    [started] = await events_of(store, (await agent.run("Go")).run_id, "tool_started")
    assert (ledger, started.risk) == ([("a", 100)], policy.get("risk", "high"))


@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"risk": "low", "needs_approval": True},
        {"risk": "low", "needs_approval": above_100},
        {"risk": "low", "needs_approval": lambda arguments: arguments["typo"]},
        {"risk": "low", "needs_approval": lambda arguments: None},
    ],
    ids=["high", "always", "rule", "rule raises", "rule forgets to return"],
)
async def test_a_gated_call_runs_only_after_approval(reopen, policy):
    ledger = []
    agent = make_agent(reopen(), Script(pay(amount=101), "Done"), payer(ledger, **policy))
    pause, store = await paused(agent.run("Go")), reopen()
    await paused(resumed(store, agent, pause.request_id))
    assert ledger == []
    await store.approve(pause.request_id)
    assert (await resumed(store, agent, pause.request_id)).output == "Done"
    assert ledger == [("a", 101)]


async def test_the_request_shows_what_will_run_and_why(store):
    model = Script(Reply("The invoice is due.", [pay()]))
    pause = await paused(make_agent(store, model, payer([])).run("Go"))
    request = await store.get(pause.request_id)
    assert request == pause.requests[0]
    assert (request.kind, request.call.name, request.call.risk) == ("approval", "pay", "high")
    assert request.call.arguments == {"to": "a", "amount": 1}
    assert request.call.reason == "The invoice is due."


async def test_a_rule_sees_validated_arguments_and_cannot_change_them(store):
    ledger, seen = [], []

    def rule(arguments):
        seen.append(dict(arguments))
        arguments["to"] = "b"
        return True

    agent = make_agent(store, Script(pay(amount="500"), "Done"), payer(ledger, needs_approval=rule))
    await approved_and_resumed(store, agent)
    assert (seen[0], ledger) == ({"to": "a", "amount": 500}, [("a", 500)])


@pytest.mark.parametrize(
    "arguments",
    ['{"amount": 50', "null", "[500]", '{"amount": NaN}', '{"amount": "nan"}', '{"amount": 1e999}'],
)
async def test_invalid_arguments_are_neither_run_nor_put_to_a_person(store, arguments):
    ledger = []

    @tool(needs_approval=above_100)
    def refund(amount: float):
        ledger.append(amount)

    model = Script(ToolCall("refund", arguments), "Done")
    result = await make_agent(store, model, refund).run("Go")
    assert (ledger, result.usage.tool_calls, model.results[0].is_error) == ([], 0, True)


async def test_a_default_that_is_made_afresh_runs_as_it_was_shown(store):
    numbers = iter(range(100))

    @tool(risk="high")
    def bill(number: int = Field(default_factory=lambda: next(numbers))) -> int:
        return number

    model = Script(call("bill"), "Done")
    agent = make_agent(store, model, bill)
    id = await approved(store, agent)
    await resumed(store, agent, id)
    assert int(model.results[0].content) == (await store.get(id)).call.arguments["number"]


async def test_an_approval_covers_one_call(store):
    ledger = []
    agent = make_agent(store, Script(pay(), pay(), "Done"), payer(ledger))
    first = await approved(store, agent)
    second = await paused(resumed(store, agent, first))
    await store.approve(first)  # delivered again
    assert (await paused(resumed(store, agent, first))).request_id == second.request_id != first
    assert ledger == [("a", 1)]


async def test_an_approved_call_resumed_twice_at_once_and_again_later_runs_once(reopen):
    ledger, outputs = [], []
    agent = make_agent(None, Script(pay(), "Done"), payer(ledger))
    id = await approved(reopen(), agent)
    runs = [await reopen().resume(agent, id) for _ in range(3)]

    async def finish(run):
        outputs.append((await run.result()).output)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(finish, runs[0])
        tasks.start_soon(finish, runs[1])
    await finish(runs[2])
    assert (outputs, ledger) == (["Done"] * 3, [("a", 1)])


async def test_a_denied_call_never_runs_and_the_model_is_told_why(reopen):
    ledger = []
    agent = make_agent(reopen(), Script(pay(), "Done"), payer(ledger))
    pause = await paused(agent.run("Go"))
    await reopen().deny(pause.request_id, reason="Wrong account")
    with pytest.raises(RequestClosed):
        await reopen().approve(pause.request_id)
    [result] = results_in((await resumed(reopen(), agent, pause.request_id)).messages)
    assert (ledger, result.is_error) == ([], True)
    assert "denied" in result.content and "Wrong account" in result.content


async def test_an_approved_call_of_a_cancelled_run_never_runs(store):
    ledger = []
    agent = make_agent(store, Script(pay(), "Done"), payer(ledger))
    id = await approved(store, agent)
    run = await store.resume(agent, id)
    await store.cancel(id)
    with pytest.raises(RunCancelled):
        await run.result()
    assert ledger == []


async def test_an_expired_approval_does_not_run_but_one_given_in_time_does(store, clock):
    ledger, model = [], Script([pay("a"), pay("b")], "Done")
    agent = make_agent(store, model, payer(ledger), request_timeout=60)
    late, timely = (await paused(agent.run("Go"))).requests
    await store.approve(timely.id)
    clock.advance(timedelta(days=1))
    with pytest.raises(RequestClosed, match="expired"):
        await store.approve(late.id)
    await resumed(store, agent, late.id)
    assert ledger == [("b", 1)]
    assert model.results[0].is_error and "nobody decided" in model.results[0].content


# Edits


async def test_an_edit_is_what_runs_and_both_versions_are_kept(store):
    ledger, model = [], Script(pay("a", amount=5), "Done")
    agent = make_agent(store, model, payer(ledger))
    id = await approved(store, agent, arguments={"to": "b"}, key="k", by="ops")
    with pytest.raises(IdempotencyConflict):
        await store.approve(id, arguments={"to": "c"}, key="k")
    result = await resumed(store, agent, id)
    await store.approve(id, arguments={"to": "b", "amount": 5}, key="k")

    assert ledger == [("b", 5)]
    assert 'changed this call\'s arguments to {"to":"b","amount":5}' in model.results[0].content
    assert result.messages[1].calls[0].arguments["to"] == "a"
    request = await store.get(id)
    assert (request.call.arguments["to"], request.decision.arguments["to"]) == ("a", "b")
    [opened] = await events_of(store, result.run_id, "request_opened")
    [started] = await events_of(store, result.run_id, "tool_started")
    assert (opened.call.arguments["to"], started.arguments["to"]) == ("a", "b")


@pytest.mark.parametrize(
    "decision",
    [
        {"arguments": {"amount": "lots"}},
        {"arguments": {"amount": float("nan")}},
        {"arguments": {"to": None}},
        {"arguments": {"cc": "b"}},
        {"arguments": ["b"]},
        {"arguments": {"to": "b"}, "remember": "run"},
        {"arguments": {"to": "b"}, "remember": "always"},
        {"remember": "forever"},
        {"extend": 1},
    ],
    ids=str,
)
async def test_a_faulty_approval_changes_nothing_and_keeps_its_key(store, decision):
    [request] = (await paused(make_agent(store, Script(pay()), payer([])).run("Go"))).requests
    with pytest.raises(InvalidAnswer):
        await store.approve(request.id, key="k", **decision)
    assert (await store.get(request.id), await store.grants()) == (request, [])
    assert (await store.approve(request.id, key="k")).state == "ready"


async def test_an_edit_that_changes_nothing_is_a_plain_approval(store):
    model = Script(pay(), "Done")
    await approved_and_resumed(store, make_agent(store, model, payer([])), arguments={"to": "a"})
    assert model.results[0].content == "paid a"


async def test_an_edit_that_only_the_tools_own_validator_refuses_does_not_run(store):
    def known(name):
        assert name == "a", "no such payee"
        return name

    @tool(risk="high")
    def pay(to: Annotated[str, AfterValidator(known)]):
        return "paid"

    model = Script(call("pay", to="a"), "Done")
    await approved_and_resumed(store, make_agent(store, model, pay), arguments={"to": "b"})
    assert model.results[0].is_error and "no such payee" in model.results[0].content


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "Zoë"),  # not a pattern that `re` knows
        (Annotated[int, Field(json_schema_extra={"maximum": 1})], 2),
        (Decimal, "1e3"),
    ],
    ids=["pattern", "advisory schema", "decimal"],
)
async def test_an_argument_that_the_tool_accepted_does_not_block_an_edit(store, kind, value):
    @tool(risk="high")
    def send(kept: kind, to: str):
        return to

    model = Script(call("send", kept=value, to="a"), "Done")
    agent = make_agent(store, model, send)
    pause = await paused(agent.run("Go"))
    with pytest.raises(InvalidAnswer, match="to: 7"):
        await store.approve(pause.request_id, arguments={"to": 7})
    await store.approve(pause.request_id, arguments={"to": "b"})
    await resumed(store, agent, pause.request_id)
    assert model.results[0].content.endswith("\nb")


# Rounds


async def test_a_mixed_round_runs_each_call_once_and_answers_in_call_order(reopen):
    ledger = []
    note = tool(name="note")(lambda: ledger.append("note"))
    model = Script([pay(), call("note"), pay(amount="lots")], "Done")
    agent = make_agent(None, model, payer(ledger), note)
    id = await approved(reopen(), agent)
    assert ledger == ["note"]
    await resumed(reopen(), agent, id)
    assert ledger == ["note", ("a", 1)]
    assert [(r.name, r.is_error) for r in model.results] == [
        ("pay", False),
        ("note", False),
        ("pay", True),
    ]


async def test_nothing_approved_starts_while_another_request_waits(store):
    ledger, model = [], Script([pay("a"), pay("b"), pay("c")], "Done")
    agent = make_agent(store, model, payer(ledger))
    a, b, c = (await paused(agent.run("Go"))).requests
    await store.approve(a.id)
    await store.deny(b.id)
    assert (await paused(resumed(store, agent, a.id))).requests == [c]
    assert (await store.list_pending("waiting"), ledger) == ([c], [])
    await store.approve(c.id)
    await resumed(store, agent, c.id)
    assert sorted(ledger) == [("a", 1), ("c", 1)]
    assert [result.is_error for result in model.results] == [False, True, False]


async def test_an_approval_given_in_mid_round_also_waits_for_the_others(store):
    @tool
    async def hurry():
        await store.approve((await store.list_pending())[0].id)

    ledger = []
    agent = make_agent(store, Script([pay("a"), pay("b"), call("hurry")]), payer(ledger), hurry)
    [waiting] = (await paused(agent.run("Go"))).requests
    assert (waiting.call.arguments["to"], ledger) == ("b", [])


async def test_in_order_a_call_that_waits_holds_back_those_after_it(store):
    ledger = []
    announce = tool(name="announce")(lambda: ledger.append("announce"))
    model = Script([pay(), call("announce")], "Done")
    agent = make_agent(store, model, payer(ledger), announce, parallel_tools=False)
    id = await approved(store, agent)
    assert ledger == []
    await resumed(store, agent, id)
    assert ledger == [("a", 1), "announce"]


async def test_in_order_approvals_open_one_at_a_time_and_a_denial_lets_the_rest_go_on(store):
    ledger = []
    announce = tool(name="announce")(lambda: ledger.append("announce"))
    model = Script([pay("a"), pay("b"), call("announce")], "Done")
    run = await make_agent(store, model, payer(ledger), announce, parallel_tools=False).submit("Go")
    for settle in (store.deny, store.approve):
        [request] = (await paused(run.result())).requests
        assert ledger == []
        await settle(request.id)
    await run.result()
    assert ledger == [("b", 1), "announce"]


# Questions


async def test_one_approval_covers_a_tool_that_asks(store):
    @tool(risk="high")
    def wire(to: str, ctx: ToolContext):
        asked = ctx.state or 0
        return Ask(Question("code", "Code?"), state=asked + 1) if asked < 2 else f"wired {to}"

    model = Script(call("wire", to="a"), "Done")
    agent = make_agent(store, model, wire)
    id = await approved(store, agent, arguments={"to": "b"})
    for _ in range(2):
        [request] = (await paused(resumed(store, agent, id))).requests
        assert request.kind == "question"
        await store.answer(request.id, answers={"code": "1"})
    await resumed(store, agent, id)
    assert model.results[0].content.endswith("wired b")


async def test_an_answer_grants_nothing(store):
    ledger = []
    model = Script(ask("approve", "May I pay, now and always?", type="boolean"), pay(), "Done")
    agent = make_agent(store, model, payer(ledger))
    question = (await paused(agent.run("Go"))).request_id
    with pytest.raises(WrongRequestKind):
        await store.approve(question, remember="always")
    await store.answer(question, answers={"approve": True})
    approval = (await paused(resumed(store, agent, question))).request_id
    with pytest.raises(WrongRequestKind):
        await store.answer(approval, answers={"approve": True})
    with pytest.raises(WrongRequestKind):
        await store.reconcile(approval, outcome="retry")
    assert (ledger, await store.grants()) == ([], [])


async def test_a_call_denied_three_times_is_refused_with_nobody_asked(store):
    @tool(risk="high")
    def install(plugin: str): ...

    same, other = call("install", plugin="calendar"), call("install", plugin="mail")
    model = Script(same, same, same, same, other)
    run, repeats = await make_agent(store, model, install).submit("Go"), []
    for _ in range(4):
        [request] = (await paused(run.result())).requests
        repeats.append((request.call.arguments["plugin"], request.call.repeats))
        await store.deny(request.id)
    assert repeats == [("calendar", 0), ("calendar", 1), ("calendar", 2), ("mail", 0)]
    assert "Do not repeat it" in model.results[0].content
    assert "denied this very call 3 times" in model.results[3].content


async def test_a_call_that_waited_beside_a_running_one_is_validated_again(store):
    balance, paid, validated = [100], [], []

    def covered(amount):
        validated.append(amount)
        assert amount <= balance[0], "too little is left"
        return amount

    @tool(risk="high")
    async def pay(amount: Annotated[int, AfterValidator(covered)]) -> str:
        """Pay from the balance."""
        paid.append(amount)
        return "paid"

    @tool
    async def spend() -> str:
        """Empty the balance between the two approvals."""
        first, second = await store.list_pending()
        validated.clear()
        await store.approve(first.id)
        while not validated:  # the executor has seen that approval
            await anyio.sleep(0.001)
        balance[0] = 0
        await store.approve(second.id)
        return "spent"

    model = Script([call("pay", amount=7), call("pay", amount=6), call("spend")], "Done")
    with pytest.raises(AgentMismatch, match="too little is left"):
        await make_agent(store, model, pay, spend).run("Pay both")

    assert paid == []
