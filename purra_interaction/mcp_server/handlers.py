"""Answering `tools/list` and `tools/call`."""

from datetime import datetime
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server

from purra_interaction.base.jsontext import Json
from purra_interaction.errors import Conflict, InvalidArgument, PurraError
from purra_interaction.mcp_server import offer, results, tasks
from purra_interaction.mcp_server.calls import Calls
from purra_interaction.mcp_server.records import ClientCall

_INSTRUCTIONS = (
    "A call may have to wait for a person who is elsewhere, for minutes or days. If its result "
    f"says that it is still waiting, call {offer.WAIT.name} until it ends. If a call is lost, send "
    "it again with exactly the same arguments: it joins the first. Other arguments make a new one."
)


def server_for(calls: Calls) -> Server[Any]:
    extension = tasks.Tasks(calls)

    async def list_tools(
        context: tasks.Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return offer.listing(calls.tools)

    async def call_tool(
        context: tasks.Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | Json:
        as_task = tasks.are_supported(context)
        try:
            call, ended_before = await _call_meant(calls, params.name, params.arguments or {})
            progress = await calls.advance(call, 0 if as_task else calls.settings.wait)
            if as_task and results.status_of(progress) == "waiting":
                return await extension.created(call, progress)
        except PurraError as error:
            return results.refusal(error)
        return results.result_of(call, progress, ended_before)

    server: Server[Any] = Server(
        "purra",
        version=version("purra-interaction"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
    )
    # `on_call_tool` is not typed to return a task.
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    extension.add_to(server)
    return server


async def _call_meant(
    calls: Calls, name: str, arguments: Json
) -> tuple[ClientCall, datetime | None]:
    """With it, when it ended, if the client is repeating a call that is over."""
    if name in calls.tools:
        return await calls.join(name, arguments)
    if name not in (offer.WAIT.name, offer.AGAIN.name):
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {name[:64]!r}. List the tools.")
    if not isinstance(id := arguments.get("call_id"), str) or len(arguments) > 1:
        raise InvalidArgument("Give one argument, call_id, as an earlier result gave it.")
    call = await calls.find(id)
    if name == offer.WAIT.name:
        return call, None
    if not await calls.ended_at(call):
        raise Conflict(f"That call has not ended. Get its result with {offer.WAIT.name} first.")
    return call.next(), await calls.ended_at(call.next())
