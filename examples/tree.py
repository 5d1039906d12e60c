"""Two child agents work side by side, and one needs an approval. Run this twice."""

from purra_interaction import (
    Agent,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    ToolResult,
    UserInputRequired,
    tool,
)
from purra_interaction.testing import FunctionModel


def scripted(*calls: ToolCall) -> FunctionModel:
    """Stands in for a real model: it makes these calls, and replies with their results."""

    def reply(request: ModelRequest) -> Reply | str:
        results = [each.content for each in request.messages if isinstance(each, ToolResult)]
        return " ".join(results) or Reply(calls=calls)

    return FunctionModel(reply)


@tool
def track(order: int) -> str:
    """Find a parcel."""
    print(f"Looked up order {order}")  # by the first process only
    return "Lost in transit."


@tool(risk="high")
def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


store = SqliteClarification("support.db")
post = Agent(scripted(ToolCall("track", {"order": 17})), Preset("post", "1"), tools=[track])
billing = Agent(scripted(ToolCall("refund", {"order": 17})), Preset("billing", "1"), tools=[refund])
support = Agent(
    scripted(ToolCall("post", {"task": "Find 17"}), ToolCall("billing", {"task": "Refund 17"})),
    Preset("support", "1"),
    tools=[post.as_tool("post", "Finds parcels."), billing.as_tool("billing", "Makes refunds.")],
    store=store,
)

if __name__ == "__main__":
    for request in store.sync.list_pending(state="waiting"):
        store.sync.approve(request.id)
    try:
        print(support.sync.run("Order 17 never came", key="ticket-17").output)
    except UserInputRequired as pause:
        for request in pause.requests:
            assert request.call
            path = " > ".join(request.agent_path)
            print(f"{path} wants {request.call.name}. Run this again to approve.")
