"""This project, through its public API and with its default settings."""

from common import SCRIPT, USER_MESSAGE, Peer, main, pragmas

from purra_interaction import (
    Agent,
    Budgets,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    ToolResult,
    Usage,
    UserInputRequired,
    tool,
)
from purra_interaction.testing import FunctionModel

ANSWERED = '{"answers":{"go":"', '"}}'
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


class Purra(Peer):
    async def open(self) -> tuple[str, int]:
        self.store = SqliteClarification(self.db)
        tools = [self.store.tool, work]
        self.agent = Agent(
            FunctionModel(model), Preset("bench", "1"), tools=tools, store=self.store
        )
        self.asked: dict[str, str] = {}  # the harness's run id -> our request's
        return await self.store._hub.write(lambda tx: pragmas(tx.cursor))

    async def start(self, run_id: str) -> str:
        budgets = UNLIMITED if self.options.scenario == "long" else None
        try:
            await self.agent.run(USER_MESSAGE, budgets=budgets)
        except UserInputRequired as pause:
            self.asked[run_id] = pause.request_id
            return pause.requests[0].questions[0].prompt
        return ""

    async def resume(self, run_id: str, answer: str) -> str:
        request = await self.store.answer(self.asked.pop(run_id), answers={"go": answer})
        run = await self.store.resume(self.agent, request.id)
        return (await run.result()).output

    async def pending(self, limit: int) -> list[tuple[str, str]]:
        page = await self.store.list_pending(limit=limit)
        names = {request_id: run_id for (run_id, request_id), _ in zip(self.asked.items(), page)}
        return [(names[request.id], request.questions[0].prompt) for request in page]

    async def close(self) -> None:
        await self.store.aclose()


if __name__ == "__main__":
    main("purra", {"default": Purra})
