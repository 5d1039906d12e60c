"""Where a worker sends notifications, as its options and the environment say."""

import os
from typing import Annotated

import typer

from purra_interaction.admin.inspect import Receiver
from purra_interaction.errors import InvalidArgument

# These are lists so that a repeated option can be refused. Otherwise the last would silently win.
WebhookUrl = Annotated[
    list[str] | None,
    typer.Option(
        metavar="URL", help="Notify it, signing with PURRA_WEBHOOK_SECRET. Else PURRA_WEBHOOK_URL."
    ),
]
SlackUrl = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", help="Notify this Slack incoming webhook. Else PURRA_SLACK_URL."),
]
InboxUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="What Slack messages link to. Else PURRA_INBOX_URL."),
]


def receivers_of(webhooks: WebhookUrl, slacks: SlackUrl, inbox_url: InboxUrl) -> list[Receiver]:
    webhook, slack = _url("webhook", webhooks), _url("slack", slacks)
    if inbox_url is not None and slack is None:
        raise InvalidArgument("--inbox-url is for the links in Slack messages. Give --slack too.")
    if webhook is None and slack is None:
        return []
    from purra_interaction.integrations.webhooks import SlackWebhook, Webhook

    receivers: list[Receiver] = []
    if webhook is not None:
        # The secret has no option, since other users of the machine can see a command's arguments.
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


def _url(option: str, given: list[str] | None) -> str | None:
    if given and given[1:]:
        raise InvalidArgument(f"Give --{option} once. For more receivers, use Worker(notify=...).")
    return given[0] if given else os.environ.get(f"PURRA_{option.upper()}_URL") or None
