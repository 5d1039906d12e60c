"""What a person may do, so that nothing is offered that the store would refuse."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import PENDING
from purra_interaction.presentation import approvals


class Permissions(BaseModel):
    """What the person may do to one request. Both are false once it no longer waits."""

    can_approve: bool = Field(description="Or answer, or reconcile as `retry`.")
    can_deny: bool = Field(description="Or decline, or reconcile as `done` or `fail`.")
    why_not: str | None = Field(description="Why they cannot approve it, while it waits.")


def permissions(request: Request, person: Person) -> Permissions:
    waits, why_not = request.state == "waiting", approvals.why_not(request, person)
    return Permissions(
        can_approve=waits and why_not is None,
        can_deny=waits and eligibility.obstacle(request, person, "decide") is None,
        why_not=why_not,
    )


def can_cancel(requests: Iterable[Request], person: Person) -> bool:
    """Whether the person may cancel the run that opened these requests."""
    pending = (request for request in requests if request.state in PENDING)
    return not person.read_only and not any(
        eligibility.obstacle(request, person, "cancel") for request in pending
    )


def has_voted(request: Request, person: Person) -> bool:
    return any(vote.by == person.name for vote in request.votes)
