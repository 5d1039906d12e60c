"""Notifications, who receives which, and how often a delivery is tried."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Literal, get_args

from purra_interaction.base.limits import check_one_of
from purra_interaction.base.times import SECOND
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.views import View
from purra_interaction.errors import InvalidArgument

NotificationType = Literal[
    "request.opened",
    "request.voted",
    "request.escalated",
    "request.reminder",
    "request.settled",
    "request.expired",
    "request.cancelled",
    "run.completed",
    "run.failed",
    "run.cancelled",
    "run.blocked",
]
# Never add to these: a receiver that names no types was written to handle no others.
DEFAULT_TYPES: tuple[NotificationType, ...] = (
    "request.opened",
    "request.settled",
    "request.expired",
    "run.failed",
)
DeliveryState = Literal["pending", "failed"]

_WAITS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)  # seconds: about a day


class Notification(View):
    """Something that has been committed.

    Attributes:
        id: The same on every attempt, so that a receiver can tell a repeat.
        at: When it happened.
        request: As it stands when this is sent, which may be much later. For the `request.` types.
        run: Likewise, for the `run.` types.
        output: With `run.completed`, the run's `RunResult.output`.
        value: With `run.completed`, its typed result as plain JSON, if it has one.
    """

    id: str
    type: NotificationType
    at: datetime
    scope: str
    request: Request | None = None
    run: RunInfo | None = None
    output: str | None = None
    value: Any = None


ReceiverFunction = Callable[[Notification], object]


class Receiver:
    """A function or a webhook, with the types of notification that it is to be sent.

    Args:
        function: A function of a `Notification`, sync or async, or a webhook.
        types: All that it is sent: the default ones are not added to them.
    """

    def __init__(
        self, function: ReceiverFunction, types: Iterable[NotificationType] = DEFAULT_TYPES
    ) -> None:
        if not callable(function):  # it is not quoted, since it may well be a secret URL
            kind = type(function).__name__
            raise InvalidArgument(f"`notify` takes functions and webhooks, not a {kind}.")
        listed = [] if isinstance(types, str) or not isinstance(types, Iterable) else list(types)
        if not listed:
            raise InvalidArgument('`types` must list at least one type, as in ["run.completed"].')
        for each in listed:
            check_one_of("types", each, get_args(NotificationType))
        self.function = function
        self.types: frozenset[NotificationType] = frozenset(listed)


class Delivery(View):
    """A notification that one receiver has not yet accepted.

    Attributes:
        id: The notification's.
        receiver_scope: The scope of the receiver's workers, or None if they serve every scope.
        state: A `failed` one is not tried again until `retry_deliveries`.
        next_attempt_at: Set while it waits out a failure, or an attempt is under way.
        error: Why the last attempt failed.
    """

    id: str
    type: NotificationType
    at: datetime
    request_id: str | None
    run_id: str | None
    receiver: str
    receiver_scope: str | None
    state: DeliveryState
    attempts: int
    next_attempt_at: datetime | None
    error: str | None


def pause(retry_after: float) -> int:
    """How long to leave a receiver alone that asks for this many seconds."""
    return round(min(retry_after, _WAITS[-1]) * SECOND)


def back_off(attempts: int) -> int | None:
    """How long to wait after this many failed attempts. None if that was the last."""
    return _WAITS[attempts - 1] * SECOND if attempts <= len(_WAITS) else None
