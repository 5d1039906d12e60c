"""An agent asks in the middle of its plan. Run this twice: it goes on from the same step."""

from purra_interaction import (
    Agent,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    UserInputRequired,
)
from purra_interaction.testing import FunctionModel

CALLS = [
    ToolCall("submit_plan", {"steps": ["Build", "Ship"]}),
    ToolCall("complete_step", {"step": 1}),
    ToolCall("ask_user", {"questions": [{"id": "env", "prompt": "Ship where?"}]}),
    ToolCall("complete_step", {"step": 2}),
]


def scripted(request: ModelRequest) -> Reply | str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    made = sum(isinstance(message, Reply) for message in request.messages)
    return Reply(calls=[CALLS[made]]) if made < len(CALLS) else "Shipped."


store = SqliteClarification("release.db")
agent = Agent(
    FunctionModel(scripted),
    Preset("releaser", "1"),
    tools=[store.tool],
    mode="planned",
    store=store,
)

if __name__ == "__main__":
    for request in store.sync.list_pending(state="waiting"):
        store.sync.answer(request.id, answers={"env": "staging"})
    run = agent.sync.submit("Release 2.0", key="release-2.0")
    try:
        outcome = run.sync.result().output
    except UserInputRequired as pause:
        outcome = f"Asked: {pause.requests[0].questions[0].prompt} Run this again to answer."
    for step in run.sync.info().plan:
        print("[x]" if step.done else "[ ]", step.text)
    print(outcome)
