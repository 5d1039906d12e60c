"""MCP's tasks extension, which the SDK lacks. A task is a stored call, and has the call's id."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from purra_interaction.base.jsontext import Json
from purra_interaction.errors import NotAllowed, NotFound, PurraError
from purra_interaction.mcp_server import results
from purra_interaction.mcp_server.calls import Calls, Progress
from purra_interaction.mcp_server.records import ClientCall

Context = ServerRequestContext[Any]

_EXTENSION = "io.modelcontextprotocol/tasks"
_POLL_INTERVAL_MS = 2000
# "failed" is only for errors of the protocol, so a denial is "completed", with an error result.
_STATUSES = {"waiting": "working", "cancelled": "cancelled"}


class _TaskParams(types.RequestParams):
    task_id: str


def are_supported(context: Context) -> bool:
    """Whether this very request declared the extension."""
    client = context.session.client_capabilities
    declared = client is not None and _EXTENSION in (client.extensions or {})
    return declared and context.protocol_version in MODERN_PROTOCOL_VERSIONS


class Tasks:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def add_to(self, server: Server[Any]) -> None:
        server.extensions[_EXTENSION] = {}
        server.add_request_handler("tasks/get", _TaskParams, self._get)
        server.add_request_handler("tasks/update", _TaskParams, self._update)
        server.add_request_handler("tasks/cancel", _TaskParams, self._cancel)

    async def created(self, call: ClientCall, progress: Progress) -> Json:
        return {"resultType": "task", **await self._task(call, progress)}

    async def _get(self, context: Context, params: _TaskParams) -> Json:
        with _as_protocol_errors():
            call = await self._calls.find(params.task_id)
            return await self._task(call, await self._calls.advance(call, 0))

    async def _update(self, context: Context, params: _TaskParams) -> Json:
        """The client's own user is never asked anything, so there is no input to take."""
        with _as_protocol_errors():
            await self._calls.find(params.task_id)
        return {}

    async def _cancel(self, context: Context, params: _TaskParams) -> Json:
        with _as_protocol_errors():
            call = await self._calls.find(params.task_id)
            await (await self._calls.run_of(call)).cancel(by=call.requester)
        return {}

    async def _task(self, call: ClientCall, progress: Progress) -> Json:
        events = await (await self._calls.run_of(call)).events()
        status = _STATUSES.get(results.status_of(progress), "completed")
        task: Json = {
            "taskId": call.id,
            "status": status,
            "createdAt": events[0].at.isoformat(),
            "lastUpdatedAt": events[-1].at.isoformat(),
            "ttlMs": None,
            "pollIntervalMs": _POLL_INTERVAL_MS,
        }
        if status != "completed":
            return task | {"statusMessage": results.describe(progress)}
        result = results.result_of(call, progress)
        return task | {"result": result.model_dump(mode="json", by_alias=True, exclude_none=True)}


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except (NotFound, NotAllowed) as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None
    except PurraError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
