"""The two ways to reach a server. A `label` names one in messages, and so holds no secret."""

import os
import re
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from purra_interaction.errors import InvalidArgument

_BAD_TARGET = (
    "An MCP server is an http or https URL, or a command as a list of words, "
    'such as ["python", "server.py"].'
)
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_ssl_context = cache(httpx2.create_ssl_context)  # the trust store is slow to load


class Program:
    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        env: Mapping[str, str] | None,
        cwd: str | os.PathLike[str] | None,
    ) -> None:
        try:
            program, *arguments = (os.fspath(word) for word in command)
        except (TypeError, ValueError):
            raise InvalidArgument(_BAD_TARGET) from None
        for name, value in (env or {}).items():
            if not isinstance(value, str):
                raise InvalidArgument(f"The variable {name} in `env` must be a string.")
        self.label = os.path.basename(program)
        self._parameters = StdioServerParameters(
            command=program, args=arguments, env=dict(env or {}), cwd=os.fspath(cwd or ".")
        )

    @asynccontextmanager
    async def open(self, statuses: list[int]) -> AsyncIterator[Any]:
        # Not `sys.stderr`, which in a notebook is no file that a process could inherit.
        async with stdio_client(self._parameters, sys.__stderr__ or sys.stderr) as streams:
            yield streams


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str] | None) -> None:
        parsed = httpx2.URL()
        with suppress(httpx2.InvalidURL):
            parsed = httpx2.URL(url)
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise InvalidArgument(_BAD_TARGET)
        for name, value in (headers or {}).items():
            # Checked here, because the HTTP client's own error would quote the value.
            if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value)):
                raise InvalidArgument(
                    f"The header {name} must be one line of ASCII, with no space at either end."
                )
        self.label = parsed.netloc.decode()
        self._url, self._headers = url, dict(headers or {})

    @asynccontextmanager
    async def open(self, statuses: list[int]) -> AsyncIterator[Any]:
        """Adds the status of each POST to `statuses`, since the SDK's errors leave it out."""

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST" and not response.is_redirect:
                statuses.append(response.status_code)

        async with (
            httpx2.AsyncClient(
                headers=self._headers,
                timeout=httpx2.Timeout(None, connect=10),
                event_hooks={"response": [note]},
                verify=_ssl_context(),
            ) as http,
            streamable_http_client(
                self._url,
                http_client=http,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


Address = Program | Endpoint
