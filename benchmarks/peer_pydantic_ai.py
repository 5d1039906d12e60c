"""Pydantic AI: a deferred tool, history saved by hand at the pause and the end.

Nothing is stored between those two points: a crash loses that whole stretch.
"""

from collections.abc import AsyncIterable
from typing import Any

from common import API_KEY, MODEL, SCRIPT, USER_MESSAGE, Pragmas, RowPeer, main
from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    UsageLimits,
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
from pydantic_ai.usage import RequestUsage

NO_LIMITS = UsageLimits(request_limit=None)


async def model(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    parts = (part for message in messages[2::2] for part in message.parts)
    results = [str(p.content) for p in parts if isinstance(p, ToolReturnPart)]
    move, text = SCRIPT.model(results)
    # Given no usage, FunctionModel would spend time estimating it from the history.
    usage = RequestUsage(input_tokens=1, output_tokens=1)
    if move == "final":
        return ModelResponse([TextPart(text)], usage=usage)
    args = {"question": text} if move == "ask" else {}
    call = ToolCallPart(move, args, f"call-{len(results)}")
    return ModelResponse([call], usage=usage)


async def work() -> str:
    return SCRIPT.tool()


async def ask(question: str) -> str:
    raise CallDeferred


AGENT: Agent[None, str | DeferredToolRequests] = Agent(
    FunctionModel(model),
    name="bench",
    tools=[work, ask],
    output_type=[str, DeferredToolRequests],
)


async def drain(_: object, events: AsyncIterable[object]) -> None:
    async for _event in events:
        pass


class PydanticAI(RowPeer):
    async def open(self) -> Pragmas:
        self.how: dict[str, Any] = {"usage_limits": NO_LIMITS}
        if url := self.options.openai:
            # Slow to import, and only this set-up needs them.
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            served = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=API_KEY))
            self.how |= {
                "model": served,
                "event_stream_handler": drain,
            }  # a handler makes it stream
        return await super().open()

    async def start(self, run_id: str) -> str:
        result = await AGENT.run(USER_MESSAGE, **self.how)
        assert isinstance(result.output, DeferredToolRequests)
        question = str(result.output.calls[0].args_as_dict()["question"])
        self.save(run_id, question, result.all_messages_json())
        return question

    async def resume(self, run_id: str, answer: str) -> str:
        history = ModelMessagesTypeAdapter.validate_json(self.load(run_id))
        call = history[-1].parts[0]
        assert isinstance(call, ToolCallPart)
        result = await AGENT.run(
            message_history=history,
            deferred_tool_results=DeferredToolResults(calls={call.tool_call_id: answer}),
            **self.how,
        )
        self.save(run_id, None, result.all_messages_json())
        return str(result.output)


if __name__ == "__main__":
    main("pydantic-ai", {"default": PydanticAI})
