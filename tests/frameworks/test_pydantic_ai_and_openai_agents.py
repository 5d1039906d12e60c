"""The gates for the two frameworks that leave a paused run for the application to store."""

import json
from typing import Annotated

import agents
import anyio
import httpx
import pydantic_ai
import pytest
from pydantic import AfterValidator, BaseModel, SecretStr
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from purra_interaction import IdempotencyConflict, InvalidArgument
from purra_interaction.frameworks.openai_agents import Gate as OpenAIGate
from purra_interaction.frameworks.pydantic_ai import Gate as PydanticGate
from tests.frameworks.stage import Call
from tests.support.openai_agents import ScriptedModel
from tests.support.processes import PATIENCE
from tests.support.pydantic_ai import scripted_model

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]

A7 = Call("call_0", "refund", {"order": "A7", "euros": 250})
B8 = Call("call_1", "refund", {"order": "B8", "euros": 30})
PAUSED = None


class App:
    """An agent whose model makes `calls`, and then says their results."""

    def __init__(self, store):
        self.store, self.paid, self.calls, self.after_paying = store, [], [A7], None

    def reply(self, results):
        return " | ".join(results) if results else self.calls

    def build(self, tools=None, **tool_options):
        async def refund(order: str, euros: int) -> str:
            self.paid.append((order, euros))
            if self.after_paying:
                await self.after_paying()
            return f"paid {order}"

        self.make(refund, tools or {"refund": True}, tool_options)
        return self

    async def waiting(self):
        return await self.store.list_pending(state="waiting")

    async def approve(self, **options):
        [request] = await self.waiting()
        await self.store.approve(request.id, **options)


class Pydantic(App):
    own_approval = "requires_approval"

    def make(self, function, tools, options, others=()):
        self.gate, self.history = PydanticGate(self.store, tools), None
        self.agent = pydantic_ai.Agent(
            scripted_model(self.reply),
            tools=[pydantic_ai.Tool(function, **options)],
            capabilities=[self.gate, *others],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    def keep(self, result):
        self.result, self.saved = result, result.all_messages_json().decode()
        if not isinstance(result.output, str):
            return PAUSED
        self.history = result.all_messages()
        return result.output

    def messages(self):
        return pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.saved)

    async def start(self):
        return self.keep(await self.agent.run("Go", message_history=self.history))

    async def resume(self, **options):
        return self.keep(await self.gate.resume(self.agent, self.messages(), **options))


class OpenAI(App):
    own_approval = "needs_approval"

    def make(self, function, tools, options):
        self.gate, tool = OpenAIGate(self.store, tools), agents.function_tool(function, **options)
        self.agent = agents.Agent("support", model=ScriptedModel(self.reply), tools=[tool])
        self.options = {"conversation": "t-9", "session": agents.SQLiteSession("t-9")}

    def keep(self, result):
        self.saved = result.to_state().to_string()
        return PAUSED if result.interruptions else result.final_output

    async def start(self):
        return self.keep(await self.gate.run(self.agent, "Go", **self.options))

    async def resume(self):
        return self.keep(await self.gate.resume(self.agent, self.saved, **self.options))


@pytest.fixture(params=[Pydantic, OpenAI])
def app(request, store):
    return request.param(store).build()


async def test_a_denial_reaches_the_model_with_its_reason(app):
    await app.start()
    await app.store.deny((await app.waiting())[0].id, reason="Out of warranty")
    assert "Out of warranty" in await app.resume() and app.paid == []


async def test_an_edit_is_what_runs_and_the_model_is_told(app):
    await app.start()
    await app.approve(arguments={"euros": 99})
    said = await app.resume()
    assert "99" in said and "paid A7" in said and app.paid == [("A7", 99)]


async def test_the_model_can_ask_a_question(app):
    app.calls = [Call("q", "ask_user", {"questions": [{"id": "day", "prompt": "Which day?"}]})]
    assert await app.start() is PAUSED
    await app.store.answer((await app.waiting())[0].id, answers={"day": "Monday"})
    assert "Monday" in await app.resume()


async def test_a_settled_call_runs_while_another_still_waits(app):
    app.calls = [A7, B8]
    await app.start()
    requests = {request.call.arguments["order"]: request.id for request in await app.waiting()}
    assert (await app.resume(), app.paid) == (PAUSED, [])
    await app.store.approve(requests["B8"])
    assert (await app.resume(), app.paid) == (PAUSED, [("B8", 30)])
    assert [request.id for request in await app.waiting()] == [requests["A7"]]
    await app.store.approve(requests["A7"])
    assert sorted((await app.resume()).split(" | ")) == ["paid A7", "paid B8"]
    assert app.paid == [("B8", 30), ("A7", 250)]


