"""The serve command."""

from typing import Annotated

import anyio
import typer

from purra_interaction.api.worker import Worker
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import Concurrency, Grace, person
from purra_interaction.cli.process.load_agent import load_agent
from purra_interaction.cli.process.load_receivers import OwnReceivers, load_receivers
from purra_interaction.cli.process.receivers import (
    InboxUrl,
    NotifyTypes,
    SlackUrl,
    WebhookUrl,
    receivers_of,
)
from purra_interaction.cli.process.sign_in import (
    SESSION,
    OidcClientId,
    OidcIssuer,
    OidcRolesClaim,
    OidcScope,
    People,
    Session,
    provider_of,
    sign_in_of,
)
from purra_interaction.cli.process.slack_app import (
    SlackChannel,
    deciding_in_slack,
    slack_settings_of,
)
from purra_interaction.cli.process.web_server import HOST, check_extra, listening, wait_for_signal
from purra_interaction.cli.process.worker import (
    CONCURRENCY,
    GRACE,
    WorkerProcess,
    grace_of,
    open_for,
)


def serve(
    cli: Invocation,
    apps: Annotated[
        list[str] | None,
        typer.Argument(metavar="APP", help="Also run a worker for module:agent or file.py:agent."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 8400,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name that people reach it by. Repeatable."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The name of the shared token. Else the OS user."),
    ] = None,
    people: People = None,
    oidc_issuer: OidcIssuer = None,
    oidc_client_id: OidcClientId = None,
    oidc_roles_claim: OidcRolesClaim = None,
    oidc_scope: OidcScope = None,
    session: Session = SESSION,
    concurrency: Concurrency = CONCURRENCY,
    grace: Grace = GRACE,
    webhook: WebhookUrl = None,
    slack: SlackUrl = None,
    slack_channel: SlackChannel = None,
    inbox_url: InboxUrl = None,
    notify: NotifyTypes = None,
    receiver: OwnReceivers = None,
) -> None:
    """Serve the web inbox and the HTTP API.

    People sign in as themselves with --people or --oidc-issuer. Otherwise they share a token, which
    meets no approval policy: PURRA_TOKEN, or else one that is made and printed. With an APP, or
    somewhere to notify, it also does what `worker` does. With no APP it executes nothing, and the
    runs wait for a worker.
    """
    allowed = grace_of(grace)
    agents = [load_agent(app) for app in apps or ()]
    check_extra()
    provider = provider_of(oidc_issuer, oidc_client_id, oidc_roles_claim, oidc_scope)
    sign_in = sign_in_of(person(by), people and cli.cwd / people, provider, session)
    slack_app = slack_settings_of(slack_channel, sign_in.people, inbox_url)
    receivers = receivers_of(webhook, slack, inbox_url, notify, slack_app is not None)
    receivers += load_receivers(receiver)
    store = open_for(cli, agents) if agents else cli.open()
    anyio.run(store.__aenter__)
    with deciding_in_slack(slack_app, store) as (more, routes):
        receivers += more
        worker = (
            Worker(agents, store, concurrency, notify=receivers) if agents or receivers else None
        )
        with listening(cli, store, host, port, allow_host or (), sign_in, routes):
            if worker:
                WorkerProcess(worker, False, allowed).work(store)
            else:
                wait_for_signal()
