"""What is particular to the gate for openai-agents."""

import agents
import anyio
import pytest
from pydantic import BaseModel

from purra_interaction import InvalidArgument
from tests.frameworks.apps import A7, B8, PAUSED, OpenAI
from tests.frameworks.stage import Call
from tests.support.openai_agents import ScriptedModel
from tests.support.processes import PATIENCE

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]


async def test_one_agent_serves_several_conversations_at_once(store):
    app, said = OpenAI(store).build({"refund": False}), []

    async def converse(conversation):
        said.append((await app.gate.run(app.agent, "Go", conversation=conversation)).final_output)

    async with anyio.create_task_group() as group:
        for conversation in ("t-1", "t-2", "t-3"):
            group.start_soon(converse, conversation)
    assert said == ["paid A7"] * 3 and len(app.paid) == 3


async def test_an_agent_cannot_be_gated_as_a_tool(store):
    app = OpenAI(store).build({"refund": True, "billing": False})
    model = ScriptedModel(
        lambda results: "Done" if results else Call("t", "billing", {"input": ""})
    )
    app.agent = agents.Agent("triage", model=model, tools=[app.agent.as_tool("billing", "Refunds")])
    with pytest.raises(InvalidArgument, match="billing is an agent"):
        await app.start()


async def test_an_agent_keeps_an_ask_user_of_its_own(store):
    def ask_user(question: str) -> str:
        return "Monday"

    app = OpenAI(store).build()
    app.agent.tools.append(agents.function_tool(ask_user))
    app.calls = [Call("q", "ask_user", {"question": "Which day?"})]
    assert await app.start() == "Monday"


async def test_the_sdks_own_approval_does_not_count(store):
    app = OpenAI(store).build()
    await app.start()
    state = await agents.RunState.from_string(app.agent, app.saved)
    state.approve(state.get_interruptions()[0])
    with pytest.raises(agents.UserError, match="cannot approve a gated call"):
        await agents.Runner.run(app.agent, state)
    assert app.paid == []


@pytest.mark.parametrize("conversation", [None, " "])
async def test_a_run_with_no_conversation_id_runs_nothing(store, conversation):
    app = OpenAI(store).build({"refund": False})
    app.options["conversation"] = conversation
    with pytest.raises(InvalidArgument, match="`conversation` must be"):
        await app.start()
    assert app.paid == []


async def test_a_call_keeps_its_key_when_saving_the_state_rewrites_the_history(store):
    app = OpenAI(store).build()
    history = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Go"}]
    app.keep(await app.gate.run(app.agent, history, **app.options))
    await app.approve()
    assert await app.resume() == "paid A7"


async def test_an_input_guardrail_sees_the_edit_before_the_effect(store):
    @agents.tool_input_guardrail
    def limit(data):
        output = agents.ToolGuardrailFunctionOutput
        too_much = "9000" in data.context.tool_arguments
        return output.reject_content("Too much") if too_much else output.allow()

    app = OpenAI(store).build(tool_input_guardrails=[limit])
    await app.start()
    await app.approve(arguments={"euros": 9000})
    assert "Too much" in await app.resume() and app.paid == []


@pytest.mark.parametrize("way", ["handoff", "tool"])
async def test_the_tools_of_an_agent_that_it_reaches_are_gated(store, way):
    app = OpenAI(store).build()
    billing = app.agent
    if way == "handoff":
        first, links = Call("h", "transfer_to_support", {}), {"handoffs": [agents.handoff(billing)]}
        billing.model = ScriptedModel(lambda results: app.reply(results[1:]))
    else:
        first = Call("t", "billing", {"input": "Go"})
        links = {"tools": [billing.as_tool("billing", "Refunds")]}
    model = ScriptedModel(lambda results: results[0] if results else first)
    app.agent = agents.Agent("triage", model=model, **links)
    assert (await app.start(), await app.resume(), app.paid) == (PAUSED, PAUSED, [])
    await app.approve()
    assert (await app.resume(), app.paid) == ("paid A7", [("A7", 250)])


