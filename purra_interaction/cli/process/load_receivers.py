"""Finding the app's own functions that --receiver names."""

from typing import Annotated

import typer

from purra_interaction.cli.process.load_agent import load
from purra_interaction.domain.types.notifications import Receiver
from purra_interaction.errors import InvalidArgument

OwnReceivers = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:NAME", help="Notify this function or Receiver of yours. Repeatable."
    ),
]


def load_receivers(specs: OwnReceivers) -> list[Receiver]:
    return [_load_receiver(spec) for spec in specs or ()]


def _load_receiver(spec: str) -> Receiver:
    found, _ = load(spec, "function")
    if isinstance(found, Receiver):
        return found
    if not callable(found):
        raise InvalidArgument(
            f"{spec} is of type {type(found).__name__}. "
            "Give --receiver a function of a Notification, or a Receiver."
        )
    return Receiver(found)
