"""Runs that share a conversation id."""

import pytest

from purra_interaction import (
    Budgets,
    Conflict,
    ConversationBusy,
    ModelError,
    OutcomeUnknown,
    Preset,
    Reply,
    RunFailed,
    ToolCall,
    Usage,
    open_store,
    tool,
)
from purra_interaction.storage.records import journal, rows
from purra_interaction.testing import FunctionModel
from tests.providers.conftest import api, server  # noqa: F401
from tests.providers.strict_server import Call, Fail, Say
from tests.support import USAGE, Script, ask, call, make_agent, paused, results_in
from tests.support.gated import pay, payer
from tests.support.processes import Child, await_start, preload, start_together

pytestmark = pytest.mark.anyio
preload(__name__)

CHAT = {"conversation": "chat"}


def texts(messages):
    return [message.text for message in messages]


async def test_a_turn_sees_the_earlier_turns_of_its_own_conversation_and_scope(store, reopen):
    model = Script("A", "B")
    await make_agent(store, model).run("One", **CHAT)
    await make_agent(store, model).run("Elsewhere", conversation="other")
    await make_agent(reopen(scope="other"), model).run("Private", **CHAT)
    result = await make_agent(reopen(), model).run("Two", **CHAT)
    assert texts(model.requests[-1].messages) == ["One", "A", "Two"]
    assert texts(result.messages) == ["One", "A", "Two", "B"]
    assert [info.title for info in await store.list_runs(**CHAT)] == ["One", "Two"]


async def test_what_a_turn_stores_does_not_grow_with_the_turns_before_it(store):
    agent = make_agent(store, FunctionModel(lambda request: Reply("y" * 1000, usage=USAGE)))
    ids = [(await agent.run("x" * 1000, **CHAT)).run_id for _ in range(10)]

    def stored(tx, id):
        entries = [entry for entry, _ in journal.read(tx, rows.root(tx, None, id))]
        return len(repr(entries)) + len(repr(rows.run(tx, None, id)))

    sizes = await store._backend.read(lambda tx: [stored(tx, id) for id in ids])
    assert min(sizes) > 2000 and max(sizes) - min(sizes) < 50


async def test_usage_is_counted_for_the_turn_and_the_conversation_and_budgets_for_the_turn(store):
    helper = make_agent(None, seen := Script("helped"), preset=Preset("helper", "1"))
    model = Script("A", call("help", task="Help"), "B", "C")
    agent = make_agent(store, model, helper.as_tool("help", "Helps."))
    budgets = Budgets(max_model_calls=3)
    turns = [await agent.run("Go", budgets=budgets, **CHAT) for _ in range(3)]
    assert [turn.usage.model_calls for turn in turns] == [1, 3, 1]
    assert turns[-1].conversation_usage == Usage(50, 25, model_calls=5, tool_calls=1)
    assert await (await store.get_run(turns[1].run_id)).result() == turns[1]
    assert texts(seen.requests[0].messages) == ["Help"]


async def test_a_message_while_an_approval_waits_is_refused_and_uses_nothing_up(store):
    model = Script(pay(), "Not paid")
    agent = make_agent(store, model, payer(ledger := []))
    pause = await paused(agent.run("Pay", key="first", **CHAT))
    with pytest.raises(ConversationBusy, match=pause.request_id):
        await agent.submit("Wait", key="second", **CHAT)
    assert (await agent.submit("Pay", key="first", **CHAT)).id == pause.run_id
    await store.cancel(pause.request_id)
    assert (await agent.run("Do not pay", key="second", **CHAT)).output == "Not paid"
    assert (ledger, [result.is_error for result in model.results]) == ([], [True])


async def test_a_ready_or_stopped_run_keeps_the_conversation(store):
    agent = make_agent(store, Script("A", "B"))
    run = await agent.submit("One", **CHAT)
    with pytest.raises(ConversationBusy, match=f"{run.id} is ready"):
        await agent.submit("Two", **CHAT)
    await run.stop()
    with pytest.raises(ConversationBusy, match=f"{run.id} is stopped. Call proceed"):
        await agent.submit("Two", **CHAT)
    await (await run.proceed()).result()
    assert (await agent.run("Two", **CHAT)).output == "B"


