"""Pydantic AI under the faults: deferred tools, with the history saved by hand at each pause."""

from typing import Any

from fault_gated import SavedAndGated, gated_script
from fault_stage import BANK, SavedByHand, Seen, main, script
from pydantic_ai import (
    Agent,
    AgentRunResult,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
)
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

from purra_interaction.frameworks.pydantic_ai import Gate


async def model(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    parts = [part for message in messages for part in message.parts]
    results = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
    move = script(parts[0].content, results)
    part = TextPart(move) if isinstance(move, str) else ToolCallPart(move.name, {}, move.id)
    return ModelResponse([part])


async def pay(ctx: RunContext[None]) -> str:
    return BANK.pay(str(ctx.tool_call_id))


async def ask() -> str:
    raise CallDeferred


AGENT = Agent(
    FunctionModel(model),
    name="faults",
    tools=[Tool(pay, requires_approval=True), ask],
    output_type=[str, DeferredToolRequests],
)


class Plain(SavedByHand):
    name = "pydantic-ai, saved by hand"

    def run(self, prompt: str | None, **options: Any) -> Seen:
        result = AGENT.run_sync(prompt, **options)
        self.save(result.all_messages_json().decode())
        if isinstance(result.output, str):
            return Seen("done", result.output)
        [call] = result.output.approvals + result.output.calls
        return Seen("waiting", call.tool_name, call.tool_call_id)

    def start(self, story: str) -> Seen:
        return self.run(story)

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        history = ModelMessagesTypeAdapter.validate_json(self.load(waiting))
        if waiting.text == "pay":
            results = DeferredToolResults(approvals={waiting.ticket: True})
        else:
            results = DeferredToolResults(calls={waiting.ticket: answer})
        return self.run(None, message_history=history, deferred_tool_results=results)


class Claiming(Plain):
    name = "pydantic-ai, and a claim written by hand"
    claims = True


async def gated_model(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    parts = [part for message in messages for part in message.parts]
    results = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
    if isinstance(move := gated_script(parts[0].content, results), str):
        return ModelResponse([TextPart(move)])
    call, arguments = move
    return ModelResponse([ToolCallPart(call.name, arguments, call.id)])


class Gated(SavedAndGated):
    name = "pydantic-ai, with our gate"

    def open(self, process: int) -> None:
        super().open(process)
        self.gate = Gate(self.store, {"pay": True})
        self.agent = Agent(
            FunctionModel(gated_model),
            tools=[pay],
            capabilities=[self.gate],
            output_type=[str, DeferredToolRequests],
        )

    def seen(self, result: AgentRunResult[Any]) -> Seen:
        if isinstance(result.output, str):
            return Seen("done", result.output)
        return self.pause(result.all_messages_json().decode())

    def start(self, story: str) -> Seen:
        return self.seen(self.agent.run_sync(story))

    def recover(self, waiting: Seen) -> Seen:
        history = ModelMessagesTypeAdapter.validate_json(self.load(waiting))
        return self.seen(self.gate.resume_sync(self.agent, history))


if __name__ == "__main__":
    main(Plain, Claiming, Gated)
