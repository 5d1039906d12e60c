"""A pydantic-ai agent whose refunds wait in the inbox. Run this twice: the second approves.

Needs the `pydantic-ai` extra. Or approve with `purra inbox --db inbox.db`. However often it runs
after that, it pays once.
"""

from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

from purra_interaction import SqliteClarification
from purra_interaction.frameworks.pydantic_ai import Gate


def scripted(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Stands in for a real model."""
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(f"The refund: {last.content}")])
    return ModelResponse([ToolCallPart("refund", {"order": 17, "amount": 40})])


store = SqliteClarification("inbox.db")
gate = Gate(store, {"refund": True})
agent = Agent[None, str | DeferredToolRequests](
    FunctionModel(scripted), capabilities=[gate], output_type=[str, DeferredToolRequests]
)


@agent.tool_plain
def refund(order: int, amount: int) -> str:
    """Refund an order."""
    print(f"Refunded {amount} on order {order}")
    return "done"


if __name__ == "__main__":
    saved = Path("messages.json")  # wherever you keep your conversations
    if saved.exists():
        for request in store.sync.list_pending(state="waiting"):
            store.sync.approve(request.id)
        result = gate.resume_sync(agent, ModelMessagesTypeAdapter.validate_json(saved.read_bytes()))
    else:
        result = agent.run_sync("Refund order 17")
    if isinstance(result.output, DeferredToolRequests):
        saved.write_bytes(result.all_messages_json())
        print(f"Asked: may {result.output.approvals[0].tool_name} run? Run this again to approve.")
    else:
        print(result.output)
