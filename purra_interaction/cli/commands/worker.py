"""The worker command."""

import os
import sys
from contextlib import redirect_stdout
from typing import Annotated

import anyio
import typer

from purra_interaction.api.agent import Agent
from purra_interaction.api.store import ALL_SCOPES, ClarificationStore
from purra_interaction.api.worker import Worker
from purra_interaction.cli.apps import load_agent
from purra_interaction.cli.invocation import Invocation, name_of
from purra_interaction.cli.working import Shift, logging_to_stderr
from purra_interaction.domain import typed_durations
from purra_interaction.domain.times import seconds
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.notifier import Receiver

_ENDINGS = {
    "idle": "Nothing is left to execute.",
    "drained": "Stopped.",
    "handed_back": "Stopped, without waiting for running calls.",
}


def worker(
    cli: Invocation,
    apps: Annotated[
        list[str] | None, typer.Argument(metavar="APP...", help="module:agent or file.py:agent.")
    ] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing is left to execute.")
    ] = False,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many runs execute at once.")
    ] = 16,
    grace: Annotated[
        str, typer.Option(metavar="TIME", help="How long running calls get after a signal.")
    ] = "30s",
    webhook: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="Notify it, signing with PURRA_WEBHOOK_SECRET. Else PURRA_WEBHOOK_URL.",
        ),
    ] = None,
    slack: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A Slack incoming webhook. Else PURRA_SLACK_URL."),
    ] = None,
    inbox_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="What Slack messages link to. Else PURRA_INBOX_URL."),
    ] = None,
) -> None:
    """Execute the agents' runs as they become ready.

    It serves every scope unless --scope is given. SIGTERM or Ctrl-C lets running calls finish,
    and a second one hands the runs back at once. With no APP, it only sends notifications.
    """
    patience = seconds("--grace", typed_durations.seconds("--grace", grace)) or 0
    agents = [load_agent(app) for app in apps or ()]
    receivers = _receivers(_url("webhook", webhook), _url("slack", slack), inbox_url)
    if not (agents or receivers):
        raise InvalidArgument("Name an APP to execute, or give --webhook or --slack to notify.")
    store = open_for(cli, agents)
    shift = Shift(Worker(agents, store, concurrency, notify=receivers), until_idle, patience)
    anyio.run(store.__aenter__)  # a bad database is one line of error, before any of the log
    scope = "every scope" if cli.scope is None else f"the scope {cli.scope}"
    with logging_to_stderr(), redirect_stdout(sys.stderr):
        ending = shift.work(f"Serving {scope} of {name_of(store)}")
    cli.show({"ended": ending}, lambda: [_ENDINGS[ending]])


def open_for(cli: Invocation, agents: list[Agent]) -> ClarificationStore:
    """The store that a worker for these agents serves."""
    own = {name_of(agent.store): agent.store for agent in agents if agent.store}
    if len(own) > 1 and cli.location is None:
        raise InvalidArgument(
            f"The agents use different databases ({', '.join(own)}). "
            "Start a worker for each, or name one with --db."
        )
    return cli.open(create=True, like=next(iter(own.values()), None), scope=ALL_SCOPES)


def _url(option: str, given: list[str] | None) -> str | None:
    """A second one would otherwise replace the first without a word."""
    if given and given[1:]:
        raise InvalidArgument(f"Give --{option} once. For more receivers, use Worker(notify=...).")
    return given[0] if given else os.environ.get(f"PURRA_{option.upper()}_URL") or None


def _receivers(webhook: str | None, slack: str | None, inbox_url: str | None) -> list[Receiver]:
    if inbox_url is not None and slack is None:
        raise InvalidArgument("--inbox-url is for the links in Slack messages. Give --slack too.")
    if webhook is None and slack is None:
        return []
    from purra_interaction.integrations.webhooks import SlackWebhook, Webhook

    receivers: list[Receiver] = []
    if webhook is not None:
        # It has no option, since other users of the machine can see a command's arguments.
        if not (secret := os.environ.get("PURRA_WEBHOOK_SECRET")):
            raise InvalidArgument(
                "A webhook is signed, so set PURRA_WEBHOOK_SECRET. "
                "Make one with: openssl rand -base64 32"
            )
        receivers.append(Webhook(webhook, secret))
    if slack is not None:
        inbox_url = inbox_url or os.environ.get("PURRA_INBOX_URL") or None
        receivers.append(SlackWebhook(slack, inbox_url=inbox_url))
    return receivers
