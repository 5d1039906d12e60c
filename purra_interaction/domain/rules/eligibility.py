"""Who may do what to a request that has a policy. Every way to settle one passes through here."""

from typing import Literal

from purra_interaction.domain.types.approvals import restricts
from purra_interaction.domain.types.people import Person, SharedIdentity
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import NotAllowed

# A vote lets a call run. To decide is to deny, to answer, or to reconcile as done or failed.
Action = Literal["vote", "decide", "cancel"]


def check(request: Request, person: Person | None, action: Action) -> None:
    if reason := obstacle(request, person, action):
        raise NotAllowed(f"Request {request.id} {who_may_decide(request)}. {reason}")


def obstacle(request: Request, person: Person | None, action: Action) -> str | None:
    """Why this person may not, as a sentence. None if they may."""
    policy = request.approval
    if person and person.read_only:
        return f"{person.name} may only read."
    if policy is None or not restricts(policy):
        return None
    if person is None:
        return "Say who is deciding, with `by`."
    if isinstance(person, SharedIdentity):
        return "A shared token does not say who is deciding: sign in as yourself."
    if person.name == request.requested_by:
        if action == "cancel":
            return None
        if policy.not_requester:
            return f"{person.name} requested it, and so may only cancel it."
    if policy.roles and not {*policy.roles, *request.escalated_to} & set(person.roles):
        return f"{person.name} has no such role{'' if person.roles else ', nor any other'}."
    if action == "vote" and policy.not_requester and request.requested_by is None:
        return (
            "Its run was submitted with no `requested_by`, so it can only be denied or cancelled."
        )
    return None


def can_act(request: Request, person: Person) -> bool:
    """Whether it waits, and this person may decide and has yet to."""
    if request.state != "waiting" or obstacle(request, person, "decide"):
        return False
    own = next((vote for vote in request.votes if vote.by == person.name), None)
    if own is None:
        return True
    # An escalation since their vote lets them fill the seat of another role.
    has_roles = request.approval is not None and bool(request.approval.roles)
    return has_roles and not own.any_seat and bool(any_seat(request, person))


def any_seat(request: Request, person: Person) -> list[str]:
    """The person's roles to which the request has been escalated."""
    return sorted(set(request.escalated_to) & set(person.roles))


def who_may_decide(request: Request) -> str:
    """A phrase such as "needs 2 of finance, other than its requester"."""
    policy = request.approval
    if policy is None or not restricts(policy):
        return "can be decided by anyone who may make changes"
    seats = " and ".join(f"{count} of {role}" for role, count in (policy.roles or {}).items())
    text = f"needs {seats or ('1 person' if policy.count == 1 else f'{policy.count} people')}"
    if policy.roles and request.escalated_to:
        text += f" (or {' or '.join(dict.fromkeys(request.escalated_to))} in their place)"
    return text + (", other than its requester" if policy.not_requester else "")
