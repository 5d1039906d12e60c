"""The demo's agent. Its model is a script, and its tools only pretend."""

import json

from purra_interaction import (
    Agent,
    ModelRequest,
    Preset,
    Reply,
    ToolCall,
    ToolResult,
    ask_user,
    tool,
)
from purra_interaction.testing import FunctionModel

WHERE = {
    "id": "env",
    "prompt": "Where should version 2.4 go?",
    "choices": ["staging", "production"],
    "default": "staging",
}
HOW_MANY = {"id": "replicas", "prompt": "How many replicas?", "type": "integer", "default": 2}
ANNOUNCE = {"id": "announce", "prompt": "Announce it to the team?", "type": "boolean"}


@tool
def run_tests() -> str:
    """Run the test suite."""
    return "212 passed"


@tool
def build(env: str, replicas: int) -> str:
    """Build a release."""
    return f"built 2.4 for {env} with {replicas} replicas"


def script(request: ModelRequest) -> Reply | str:
    # It decides from the history alone, because each reply may come from another process.
    results = [message for message in request.messages if isinstance(message, ToolResult)]
    answers: dict[str, object] = {}
    for result in results:
        if result.name == "ask_user":
            answers |= json.loads(result.content).get("answers", {})
    match len(results):
        case 0:
            return Reply(calls=[ToolCall("run_tests")])
        case 1:
            return Reply(
                "The tests pass.", [ToolCall("ask_user", {"questions": [WHERE, HOW_MANY]})]
            )
        case 2 if answers:
            return Reply(calls=[ToolCall("build", answers)])
        case 3:
            return Reply("The build is ready.", [ToolCall("ask_user", {"questions": [ANNOUNCE]})])
        case 4:
            news = "I will tell the team" if answers.get("announce") else "I will keep it quiet"
            return f"Version 2.4 is built for {answers['env']}. {news}."
    return "Without an answer I will not release."


agent = Agent(
    model=FunctionModel(script, name="scripted"),
    preset=Preset("scripted-demo", "1"),
    tools=[ask_user, run_tests, build],
)
