"""Notifications, and how often a delivery is tried."""

from datetime import datetime
from typing import Literal

from purra_interaction.base.times import SECOND
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.views import View

NotificationType = Literal["request.opened", "request.settled", "request.expired", "run.failed"]
DeliveryState = Literal["pending", "failed"]

_WAITS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)  # seconds: about a day


class Notification(View):
    """Something that has been committed.

    Attributes:
        id: The same on every attempt, so that a receiver can tell a repeat.
        at: When it happened.
        request: As it stands when this is sent, which may be much later. None for `run.failed`.
        run: Likewise, for `run.failed` alone.
    """

    id: str
    type: NotificationType
    at: datetime
    scope: str
    request: Request | None = None
    run: RunInfo | None = None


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