async def test_a_call_that_its_rule_allows_runs_with_no_pause(app):
    app.build({"refund": lambda arguments: arguments["euros"] > 100}).calls = [B8]
    assert (await app.start(), await app.waiting()) == ("paid B8", [])


async def test_the_same_call_and_id_in_a_later_turn_is_a_new_call(app):
    for turn in (1, 2):
        assert await app.start() is PAUSED
        await app.approve()
        assert (await app.resume(), len(app.paid)) == ("paid A7", turn)


async def test_a_tool_that_asks_for_the_frameworks_approval_is_approved_once(app):
    await app.build(**{app.own_approval: True}).start()
    await app.approve()
    assert await app.resume() == "paid A7"


@pytest.mark.parametrize("fault", [httpx.ReadTimeout("no reply"), TimeoutError(), "its timeout"])
async def test_a_call_whose_outcome_is_unknown_waits_for_a_person(app, fault):
    async def fail():
        raise fault

    if fault == "its timeout":
        app.build(timeout=0.05)
    app.after_paying = anyio.sleep_forever if fault == "its timeout" else fail
    await app.start()
    await app.approve()
    assert (await app.resume(), await app.resume()) == (PAUSED, PAUSED)
    [request] = await app.waiting()
    assert request.kind == "reconcile"
    await app.store.reconcile(request.id, outcome="done", result="receipt 7")
    assert "receipt 7" in await app.resume() and len(app.paid) == 1


@pytest.mark.parametrize("started", [False, True])
async def test_the_model_is_told_whether_a_cancelled_call_had_started(app, started):
    async def fail():
        raise TimeoutError

    app.build({"refund": not started}).after_paying = fail
    await app.start()
    await app.store.cancel((await app.waiting())[0].id)
    assert ("may have had its effect" if started else "did not run") in await app.resume()


async def test_arguments_that_cannot_be_stored_get_an_error_result(app):
    async def refund(order: str, euros: float) -> None:
        app.paid.append(order)

    app.make(refund, {"refund": False}, {})
    app.calls = [A7._replace(arguments={"order": "A7", "euros": float("inf")})]
    assert "Not run" in await app.start() and app.paid == []


async def test_another_error_reaches_the_model(app):
    async def fail():
        raise ValueError("card closed")

    app.build({"refund": False}).after_paying = fail
    assert "card closed" in await app.start()


async def test_a_changed_call_under_an_old_key_runs_nothing(app):
    await app.start()
    await app.approve()
    app.saved = app.saved.replace("A7", "Z9")
    with pytest.raises((IdempotencyConflict, agents.ModelBehaviorError)):
        await app.resume()
    assert app.paid == []


async def test_a_name_that_the_agent_lacks_runs_nothing(app):
    with pytest.raises(InvalidArgument, match="names refnud"):
        await app.build({"refnud": True}).start()
    assert app.paid == []


async def test_a_pause_that_was_read_as_plain_json_is_refused(app):
    await app.start()
    with pytest.raises(InvalidArgument, match="must be the paused result's"):
        await app.gate.resume(app.agent, json.loads(app.saved), conversation="t-9")


@pytest.mark.parametrize(
    ("tools", "idempotent", "fault"),
    [
        ({print: True}, (), "`tools` must be like"),
        ({"refund": True}, "refund", "`idempotent` must be like"),
        ({"refund": True}, True, "`idempotent` must be like"),
        ({"ask_user": False}, (), "adds ask_user by itself"),
    ],
)
async def test_a_gate_takes_the_names_of_the_agents_own_tools(store, tools, idempotent, fault):
    with pytest.raises(InvalidArgument, match=fault):
        PydanticGate(store, tools, idempotent=idempotent)


# pydantic-ai


async def test_pydantic_ais_own_approval_does_not_count(store):
    app = Pydantic(store).build(requires_approval=True)
    await app.start()
    [request] = await app.waiting()
    assert app.result.output.metadata == {"call_0": {"request_id": request.id}}
    results = pydantic_ai.DeferredToolResults(approvals={"call_0": True})
    assert (await app.resume(deferred_tool_results=results), app.paid) == (PAUSED, [])
    await app.approve()
    results.approvals["call_0"] = pydantic_ai.ToolApproved(
        override_args={"order": "A7", "euros": 9000}
    )
    with pytest.raises(IdempotencyConflict):
        await app.resume(deferred_tool_results=results)
    assert app.paid == []


