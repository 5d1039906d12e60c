"""What is particular to the gate for pydantic-ai."""

import json
from dataclasses import dataclass
from typing import Annotated

import pydantic_ai
import pytest
from pydantic import AfterValidator, BaseModel, SecretStr
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from purra_interaction import IdempotencyConflict, InvalidArgument
from purra_interaction.frameworks.pydantic_ai import Gate as PydanticGate
from tests.frameworks.apps import A7, PAUSED, Pydantic
from tests.frameworks.stage import Call

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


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

    app, moves = Pydantic(store), iter([A7, "Done"])
    app.reply = lambda results: next(moves)
    app.build({"refund": False}, prepare=first_step_only)
    assert (await app.start(), app.paid) == ("Done", [("A7", 250)])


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


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        ({"reason": "Moved"}, [{"name": "Ann"}, {"email": None}]),
        (
            {"patches": [{"name": "Anna", "email": None}, {"name": "Bob", "email": None}]},
            [{"name": "Anna"}, {"name": "Bob", "email": None}],
        ),
        ({"patches": [{"name": None, "email": None}]}, [{"email": None}]),
        (
            {"patches": [{"name": None, "email": None}, {"name": "Ann", "email": None}]},
            [{"email": None}, {"name": "Ann"}],
        ),
        ({"patches": [{"name": None, "email": None}] * 2}, [{"name": None}, {"email": None}]),
    ],
    ids=["another argument", "fields", "an item removed", "items swapped", "made equal"],
)
async def test_an_edit_does_not_set_the_fields_that_the_model_left_out(store, edit, changes):
    def update(reason: str, patches: list[Patch]):
        app.paid.extend(patch.model_dump(exclude_unset=True) for patch in patches)

    app = Pydantic(store)
    app.make(update, {"update": True}, {})
    app.calls = [Call("c", "update", {"reason": "", "patches": [{"name": "Ann"}, {"email": None}]})]
    await app.start()
    await app.approve(arguments=edit)
    await app.resume()
    assert app.paid == changes


async def test_a_model_inside_a_dataclass_keeps_its_unset_fields_through_an_edit(store):
    @dataclass
    class Change:
        patch: Patch

    def update(reason: str, change: Change):
        app.paid.append(change.patch.model_dump(exclude_unset=True))

    app = Pydantic(store)
    app.make(update, {"update": True}, {})
    app.calls = [Call("c", "update", {"reason": "", "change": {"patch": {"name": "Ann"}}})]
    await app.start()
    await app.approve(arguments={"reason": "Moved"})
    await app.resume()
    assert app.paid == [{"name": "Ann"}]


@pytest.mark.parametrize("verb", ["approve", "deny", "cancel"])
async def test_a_paused_call_stays_with_a_gate_that_no_longer_names_its_tool(store, verb):
    app = Pydantic(store).build()
    app.calls = [A7, Call("q", "ask_user", {"questions": [{"id": "why", "prompt": "Why?"}]})]
    await app.start()
    app.make(lambda order, euros: app.paid.append(order), {}, {"name": "refund"})
    assert (await app.resume(), app.paid) == (PAUSED, [])
    [question] = await store.list_pending(kind="question")
    await store.answer(question.id, answers={"why": "Broken"})
    await getattr(store, verb)((await app.waiting())[0].id)
    assert await app.resume() == await app.resume() != PAUSED
    assert app.paid == (["A7"] if verb == "approve" else [])
