"""Deciding from Slack in `purra serve`, as its options and the environment say."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Annotated

import typer

from purra_interaction.admin.people import PeopleFile
from purra_interaction.api.store import ClarificationStore
from purra_interaction.domain.types.notifications import Receiver
from purra_interaction.errors import InvalidArgument
from purra_interaction.integrations.slack.app import API_URL, SlackApp, check_extra

PATH = "/slack/interactions"

SlackChannel = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Decide in this Slack channel. Else PURRA_SLACK_CHANNEL."),
]
Routes = dict[str, Callable[..., Awaitable[None]]]  # ASGI apps, by path


@dataclass(frozen=True, slots=True)
class SlackSettings:
    """The secrets have no options, since other users of the machine can see a command's."""

    channel: str
    people: PeopleFile
    inbox_url: str | None
    token: str = field(repr=False)
    signing_secret: str = field(repr=False)
    app_token: str = field(repr=False)


def slack_settings_of(
    channel: SlackChannel, people: PeopleFile | None, inbox_url: str | None
) -> SlackSettings | None:
    if not (channel := channel or _variable("CHANNEL")):
        return None
    check_extra()
    if people is None:
        raise InvalidArgument("Deciding from Slack needs --people, with each person's Slack id.")
    if not (token := _variable("BOT_TOKEN")):
        raise InvalidArgument("Set PURRA_SLACK_BOT_TOKEN to the Slack app's bot token.")
    signing_secret, app_token = _variable("SIGNING_SECRET"), _variable("APP_TOKEN")
    if not (signing_secret or app_token):
        raise InvalidArgument(
            "Clicks could not reach this server. Set PURRA_SLACK_APP_TOKEN for Socket Mode, "
            f"or PURRA_SLACK_SIGNING_SECRET for Slack to post them to {PATH}."
        )
    inbox_url = inbox_url or os.environ.get("PURRA_INBOX_URL") or None
    return SlackSettings(channel, people, inbox_url, token, signing_secret, app_token)


@contextmanager
def deciding_in_slack(
    settings: SlackSettings | None, store: ClarificationStore
) -> Iterator[tuple[list[Receiver], Routes]]:
    """Yields what a worker must notify and the server must route. Socket Mode runs meanwhile."""
    if settings is None:
        yield [], {}
        return
    app = SlackApp(
        store,
        token=settings.token,
        channel=settings.channel,
        people=settings.people.by_slack_id,
        inbox_url=settings.inbox_url,
        base_url=_variable("API_URL") or API_URL,
    )
    routes = {PATH: app.endpoint(settings.signing_secret)} if settings.signing_secret else {}
    with app.socket_mode(settings.app_token) if settings.app_token else nullcontext():
        yield [app], routes


def _variable(name: str) -> str:
    return os.environ.get(f"PURRA_SLACK_{name}", "").strip()
