"""One connection, and how its failures are classified: not sent, refused, or outcome unknown."""

import math
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import MCPError

from purra_interaction.base.credentials import redacted
from purra_interaction.base.jsontext import Json
from purra_interaction.concurrency.interruptions import leaves
from purra_interaction.errors import OutcomeUnknown, PurraError
from purra_interaction.integrations.mcp.addresses import Address
from purra_interaction.integrations.mcp.listing import Listing

T = TypeVar("T")
Answer = Callable[[types.ElicitRequestParams], types.ElicitResult]

_CLOSING = 5  # seconds
_TURNED_AWAY = {401, 403, 404, 429}  # sent before a tool runs, unlike a gateway's 5xx
# The SDK makes these up when a response is missing or unreadable, so they need not be the server's.
_DOUBTFUL = {
    types.CONNECTION_CLOSED,
    types.INTERNAL_ERROR,
    types.INVALID_REQUEST,
    types.PARSE_ERROR,
    types.REQUEST_TIMEOUT,
}


class McpUnavailable(PurraError):
    """The MCP server could not be started or reached, or turned the request away."""

    code = "mcp_unavailable"


class Connection:
    def __init__(self, address: Address) -> None:
        self.listing = Listing()
        self._label = address.label
        self._statuses: list[int] = []
        self._call: tuple[Answer, anyio.CancelScope] | None = None
        self._unanswered: Exception | None = None
        self.client = Client(
            address.open(self._statuses),
            elicitation_callback=self._elicited,
            elicitation_capabilities=types.ElicitationCapability(
                form=types.FormElicitationCapability()
            ),
            validate_tool_results=False,  # a result that misses its schema still had its effect
            cache=None,
            middleware=[self.listing.set_aside_malformed],
        )

    async def call(
        self,
        name: str,
        arguments: Json,
        answer: Answer,
        responses: types.InputResponses | None = None,
        state: str | None = None,
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Send one request. An `MCPError` is the server's own refusal.

        `answer` is for a server that asks in mid-call. If it raises, the call is abandoned.
        """
        if name not in self.listing.tools:
            raise McpUnavailable(f"The MCP server {self._label} no longer has the tool {name}.")
        self._statuses.clear()
        with anyio.CancelScope() as scope:
            self._call = answer, scope
            try:
                return await self.client.session.call_tool(
                    name,
                    arguments,
                    input_responses=responses,
                    request_state=state,
                    allow_input_required=True,
                )
            except Exception as error:
                if self._never_ran(error):
                    raise self.unavailable(error) from None
                if isinstance(error, MCPError) and error.code not in _DOUBTFUL:
                    raise
                raise self.unknown(error) from None
        assert self._unanswered
        raise self._unanswered

    async def _elicited(
        self, context: Any, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        if self._call is None:
            return types.ElicitResult(action="cancel")
        answer, scope = self._call
        try:
            return answer(params)
        except Exception as error:
            self._unanswered = self._unanswered or error
            scope.cancel()
        # Any reply, even "cancel", would be taken as the person's, and the tool would act on it.
        await anyio.sleep_forever()
        raise AssertionError

    def _never_ran(self, error: Exception) -> bool:
        if self._statuses:
            return self._statuses[0] in _TURNED_AWAY
        return isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)

    def unavailable(self, error: BaseException) -> McpUnavailable:
        return McpUnavailable(
            f"The MCP server {self._label} is unavailable: {self._cause(error)}. "
            "Check that it runs, and its command or its URL and headers."
        )

    def unknown(self, error: BaseException) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"The MCP server {self._label} was sent the call and gave no result: "
            f"{self._cause(error)}. It may still be working on it"
        )

    def _cause(self, error: BaseException) -> str:
        error = next(leaves(error))
        if isinstance(error, TimeoutError):
            return "it did not reply in time"
        if self._statuses and self._statuses[-1] >= 400:
            return f"it answered HTTP {self._statuses[-1]}"
        if isinstance(error.__cause__, httpx2.HTTPError):
            error = error.__cause__
        return " ".join(redacted(str(error)).split())[:300].rstrip(".") or type(error).__name__


async def connected(
    address: Address, connect_timeout: float | None, work: Callable[[Connection], Awaitable[T]]
) -> T:
    """Do `work` on a new connection. Its outcome stands, whatever happens on closing."""
    connection, began = Connection(address), False
    outcome: Future[T] = Future()
    try:
        with anyio.fail_after(connect_timeout) as timer:
            async with connection.client:
                await connection.listing.read(connection.client)
                await anyio.lowlevel.checkpoint_if_cancelled()
                timer.deadline, began = math.inf, True
                try:
                    outcome.set_result(await work(connection))
                except Exception as error:
                    outcome.set_exception(error)
                timer.deadline = anyio.current_time() + _CLOSING
    except Exception as error:
        if not outcome.done():
            raise (connection.unknown if began else connection.unavailable)(error) from None
    return outcome.result(timeout=0)
