"""The server's life: serving, then letting running calls finish."""

from collections.abc import Mapping

import anyio

from purra_interaction.api.store import ClarificationStore
from purra_interaction.mcp_server.calls import Calls, Settings
from purra_interaction.mcp_server.handlers import server_for
from purra_interaction.mcp_server.transports import Http, Stdio
from purra_interaction.runtime.tools.tool import Tool


class McpService:
    def __init__(
        self,
        store: ClarificationStore,
        tools: Mapping[str, Tool],
        settings: Settings,
        transport: Stdio | Http,
        grace: float,
    ) -> None:
        self._calls = Calls(store, tools, settings)
        self._transport, self._grace = transport, grace
        self._stopping = anyio.Event()

    async def run(self) -> None:
        async with self._calls.running():
            await self._transport.serve(server_for(self._calls), self._stopping)
            if not self._stopping.is_set():  # the client left
                await self._calls.drain(self._grace)

    async def stop(self, grace: float) -> None:
        await self._calls.drain(grace)
        self._stopping.set()
