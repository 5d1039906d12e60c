"""Where a worker sends notifications, as its options and the environment say."""

import os
from typing import Annotated, cast

import typer

from purra_interaction.cli.options import once
from purra_interaction.domain.types.notifications import DEFAULT_TYPES, NotificationType, Receiver
from purra_interaction.errors import InvalidArgument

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
NotifyTypes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE",
        help="Send only these types, such as run.completed. Repeatable. Else PURRA_NOTIFY.",
    ),
]


def receivers_of(
    webhooks: WebhookUrl,
    slacks: SlackUrl,
    inbox_url: InboxUrl,
    notify: NotifyTypes,
    has_slack_app: bool = False,
) -> list[Receiver]:
    webhook, slack = _url("webhook", webhooks), _url("slack", slacks)
    if inbox_url is not None and slack is None and not has_slack_app:
        raise InvalidArgument("--inbox-url is for the links in Slack messages. Give --slack too.")
    if webhook is None and slack is None:
        if notify:
            raise InvalidArgument("--notify chooses what is sent. Give --webhook or --slack too.")
        return []
    from purra_interaction.integrations.webhooks import SlackWebhook, Webhook

    types = _types(notify)
    receivers: list[Receiver] = []
    if webhook is not None:
        # The secret has no option, since other users of the machine can see a command's arguments.
        if not (secret := os.environ.get("PURRA_WEBHOOK_SECRET")):
            raise InvalidArgument(
                "A webhook is signed, so set PURRA_WEBHOOK_SECRET. "
                "Make one with: openssl rand -base64 32"
            )
        receivers.append(Receiver(Webhook(webhook, secret), types))
    if slack is not None:
        inbox_url = inbox_url or os.environ.get("PURRA_INBOX_URL") or None
        receivers.append(Receiver(SlackWebhook(slack, inbox_url=inbox_url), types))
    return receivers


def _types(given: list[str] | None) -> list[NotificationType]:
    """`Receiver` checks the names."""
    text = ",".join(given) if given else os.environ.get("PURRA_NOTIFY")
    names = [name.strip() for name in text.split(",")] if text else list(DEFAULT_TYPES)
    return cast("list[NotificationType]", names)


def _url(option: str, given: list[str] | None) -> str | None:
    url = once(f"--{option}", given, "Add other receivers with --receiver.")
    return url if url is not None else os.environ.get(f"PURRA_{option.upper()}_URL") or None
