"""One attempt at a call: from the last answer to the result, or to the next question."""

import re
from dataclasses import dataclass

import anyio
from mcp import types
from mcp.shared.exceptions import MCPError

from purra_interaction.domain.jsontext import Json
from purra_interaction.integrations.mcp.connection import Connection
from purra_interaction.integrations.mcp.forms import Form
from purra_interaction.integrations.mcp.progress import Progress, Round

_POLL = 0.25  # seconds, while a server asks for nothing but to be called again
_LOST_STATE = re.compile(r"request.?state", re.IGNORECASE)

Result = types.CallToolResult | types.InputRequiredResult


@dataclass
class Attempt:
    name: str
    arguments: Json
    progress: Progress
    timeout: float | None

    async def run(self, connection: Connection) -> types.CallToolResult:
        # Timed here and not by the runner, for which slow connecting would be an unknown outcome.
        with anyio.move_on_after(self.timeout):
            result = await self._take_up(connection)
            while isinstance(result, types.InputRequiredResult):
                requests = result.input_requests or {}
                forms = {key: Form.of(request.params) for key, request in requests.items()}
                self.progress.round = Round(forms=forms, state=result.request_state)
                await anyio.sleep(0 if forms else _POLL)
                result = await self._go_on(connection, self.progress.round)
            return result
        raise connection.unknown(TimeoutError())

    async def _take_up(self, connection: Connection) -> Result:
        """Go on from the server's token if it still honours that, which repeats the least."""
        progress = self.progress
        # With no token, nothing would bind an answer to the question that the person saw.
        if progress.round and progress.round.state:
            try:
                return await self._go_on(connection, progress.round)
            except MCPError as error:
                # Any other refusal may have come from the tool itself, after part of its work.
                if not _LOST_STATE.search(f"{error.message} {error.data}"):
                    raise
        progress.rewind()
        return await connection.call(self.name, self.arguments, progress.answer_in_mid_call)

    async def _go_on(self, connection: Connection, round: Round) -> Result:
        progress = self.progress
        found = progress.match(round.forms)
        responses: types.InputResponses = {key: progress.response(n) for key, n in found.items()}
        result = await connection.call(
            self.name, self.arguments, progress.answer_in_mid_call, responses or None, round.state
        )
        progress.used += found.values()
        return result
