"""OpenAI Agents SDK under the faults: needs_approval, with RunState saved by hand at each pause.

An approval carries no value, so an answer travels in the run context.
"""

import asyncio
from typing import Any, NoReturn

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    RunState,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.tool_context import ToolContext
from fault_stage import BANK, SavedByHand, Seen, main, script
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

set_tracing_disabled(True)
CONFIG = RunConfig(tracing_disabled=True)


class ScriptedModel(Model):
    async def get_response(
        self, system_instructions: str | None, input: Any, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        move = script(input[0]["content"], [item["output"] for item in input[2::2]])
        if isinstance(move, str):
            part = ResponseOutputText(type="output_text", text=move, annotations=[])
            item = ResponseOutputMessage(
                type="message", id="final", role="assistant", status="completed", content=[part]
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call", name=move.name, call_id=move.id, arguments="{}"
            )
        return ModelResponse(output=[item], usage=Usage(requests=1), response_id=None)

    def stream_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError


@function_tool(needs_approval=True)
async def pay(context: ToolContext[dict[str, str]]) -> str:
    return BANK.pay(context.tool_call_id)


@function_tool(needs_approval=True)
async def ask(context: ToolContext[dict[str, str]]) -> str:
    return context.context["answer"]


AGENT: Agent[Any] = Agent(name="faults", model=ScriptedModel(), tools=[pay, ask])


class Plain(SavedByHand):
    name = "openai-agents, saved by hand"

    async def run(self, input: Any, **options: Any) -> Seen:
        result = await Runner.run(AGENT, input, run_config=CONFIG, **options)
        self.save(result.to_state().to_string())
        if not result.interruptions:
            return Seen("done", result.final_output)
        call = result.interruptions[0].raw_item
        return Seen("waiting", call.name, call.call_id)

    async def resume(self, waiting: Seen, answer: str) -> Seen:
        saved = self.load(waiting)
        state = await RunState.from_string(AGENT, saved, context_override={"answer": answer})
        for interruption in state.get_interruptions():
            if interruption.call_id == waiting.ticket:
                state.approve(interruption)
        return await self.run(state)

    def start(self, story: str) -> Seen:
        return asyncio.run(self.run(story, context={}))

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        return asyncio.run(self.resume(waiting, answer))


class Claiming(Plain):
    name = "openai-agents, and a claim written by hand"
    claims = True


if __name__ == "__main__":
    main(Plain, Claiming)
