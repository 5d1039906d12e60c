"""One attempt at a call: from the last answer to the result, or to the next question."""

import re
from dataclasses import dataclass

import anyio
from mcp import types
from mcp.shared.exceptions import MCPError

from purra_interaction.base.jsontext import Json
from purra_interaction.integrations.mcp.connection import Connection
from purra_interaction.integrations.mcp.forms import Form
from purra_interaction.integrations.mcp.progress import Elicitation, Progress

_POLL = 0.25  # seconds, while a server asks for nothing but to be called again
_STATE = re.compile(r"requestState|request_state")  # the field's name, and not those words in prose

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
                self.progress.elicitation = Elicitation(forms=forms, state=result.request_state)
                await anyio.sleep(0 if forms else _POLL)
                result = await self._go_on(connection, self.progress.elicitation)
            return result
        raise connection.unknown(TimeoutError())

    async def _take_up(self, connection: Connection) -> Result:
        """Continue from the server's token if it is still valid, since that repeats the least."""
        progress = self.progress
        # With no token, nothing would bind an answer to the question that the person saw.
        if progress.elicitation and progress.elicitation.state:
            try:
                return await self._go_on(connection, progress.elicitation)
            except MCPError as error:
                # Any other refusal may have come from the tool itself, after part of its work.
                if not _refuses_the_state(error):
                    raise
        progress.rewind()
        return await connection.call(self.name, self.arguments, progress.answer_in_mid_call)

    async def _go_on(self, connection: Connection, elicitation: Elicitation) -> Result:
        progress = self.progress
        found = progress.match(elicitation.forms)
        responses: types.InputResponses = {key: progress.response(n) for key, n in found.items()}
        answer, state = progress.answer_in_mid_call, elicitation.state
        result = await connection.call(self.name, self.arguments, answer, responses or None, state)
        progress.used += found.values()
        return result


def _refuses_the_state(error: MCPError) -> bool:
    about_state = _STATE.search(f"{error.message} {error.data}")
    return error.code == types.INVALID_PARAMS and bool(about_state)
