"""Serving over stdio or Streamable HTTP. Each serves until `stopping` is set."""

import os
import secrets
import socket
import sys
from dataclasses import dataclass, field
from typing import Any

import anyio
import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from purra_interaction.concurrency.tasks import background

PATH = "/mcp"
_REPLY_TIME = 2  # seconds, for responses that are under way when the server stops


class Stdio:
    """Takes stdin and stdout for the protocol, for the rest of the process.

    Make it before importing the app. Whatever else is written to stdout then goes to stderr, even
    by a child process or at exit. The SDK would do that only while it serves.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input = _Input(os.fdopen(os.dup(0), encoding="utf-8", errors="replace"))
        self._output = anyio.wrap_file(os.fdopen(os.dup(1), "w", encoding="utf-8"))
        os.dup2(2, 1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    async def serve(self, server: Server[Any], stopping: anyio.Event) -> None:
        """It also ends when the client closes stdin."""

        async def stop() -> None:
            await stopping.wait()
            tasks.cancel_scope.cancel()

        async with background() as tasks:
            tasks.start_soon(stop)
            try:
                async with stdio_server(self._input, self._output) as (read, write):
                    await server.run(read, write, server.create_initialization_options())
            except* BrokenPipeError:
                pass  # the client is gone, and running calls must still finish


class _Input(anyio.AsyncFile[str]):
    async def readline(self) -> str:
        """Unlike anyio's, it can be cancelled while the client is silent."""
        return await anyio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)


@dataclass(frozen=True, slots=True)
class Http:
    listener: socket.socket
    token: str = field(repr=False)

    async def serve(self, server: Server[Any], stopping: anyio.Event) -> None:
        # With no sessions, a restart loses nothing. A proxy may pass any Host, and `_refusal`
        # keeps web pages out without that header.
        app = server.streamable_http_app(
            streamable_http_path=PATH,
            stateless_http=True,
            json_response=True,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            refusal = self._refusal(scope) if scope["type"] == "http" else None
            await (refusal or app)(scope, receive, send)

        async def stop() -> None:
            await stopping.wait()
            http.should_exit = True

        config = uvicorn.Config(
            guarded,
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_REPLY_TIME,
        )
        http = uvicorn.Server(config)
        async with background() as tasks:
            tasks.start_soon(stop)
            await http.serve([self.listener])

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.encode(), self.token.encode())
        if scheme.lower() != "bearer" or not is_right:
            advice = "Send the header Authorization: Bearer <the server's PURRA_MCP_TOKEN>."
            return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
        if "origin" in headers:
            return PlainTextResponse("Web pages may not call this server. Send no Origin.", 403)
        if scope["method"] != "POST":
            return PlainTextResponse("There are no streams. Use POST.", 405, {"Allow": "POST"})
        return None
