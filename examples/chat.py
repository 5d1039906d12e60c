"""A chat of three turns, in which a new message overrules a turn that waits for approval."""

from purra_interaction import (
    Agent,
    ConversationBusy,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    UserInputRequired,
    UserMessage,
    tool,
)
from purra_interaction.testing import FunctionModel


def scripted(request: ModelRequest) -> Reply | str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    said = [message.text for message in request.messages if isinstance(message, UserMessage)]
    if said[-1] == "Close my account":
        return Reply(calls=[ToolCall("close_account", {})])
    return f"That is message {len(said)}."


@tool(risk="high")
def close_account() -> str:
    """Close the account for good."""
    return "Closed."


store = SqliteClarification("chat.db")
agent = Agent(FunctionModel(scripted), Preset("assistant", "1"), tools=[close_account], store=store)


def say(text: str, conversation: str) -> str:
    try:
        run = agent.sync.submit(text, conversation=conversation)
    except ConversationBusy:
        [busy] = store.sync.list_runs(conversation=conversation, newest_first=True, limit=1)
        store.sync.get_run(busy.id).sync.cancel()
        print("(cancelled the turn that waited)")
        run = agent.sync.submit(text, conversation=conversation)
    try:
        return run.sync.result().output
    except UserInputRequired as pause:
        return f"That needs approval: {pause.request_id}"


if __name__ == "__main__":
    for text in ("Hello", "Close my account", "Never mind"):
        print(">", text)
        print(say(text, "chat-1"))