@pytest.mark.parametrize("runs", [[[A7, B8]], [A7, B8._replace(id=A7.id)]], ids=["one", "parallel"])
async def test_the_calls_inside_an_agent_tool_can_be_approved_one_by_one(store, runs):
    app, moves = OpenAI(store).build(), iter(runs)
    app.agent.model = ScriptedModel(lambda results: " | ".join(results) or next(moves))
    first = [Call(f"t{n}", "billing", {"input": f"Part {n}"}) for n in range(len(runs))]
    model = ScriptedModel(lambda results: " | ".join(results) or first)
    app.agent = agents.Agent("triage", model=model, tools=[app.agent.as_tool("billing", "Refunds")])
    said = await app.start()
    for count, request in enumerate(await app.waiting()):
        assert (said, len(app.paid)) == (PAUSED, count)
        await store.approve(request.id)
        with anyio.fail_after(PATIENCE):
            said = await app.resume()
    assert sorted(said.split(" | ")) == ["paid A7", "paid B8"] and len(app.paid) == 2


def delegating(app, inner, outer=()):
    """An agent that makes the `outer` calls, and runs an agent tool for each of the `inner`."""
    moves = iter(inner)
    app.agent.model = ScriptedModel(lambda results: " | ".join(results) or next(moves))
    first = [Call(f"t{n}", "billing", {"input": f"Part {n}"}) for n in range(len(inner))]
    model = ScriptedModel(lambda results: " | ".join(results) or [*first, *outer])
    tools = [app.agent.as_tool("billing", "Refunds"), *app.agent.tools]
    return agents.Agent("triage", model=model, tools=tools)


async def test_equal_calls_of_two_runs_are_refused_before_either_pays(store):
    app = OpenAI(store).build({"refund": False})
    app.agent = delegating(app, [A7, A7])
    with pytest.raises(agents.UserError, match="refund was not run"):
        await app.start()
    assert app.paid == []


async def test_inner_calls_that_differ_only_in_their_tool_are_two_calls(store):
    def charge(order: str, euros: int) -> str:
        return f"charged {order}"

    app = OpenAI(store).build({"refund": False, "charge": False})
    app.agent.tools.append(agents.function_tool(charge))
    app.agent = delegating(app, [A7, A7._replace(name="charge")])
    assert sorted((await app.start()).split(" | ")) == ["charged A7", "paid A7"]


async def test_an_outer_call_may_be_approved_before_an_inner_one_with_its_id(store):
    app = OpenAI(store).build()
    app.agent = delegating(app, [A7], [B8._replace(id=A7.id)])
    await app.start()
    requests = {request.call.arguments["order"]: request.id for request in await app.waiting()}
    await store.approve(requests["B8"])
    assert (await app.resume(), app.paid) == (PAUSED, [("B8", 30)])
    await store.approve(requests["A7"])
    assert (await app.resume(), len(app.paid)) == ("paid A7 | paid B8", 2)


@pytest.mark.parametrize("context", [object(), {"db": object(), (1, 2): 3}], ids=["object", "dict"])
async def test_a_state_kept_in_memory_can_be_resumed_twice_with_an_agent_tool(store, context):
    app = OpenAI(store).build()
    agent = delegating(app, [A7])
    state = (await app.gate.run(agent, "Go", conversation="t-9", context=context)).to_state()
    await app.approve()
    for _ in range(2):
        result = await app.gate.resume(agent, state, conversation="t-9")
        assert (result.final_output, result.context_wrapper.context) == ("paid A7", context)
    assert len(app.paid) == 1


async def test_a_context_that_text_cannot_restore_is_asked_for_before_the_call_runs(store):
    class Customer(BaseModel):
        name: str

    def refund(run: agents.RunContextWrapper[Customer], order: str, euros: int) -> str:
        return f"paid {run.context.name}"

    app, customer = OpenAI(store), Customer(name="Ann")
    app.make(refund, {"refund": True}, {})
    app.keep(await app.gate.run(app.agent, "Go", context=customer, **app.options))
    await app.approve()
    with pytest.raises(InvalidArgument, match="context="):
        await app.resume()
    app.options["context"] = customer
    assert await app.resume() == "paid Ann"
