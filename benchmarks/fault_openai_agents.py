"""OpenAI Agents SDK under the faults: needs_approval, with RunState saved by hand at each pause.

An approval carries no value, so an answer travels in the run context.
"""

import asyncio
import json
from typing import Any, NoReturn

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    RunResult,
    RunState,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from agents.tool_context import ToolContext
from fault_gated import SavedAndGated, gated_script
from fault_stage import BANK, Call, SavedByHand, Seen, main, script
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from purra_interaction.frameworks.openai_agents import Gate

set_tracing_disabled(True)
CONFIG = RunConfig(tracing_disabled=True)


class ScriptedModel(Model):
    def move(self, story: str, results: list[str]) -> tuple[Call, dict[str, object]] | str:
        move = script(story, results)
        return move if isinstance(move, str) else (move, {})

    async def get_response(
        self, system_instructions: str | None, input: Any, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        move = self.move(input[0]["content"], [item["output"] for item in input[2::2]])
        if isinstance(move, str):
            part = ResponseOutputText(type="output_text", text=move, annotations=[])
            item = ResponseOutputMessage(
                type="message", id="final", role="assistant", status="completed", content=[part]
            )
        else:
            call, arguments = move[0], json.dumps(move[1])
            item = ResponseFunctionToolCall(
                type="function_call", name=call.name, call_id=call.id, arguments=arguments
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


class GatedModel(ScriptedModel):
    move = staticmethod(gated_script)


class Gated(SavedAndGated):
    name = "openai-agents, with our gate"

    def open(self, process: int) -> None:
        super().open(process)
        self.gate = Gate(self.store, {"pay": True})
        self.agent: Agent[Any] = Agent(name="faults", model=GatedModel(), tools=[pay])

    def seen(self, result: RunResult) -> Seen:
        if result.interruptions:
            return self.pause(result.to_state().to_string())
        return Seen("done", result.final_output)

    def start(self, story: str) -> Seen:
        return self.seen(asyncio.run(self.gate.run(self.agent, story, conversation="run")))

    def recover(self, waiting: Seen) -> Seen:
        resuming = self.gate.resume(self.agent, self.load(waiting), conversation="run")
        return self.seen(asyncio.run(resuming))


if __name__ == "__main__":
    main(Plain, Claiming, Gated)
