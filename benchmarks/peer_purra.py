"""This project, through its public API and with its default settings."""

from collections.abc import Awaitable, Callable

from common import API_KEY, MODEL, SCRIPT, USER_MESSAGE, Peer, Pragmas, check, main, pragmas

from purra_interaction import (
    Agent,
    Budgets,
    ClarificationStore,
    Model,
    ModelRequest,
    Preset,
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    UserInputRequired,
    open_store,
    providers,
    tool,
)
from purra_interaction.testing import FunctionModel

ANSWERED = '{"answers":{"go":"', '"}}'
ANSWER, OUTPUT = {"go": "yes"}, "done:yes"
USAGE = Usage(input_tokens=100, output_tokens=10)
UNLIMITED = Budgets(max_model_calls=None)  # the default of 100 would end the long run


@tool
async def work() -> str:
    """Do one step of the work."""
    return SCRIPT.tool()


def said(result: ToolResult) -> str:
    if result.name == "work":
        return result.content
    return result.content.removeprefix(ANSWERED[0]).removesuffix(ANSWERED[1])


async def model(request: ModelRequest) -> Reply:
    move, text = SCRIPT.model([said(result) for result in request.messages[2::2]])
    if move == "final":
        return Reply(text, usage=USAGE)
    if move == "work":
        return Reply(calls=[ToolCall("work")], usage=USAGE)
    question = {"id": "go", "prompt": text}
    return Reply(calls=[ToolCall("ask_user", {"questions": [question]})], usage=USAGE)


def make_agent(
    store: ClarificationStore, fn: Callable[[ModelRequest], Awaitable[Reply]] = model
) -> Agent:
    return agent_on(FunctionModel(fn), store)


def agent_on(model: Model, store: ClarificationStore) -> Agent:
    return Agent(model, Preset("bench", "1"), tools=[store.tool, work], store=store)


async def pause(agent: Agent, budgets: Budgets | None = None) -> UserInputRequired:
    try:
        await agent.run(USER_MESSAGE, budgets=budgets)
    except UserInputRequired as waiting:
        return waiting
    raise AssertionError("the run did not pause")


async def finish(agent: Agent, request_id: str, answers: dict[str, str]) -> str:
    await agent.store.answer(request_id, answers=answers)
    run = await agent.store.resume(agent, request_id)
    return (await run.result()).output


async def cycle(agent: Agent) -> None:
    waiting = await pause(agent)
    check(await finish(agent, waiting.request_id, ANSWER) == OUTPUT, "the model missed the answer")


class Purra(Peer):
    async def open(self) -> Pragmas:
        self.store = open_store(self.options.postgres or self.db)
        if url := self.options.openai:
            served = providers.OpenAIChat(MODEL, base_url=url, api_key=API_KEY)
            self.agent = agent_on(served, self.store)
        else:
            self.agent = make_agent(self.store)
        self.asked: dict[str, str] = {}  # the harness's run id -> our request's
        if self.options.postgres:
            return None
        return await self.store._backend.write(lambda tx: pragmas(tx.cursor))

    async def start(self, run_id: str) -> str:
        waiting = await pause(self.agent, UNLIMITED if self.options.scenario == "long" else None)
        self.asked[run_id] = waiting.request_id
        return waiting.requests[0].questions[0].prompt

    async def resume(self, run_id: str, answer: str) -> str:
        return await finish(self.agent, self.asked.pop(run_id), {"go": answer})

    async def pending(self, limit: int) -> list[tuple[str, str]]:
        page = await self.store.list_pending(limit=limit)
        names = {request_id: run_id for run_id, request_id in self.asked.items()}
        return [(names[request.id], request.questions[0].prompt) for request in page]

    async def call_each(self, keys: list[str]) -> list[object]:
        return [(await self.store.call(work, {}, key=key)).value for key in keys]

    async def close(self) -> None:
        await self.store.aclose()


if __name__ == "__main__":
    main("purra", {"default": Purra})
