"""Notifications that have not been delivered: listing, retrying and forgetting them."""

from typing import Annotated, Literal

import typer

from purra_interaction.admin.inspect import name_of
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.output.tables import table
from purra_interaction.domain.types.notifications import Delivery, DeliveryState
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import formatting


def notifications(
    cli: Invocation,
    verb: Annotated[
        Literal["retry", "forget"] | None,
        typer.Argument(
            metavar="ACTION",
            help="Try again now what has failed, or drop a retired receiver and all it is owed.",
        ),
    ] = None,
    receiver: Annotated[
        str | None, typer.Argument(metavar="RECEIVER", help="Its name, such as webhook or slack.")
    ] = None,
    state: Annotated[DeliveryState | None, typer.Option(help="List only these.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many.")] = 100,
) -> None:
    """List, retry or drop undelivered notifications.

    `notifications retry` covers every receiver unless one is named. `forget` needs a name.
    """
    if verb and state:
        raise InvalidArgument(f"--state is for listing, and does not narrow {verb}. Leave it out.")
    if verb == "forget":
        if receiver is None:
            raise InvalidArgument(f"Name the receiver to forget. See: {cli.hint('notifications')}")
        cli.open().sync.forget_receiver(receiver)
        cli.show({"forgotten": receiver}, lambda: [f"Forgot {receiver}, and all it was owed."])
    elif verb == "retry":
        count = cli.open().sync.retry_deliveries(receiver)
        again = f"{formatting.count(count, 'notification')} will be sent again by a worker."
        none = f"Nothing has failed for {f'a receiver named {receiver}' if receiver else 'anyone'}."
        cli.show({"retried": count}, lambda: [again if count else none])
    else:
        _list(cli, state, limit)


def _list(cli: Invocation, state: DeliveryState | None, limit: int) -> None:
    store = cli.open()
    found = store.sync.list_deliveries(state, limit)
    cli.show(to_json(found), lambda: _table(found) if found else [])
    if not found:
        cli.advise(f"No {state or 'undelivered'} notifications in {name_of(store)}.")
    if len(found) == limit:
        cli.advise("There may be more. Raise --limit.")
    if any(delivery.error for delivery in found):
        cli.advise(f"To try again now: {cli.hint('notifications', 'retry')}")


def _table(found: list[Delivery]) -> list[str]:
    scoped = any(delivery.receiver_scope for delivery in found)
    rows = [
        {
            "ID": delivery.id,
            "AGE": formatting.age(delivery.at),
            "RECEIVER": delivery.receiver,
            **({"SCOPE": delivery.receiver_scope or "(all)"} if scoped else {}),
            "STATE": delivery.state,
            "ATTEMPTS": str(delivery.attempts),
            "ERROR": delivery.error or "",
        }
        for delivery in found
    ]
    return table(rows, elastic=("RECEIVER", "SCOPE", "ERROR"))
