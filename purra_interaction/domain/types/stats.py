"""The counts and ages by which a store is monitored."""

from datetime import timedelta

from purra_interaction.domain.types.states import RequestKind, RunStatus
from purra_interaction.domain.types.views import View


class Stats(View):
    """How much waits, and for how long, at one instant.

    Attributes:
        requests: How many wait for a person, by kind. Every kind is a key.
        runs: How many root runs there are, by status. Every status is a key.
        oldest_waiting_age: How long the oldest of those requests has waited. None if none does.
        oldest_ready_age: The longest that a run has now waited for a worker, since it became ready
            or its lease expired. None if none does. Blocked, parked and queued runs are left out,
            and so are those of `store.call`.
        blocked: Runs that no worker can continue.
        parked: Ready runs that wait for their model to recover.
        queued: Ready runs that wait for the earlier turns of their conversation.
        undelivered: Notifications that a receiver has not accepted, whether pending or failed.
    """

    requests: dict[RequestKind, int]
    runs: dict[RunStatus, int]
    oldest_waiting_age: timedelta | None = None
    oldest_ready_age: timedelta | None = None
    blocked: int = 0
    parked: int = 0
    queued: int = 0
    undelivered: int = 0