async def test_an_agent_without_the_gate_is_not_resumed(store):
    app = Pydantic(store).build()
    await app.start()
    with pytest.raises(InvalidArgument, match="lacks this gate"):
        await PydanticGate(store, {"refund": True}).resume(app.agent, app.messages())


async def test_messages_with_no_conversation_id_run_nothing(store):
    app = Pydantic(store).build({"refund": False})
    call = pydantic_ai.ToolCallPart(A7.name, A7.arguments, A7.id)
    messages = [pydantic_ai.ModelRequest.user_text_prompt("Go"), pydantic_ai.ModelResponse([call])]
    with pytest.raises(InvalidArgument, match="no conversation_id"):
        await app.gate.resume(app.agent, messages)
    assert app.paid == []


async def test_another_capability_cannot_hide_a_timeout(store):
    class Forgiving(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **details):
            return "Try again"

    def refund(order: str, euros: int):
        raise TimeoutError

    app = Pydantic(store)
    app.make(refund, {"refund": False}, {}, [Forgiving()])
    assert (await app.start(), (await app.waiting())[0].kind) == (PAUSED, "reconcile")


async def test_a_tool_may_take_one_model_and_return_private_metadata(store):
    class Refund(BaseModel):
        order: str
        euros: int

    def refund(what: Refund):
        return pydantic_ai.ToolReturn(f"paid {what.euros}", metadata="private")

    app = Pydantic(store)
    app.make(refund, {"refund": True}, {})
    await app.start()
    await app.approve(arguments={"euros": 99})
    said = await app.resume()
    assert said.endswith("paid 99") and "private" not in said


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (SecretStr, "4242", SecretStr("4242")),
        (Annotated[int, AfterValidator(lambda euros: euros * 100)], 250, 25_000),
    ],
)
async def test_an_edit_leaves_the_other_arguments_as_they_were(store, kind, given, value):
    def refund(order: str, other: kind):
        app.paid.append((order, other))

    app = Pydantic(store)
    app.make(refund, {"refund": True}, {})
    app.calls = [Call("c", "refund", {"order": "A7", "other": given})]
    await app.start()
    await app.approve(arguments={"order": "B8"})
    await app.resume()
    assert app.paid == [("B8", value)]


async def test_a_set_is_stored_in_an_order_that_is_the_same_in_every_process(store):
    def refund(orders: set[str]): ...

    app = Pydantic(store)
    app.make(refund, {"refund": True}, {})
    app.calls = [Call("c", "refund", {"orders": list("jihgfedcba")})]
    await app.start()
    assert (await app.waiting())[0].call.arguments == {"orders": list("abcdefghij")}


async def test_a_tool_that_is_hidden_for_a_step_is_not_taken_for_a_wrong_name(store):
    def first_step_only(ctx, tool):
        return tool if ctx.run_step == 1 else None

    app = Pydantic(store).build({"refund": False}, prepare=first_step_only)
    assert await app.start() == "paid A7"


async def test_a_file_that_cannot_be_stored_does_not_make_the_call_a_failure(store):
    def refund(order: str, euros: int):
        return ["paid", pydantic_ai.BinaryContent(b"A7,250", media_type="text/csv")]

    app = Pydantic(store)
    app.make(refund, {"refund": False}, {})
    said = await app.start()
    assert "paid" in said and "text/csv" in said


async def test_a_tool_that_runs_outside_the_agent_cannot_be_gated(store):
    app = Pydantic(store).build()
    external = pydantic_ai.ExternalToolset([pydantic_ai.ToolDefinition(name="refund")])
    app.agent = pydantic_ai.Agent(
        app.agent.model,
        toolsets=[external],
        capabilities=[app.gate],
        output_type=app.agent.output_type,
    )
    with pytest.raises(InvalidArgument, match="refund is an external tool"):
        await app.start()


@pytest.mark.parametrize("earlier", [0, 1])
async def test_a_call_after_streamed_text_is_not_taken_for_an_earlier_one(store, earlier):
    async def stream(messages, info):
        if len(messages) > 2 * earlier:
            yield "I will refund it."
        yield {1: DeltaToolCall(A7.name, json.dumps(A7.arguments), tool_call_id=A7.id)}

    app = Pydantic(store).build({"refund": False})
    with pytest.raises(InvalidArgument, match="refund was not run: run_stream"):
        async with app.agent.run_stream("Go", model=FunctionModel(stream_function=stream)) as run:
            await run.get_output()
    assert len(app.paid) == earlier


# openai-agents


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
