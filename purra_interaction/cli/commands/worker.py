"""The worker command."""

from typing import Annotated

import anyio
import typer

from purra_interaction.api.worker import Worker
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import Concurrency, Grace
from purra_interaction.cli.process.load_agent import load_agent
from purra_interaction.cli.process.load_receivers import OwnReceivers, load_receivers
from purra_interaction.cli.process.metrics_server import (
    MetricsHost,
    MetricsPort,
    metrics_sign_in,
    serving_metrics,
)
from purra_interaction.cli.process.receivers import (
    InboxUrl,
    NotifyTypes,
    SlackUrl,
    WebhookUrl,
    receivers_of,
)
from purra_interaction.cli.process.sign_in import People
from purra_interaction.cli.process.worker import (
    CONCURRENCY,
    GRACE,
    WorkerProcess,
    grace_of,
    open_for,
)
from purra_interaction.errors import InvalidArgument

_ENDINGS = {
    "idle": "Nothing is left to execute.",
    "drained": "Stopped.",
    "handed_back": "Stopped, without waiting for running calls.",
}


def worker(
    cli: Invocation,
    apps: Annotated[
        list[str] | None, typer.Argument(metavar="APP", help="module:agent or file.py:agent.")
    ] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing is left to execute.")
    ] = False,
    concurrency: Concurrency = CONCURRENCY,
    per_scope: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The most runs of one scope to execute at once."),
    ] = None,
    grace: Grace = GRACE,
    webhook: WebhookUrl = None,
    slack: SlackUrl = None,
    inbox_url: InboxUrl = None,
    notify: NotifyTypes = None,
    receiver: OwnReceivers = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = None,
    people: People = None,
) -> None:
    """Execute the agents' runs as they become ready.

    It serves every scope unless --scope is given. SIGTERM or Ctrl-C lets running calls finish,
    and a second one hands the runs back at once. With no APP, it only sends notifications.
    Whoever reads its metrics needs PURRA_TOKEN, or a token of someone in --people.
    """
    allowed = grace_of(grace)
    agents = [load_agent(app) for app in apps or ()]
    receivers = receivers_of(webhook, slack, inbox_url, notify)
    receivers += load_receivers(receiver)
    if not (agents or receivers):
        raise InvalidArgument(
            "Name an APP to execute, or give --webhook, --slack or --receiver to notify."
        )
    sign_in = metrics_sign_in(metrics_port, metrics_host, people and cli.cwd / people)
    store = open_for(cli, agents)
    process = WorkerProcess(
        Worker(agents, store, concurrency, notify=receivers, per_scope=per_scope),
        until_idle,
        allowed,
    )
    anyio.run(store.__aenter__)  # fail on a bad database before logging starts
    with serving_metrics(store, sign_in, metrics_port, metrics_host):
        ending = process.work(store)
    cli.show({"ended": ending}, lambda: [_ENDINGS[ending]])