async def test_a_failed_run_frees_the_conversation_and_proceeds_only_while_it_is_last(store):
    agent = make_agent(store, Script("A"))
    run = await agent.submit("One", budgets=Budgets(max_model_calls=0), **CHAT)
    for _ in range(2):
        with pytest.raises(RunFailed):
            await run.result()
        await run.proceed()
        with pytest.raises(ConversationBusy):
            await agent.submit("Two", **CHAT)
    with pytest.raises(RunFailed):
        await run.result()
    later = await agent.run("Two", **CHAT)
    assert texts(later.messages) == ["One", "Two", "A"]
    with pytest.raises(Conflict, match=f"moved on to {later.run_id}"):
        await run.proceed(5)


async def test_a_deadline_that_passed_unseen_frees_the_conversation(store, clock):
    agent = make_agent(store, Script(ask(), "B"))
    await paused(agent.run("One", budgets=Budgets(deadline=60), **CHAT))
    clock.advance(60)
    assert (await agent.run("Two", **CHAT)).output == "B"
    assert await store.list_pending() == []


@pytest.mark.parametrize(
    ("outcome", "told"),
    [(None, "may or may not"), ("done", "it took effect"), ("fail", "marked it as failed")],
)
async def test_the_next_turn_learns_what_is_known_of_a_cancelled_turns_call(store, outcome, told):
    @tool(risk="high")
    def wire(amount: int):
        raise OutcomeUnknown("the line dropped")

    agent = make_agent(store, Script(call("wire", amount=9), "B"), wire)
    run = await agent.submit("One", **CHAT)
    await store.approve((await paused(run.result())).request_id, arguments={"amount": 5})
    pause = await paused(run.result())
    if outcome:
        await store.reconcile(pause.request_id, outcome=outcome)
    await run.cancel()
    [result] = results_in((await agent.run("Two", **CHAT)).messages)
    assert told in result.content and '{"amount":5}' in result.content
    assert result.is_error == (outcome != "done")


async def test_a_call_id_that_an_earlier_turn_used_is_replaced(store):
    same = ToolCall("ping", {}, "call_0")
    agent = make_agent(store, Script(same, "A", same, "B"), tool(name="ping")(lambda: "pong"))
    await agent.run("One", **CHAT)
    assert len({r.call_id for r in results_in((await agent.run("Two", **CHAT)).messages)}) == 2


async def test_a_provider_accepts_the_history_of_cancelled_and_failed_turns(store, server, api):  # noqa: F811
    tools = payer([]), tool(name="ping")(lambda: "pong")
    agent = make_agent(store, server.model(api), *tools)
    calls = [Call("pay", {"to": "a"}), Call("ping")]
    server.script = [
        Say("Paying.", calls, reasoning=True),
        Fail(400),
        Say(reasoning=True),
        Say(reasoning=True),  # it is asked once more
        "B",
        "C",
    ]
    await store.cancel((await paused(agent.run("Cancelled in a round", **CHAT))).request_id)
    await (await agent.submit("Cancelled before it ran", **CHAT)).cancel()
    with pytest.raises(RunFailed):
        await agent.run("Failed", **CHAT)
    assert (await agent.run("Got an empty reply", **CHAT)).output == ""
    assert (await agent.run("In another mode", mode="auto", **CHAT)).output == "B"
    assert (await agent.run("In the first mode", **CHAT)).output == "C"
    unfinished, pong = server.requests[-1].results
    assert ("No result" in unfinished, pong, server.refusals) == (True, "pong", [])


def race(line, db, names):
    agent, won = make_agent(open_store(db), Script()), []
    for name in names:
        await_start(line)
        try:
            won.append(bool(agent.sync.submit("Mine", conversation=name)))
        except ConversationBusy:
            won.append(False)
    return won


def test_of_racing_submits_one_gets_the_turn(db, store):
    names = [f"chat-{n}" for n in range(10)]
    for name in names[::2]:  # the others race for their first turn
        make_agent(store, Script("A")).sync.run("One", conversation=name)
    racers = [Child(race, db, names) for _ in range(3)]
    for _ in names:
        start_together(racers)
    assert [sum(won) for won in zip(*(racer.hear() for racer in racers), strict=True)] == [1] * 10
    assert len(store.sync.list_runs("ready")) == 10


async def test_a_dropped_call_is_charged_for_the_earlier_turns_as_its_retry_is(store):
    await make_agent(store, FunctionModel(lambda _: "x" * 400_000)).run("Hi", conversation="c")
    drops = [ModelError("Reset", retryable=True)]

    def reply(request):
        if drops:
            raise drops.pop()
        return "Done"

    result = await make_agent(store, FunctionModel(reply)).run("Go", conversation="c")
    assert result.usage.input_tokens == 2 * 100_001
