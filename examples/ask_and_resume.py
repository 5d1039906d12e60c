"""An agent asks a question. Run this twice: the second process answers it and finishes the run."""

from datetime import timedelta

import anyio

from purra_interaction import (
    Agent,
    Budgets,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    ToolResult,
    UserInputRequired,
)
from purra_interaction.testing import FunctionModel


def scripted(request: ModelRequest) -> Reply | str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    if isinstance(last := request.messages[-1], ToolResult):
        return f"Booked with {last.content}"
    question = {"id": "day", "prompt": "Which day?", "type": "date"}
    return Reply(calls=[ToolCall("ask_user", {"questions": [question]})])


store = SqliteClarification("booking.db")
agent = Agent(FunctionModel(scripted), Preset("booker", "1"), tools=[store.tool], store=store)


async def main() -> None:
    async with store:
        for request in await store.list_pending():
            await store.answer(request.id, revision=request.revision, answers={"day": "2 Jan 2027"})
            run = await store.resume(agent, request.id)
            print((await run.result()).output)
            return
        try:
            await agent.run("Book a table", budgets=Budgets(deadline=timedelta(days=2)))
        except UserInputRequired as pause:
            print(f"Asked: {pause.requests[0].questions[0].prompt} Run this again to answer.")


if __name__ == "__main__":
    anyio.run(main)
