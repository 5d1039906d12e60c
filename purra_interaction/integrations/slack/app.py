"""`SlackApp`: checks its settings, and joins the parts."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from purra_interaction.domain.types.notifications import Receiver
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing

if TYPE_CHECKING:
    from purra_interaction.api.store import ClarificationStore

API_URL = "https://slack.com/api/"
_URL = re.compile(r"https?://[^\s/?#@]+(/[^\s?#]{0,1000})?")


class SlackApp(Receiver):
    """Posts each request to Slack with buttons to decide it, and keeps that message up to date.

    Give it to a worker as `notify=`, which sends the messages. To receive the clicks, serve
    `endpoint` or enter `socket_mode`, in any process that has the same database.

    Args:
        store: Requests outside its scope are neither posted nor decided.
        token: The app's bot token.
        channel: A channel's id. Or a function of a `Request`, sync or async, that returns one, or
            None to post nothing.
        people: From a Slack user's id to the `Person`: a mapping, or a function, sync or async,
            that returns None for someone unknown. A person decides only in their `scopes`.
        inbox_url: Where people reach the web inbox. Each message then links to it.
        base_url: Where Slack's Web API is.
    """

    def __init__(
        self,
        store: "ClarificationStore",
        *,
        token: str,
        channel: str | Callable[[Request], str | Awaitable[str | None] | None],
        people: Mapping[str, Person] | Callable[[str], Person | Awaitable[Person | None] | None],
        inbox_url: str | None = None,
        base_url: str = API_URL,
    ) -> None:
        check_extra()
        from purra_interaction.integrations.slack.client import Client
        from purra_interaction.integrations.slack.interactions import Interactions
        from purra_interaction.integrations.slack.publisher import TYPES, Publisher

        if not hasattr(store, "_settle"):
            raise InvalidArgument("`store` must be a store. Open one with open_store(...).")
        if not (callable(channel) or (isinstance(channel, str) and channel.strip())):
            raise InvalidArgument("The Slack channel must be an id, such as C0123456789.")
        find = people.get if isinstance(people, Mapping) else people
        if not callable(find):
            raise InvalidArgument("`people` must map Slack user ids to people, or be a function.")
        inbox_url = None if inbox_url is None else _url("inbox URL", inbox_url)
        self._client = Client(_secret("bot token", token), _url("Slack API URL", base_url) + "/")
        publisher = Publisher(store, self._client, channel, inbox_url)
        self._interactions = Interactions(store, self._client, publisher, find)
        super().__init__(publisher, TYPES)

    def endpoint(self, signing_secret: str) -> Callable[..., Awaitable[None]]:
        """An ASGI app for Slack's Request URL. It checks each signature, so needs no sign-in."""
        from purra_interaction.integrations.slack.endpoint import Endpoint

        return Endpoint(self._interactions, _secret("signing secret", signing_secret))

    def socket_mode(self, app_token: str) -> AbstractContextManager[None]:
        """Receive clicks during a `with` block, on other threads. Entering and leaving it block."""
        from purra_interaction.integrations.slack.socket_mode import connected

        return connected(self._client, self._interactions, _secret("app-level token", app_token))


def check_extra() -> None:
    with needing("slack", "Deciding from Slack"):
        import slack_sdk  # noqa: F401


def _secret(what: str, given: object) -> str:
    if isinstance(given, str) and re.fullmatch(r"[!-~]+", given.strip()):
        return given.strip()
    raise InvalidArgument(f"The Slack {what} is not valid. Copy it from the app's settings.")


def _url(what: str, given: object) -> str:
    if isinstance(given, str) and _URL.fullmatch(given):
        return given.rstrip("/")
    raise InvalidArgument(
        f"The {what} is not valid. Write it as https://host/path, with no user, password, ? or #."
    )
