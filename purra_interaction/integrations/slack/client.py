"""Calls to Slack's Web API. The SDK's blocking client runs in a thread, under any event loop."""

import re

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from purra_interaction.base.jsontext import Json
from purra_interaction.base.retry_after import retry_after
from purra_interaction.concurrency.tasks import call
from purra_interaction.runtime.worker.notifier import Undelivered

_TIMEOUT = 10  # seconds: less than a delivery's, so that no call outlives its attempt by long
_ADVICE = {
    "invalid_auth": " Check the token.",
    "channel_not_found": " Check the channel's id, and invite the app to it.",
    "not_in_channel": " Invite the app to the channel.",
    "missing_scope": " Give the app the scopes in its manifest.",
}


class Refused(Undelivered):
    """Slack answered with an error, such as "not_in_channel". That is its `code`."""

    def __init__(self, error: SlackApiError) -> None:
        response = error.response
        data = response.data if isinstance(response, SlackResponse) else None
        code = str(data.get("error")) if isinstance(data, dict) else ""
        # Anything else may be a proxy's page, which could quote the request and its token.
        self.code = code if re.fullmatch(r"[a-z_]{1,60}", code) else "an error"
        headers = {name.lower(): v for name, v in getattr(response, "headers", {}).items()}
        super().__init__(
            f"Slack answered with {self.code}.{_ADVICE.get(self.code, '')}",
            retry_after=retry_after(headers),
        )


class Client:
    def __init__(self, token: str, base_url: str) -> None:
        # No retries of its own: the outbox has them.
        self.web = WebClient(token, base_url, _TIMEOUT, retry_handlers=[])

    async def send(self, method: str, arguments: Json) -> SlackResponse:
        """Raises `Undelivered`, whose message holds no secret."""
        try:
            response: SlackResponse = await call(self.web.api_call, method, json=arguments)
        except Exception as error:
            raise failure_of(error) from None
        return response


def failure_of(error: Exception) -> Undelivered:
    if isinstance(error, SlackApiError):
        return Refused(error)
    return Undelivered(f"The connection to Slack failed ({type(error).__name__}).")
