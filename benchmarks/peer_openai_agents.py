"""OpenAI Agents SDK: needs_approval, RunState saved by hand at the pause.

An approval carries no value, so the answer travels in the run context and the
approved tool returns it. The history is saved at the end. Nothing is stored
between those two points: a crash loses that whole stretch. Tracing is off.
"""

import json
from typing import Any, NoReturn

from agents import (
    Agent,
    Model,
    ModelResponse,
    ModelSettings,
    OpenAIChatCompletionsModel,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunState,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from common import API_KEY, MODEL, SCRIPT, USER_MESSAGE, Pragmas, RowPeer, main
from openai import AsyncOpenAI
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputItem,
    ResponseOutputMessage,
    ResponseOutputText,
)

set_tracing_disabled(True)
CONFIG = RunConfig(tracing_disabled=True)


class ScriptedModel(Model):
    async def get_response(
        self, system_instructions: str | None, input: Any, *args: Any, **kwargs: Any
    ) -> ModelResponse:
        results = [item["output"] for item in input[2::2]]
        move, text = SCRIPT.model(results)
        item: ResponseOutputItem
        if move == "final":
            part = ResponseOutputText(type="output_text", text=text, annotations=[])
            item = ResponseOutputMessage(
                type="message",
                id="final",
                role="assistant",
                status="completed",
                content=[part],
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call",
                name=move,
                call_id=f"call-{len(results)}",
                arguments=json.dumps({"question": text} if move == "ask" else {}),
            )
        return ModelResponse(output=[item], usage=Usage(requests=1), response_id=None)

    def stream_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError


@function_tool
async def work() -> str:
    return SCRIPT.tool()


@function_tool(needs_approval=True)
async def ask(context: RunContextWrapper[dict[str, str]], question: str) -> str:
    return context.context["answer"]


AGENT: Agent[Any] = Agent(name="bench", model=ScriptedModel(), tools=[work, ask])


class OpenAIAgents(RowPeer):
    async def open(self) -> Pragmas:
        self.agent = AGENT
        if url := self.options.openai:
            served = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=API_KEY))
            self.agent = AGENT.clone(model=served, model_settings=ModelSettings(include_usage=True))
        return await super().open()

    async def run(self, given: Any, **how: Any) -> Any:
        if not self.options.openai:
            return await Runner.run(self.agent, given, run_config=CONFIG, **how)
        result = Runner.run_streamed(self.agent, given, run_config=CONFIG, **how)
        async for _ in result.stream_events():
            pass
        return result

    async def start(self, run_id: str) -> str:
        result = await self.run(USER_MESSAGE, context={}, max_turns=1_000_000)
        question = str(json.loads(result.interruptions[0].arguments or "")["question"])
        self.save(run_id, question, result.to_state().to_string())
        return question

    async def resume(self, run_id: str, answer: str) -> str:
        state = await RunState.from_string(
            self.agent, self.load(run_id), context_override={"answer": answer}
        )
        state.approve(state.get_interruptions()[0])
        result = await self.run(state)
        self.save(run_id, None, json.dumps(result.to_input_list()))
        return str(result.final_output)


if __name__ == "__main__":
    main("openai-agents", {"default": OpenAIAgents})
