"""Interactions that come over a WebSocket which we open, and so need no public address."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from slack_sdk.errors import SlackClientError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from purra_interaction.base.jsontext import Json
from purra_interaction.base.log import log
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.concurrency.tasks import call
from purra_interaction.errors import InvalidArgument
from purra_interaction.integrations.slack import payloads
from purra_interaction.integrations.slack.client import Client, failure_of
from purra_interaction.integrations.slack.interactions import Interactions


@contextmanager
def connected(client: Client, interactions: Interactions, app_token: str) -> Iterator[None]:
    """The SDK calls the listener on threads of its own, and reconnects by itself."""

    def listener(socket: BaseSocketModeClient, envelope: SocketModeRequest) -> None:
        async def acknowledge(content: Json | None) -> None:
            response = SocketModeResponse(envelope.envelope_id, content)
            await call(socket.send_socket_mode_response, response)

        try:
            run_blocking(interactions.handle, payloads.read(envelope.payload), acknowledge)
        except Exception:
            log.exception("Could not handle an interaction from Slack")

    with closing(SocketModeClient(app_token, web_client=client.web)) as socket:
        socket.socket_mode_request_listeners.append(listener)
        try:
            socket.connect()
        except (SlackClientError, OSError) as error:
            raise InvalidArgument(
                f"Socket Mode could not start. {failure_of(error)} It needs a way to reach Slack, "
                "and an app-level token with the scope connections:write."
            ) from None
        yield
