"""The tools that clients are offered."""

from collections.abc import Iterable, Mapping

import mcp_types as types

from purra_interaction.base.log import log
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.agents.spec import AgentTool
from purra_interaction.runtime.tools.builtin import ask_user, one_parameter
from purra_interaction.runtime.tools.tool import Tool, checked_tool

_BY_ID = one_parameter("call_id", {"type": "string", "description": "From an earlier result."})

WAIT = types.Tool(
    name="wait_for_call",
    description=(
        "Wait for a call that is still waiting for a person, or still running, and get its result. "
        "A call that has been approved runs when you call this. It never runs twice."
    ),
    input_schema=_BY_ID,
)
AGAIN = types.Tool(
    name="call_again",
    description=(
        "Make a finished call a second time, with the same arguments, on purpose: to read fresh "
        "data, or to repeat its effect. If it needed approval, a person must approve it again."
    ),
    input_schema=_BY_ID,
)


def by_name(tools: Iterable[object]) -> dict[str, Tool]:
    """`ask_user` and the app's tools, checked."""
    found = {ask_user.name: ask_user}
    for tool in map(checked_tool, tools):
        if isinstance(tool, AgentTool):
            log.warning("%s is an agent, so it is not offered over MCP", tool.name)
        elif tool.name in (WAIT.name, AGAIN.name) or found.setdefault(tool.name, tool) is not tool:
            raise InvalidArgument(f"The server already has a tool named {tool.name}. Rename yours.")
    return found


def listing(tools: Mapping[str, Tool]) -> types.ListToolsResult:
    specs = [tool.spec for tool in tools.values()]
    offered = [
        types.Tool(name=spec.name, description=spec.description, input_schema=spec.parameters)
        for spec in specs
    ]
    return types.ListToolsResult(tools=[*offered, WAIT, AGAIN])
