"""Pydantic AI: a deferred tool, history saved by hand at the pause and the end.

Nothing is stored between those two points: a crash loses that whole stretch.
"""

from common import SCRIPT, USER_MESSAGE, RowPeer, main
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


class PydanticAI(RowPeer):
    async def start(self, run_id: str) -> str:
        result = await AGENT.run(USER_MESSAGE, usage_limits=NO_LIMITS)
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
            usage_limits=NO_LIMITS,
        )
        self.save(run_id, None, result.all_messages_json())
        return str(result.output)


if __name__ == "__main__":
    main("pydantic-ai", {"default": PydanticAI})
