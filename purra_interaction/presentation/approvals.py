"""The words for who may decide a request, and who has. Every front end uses these.

Names and roles come back as they were given: escape the result for wherever it is shown.
"""

from collections.abc import Mapping

from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.types.approvals import restricts
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Call, Request


def approved_by(request: Request) -> str:
    """Whose approvals stand, such as "ana (finance), bo". Empty if nobody's."""
    return ", ".join(
        f"{vote.by} ({', '.join(vote.roles)})" if vote.roles else vote.by for vote in request.votes
    )


def decided_by(request: Request) -> str | None:
    """Who settled it: all who approved, or the one person who decided otherwise."""
    decision = request.decision
    by_votes = decision and (decision.verb == "approve" or decision.outcome == "retry")
    return approved_by(request) if by_votes and request.votes else request.settled_by


def still_needed(request: Request) -> str:
    """Whom it waits for, such as "1 of finance and 1 of legal". Empty if anyone may decide."""
    policy = request.approval
    if request.state != "waiting" or policy is None or not restricts(policy):
        return ""
    text = seats_text(request.still_needed, more=bool(request.votes))
    if policy.roles and request.escalated_to:
        text += f" (or {' or '.join(dict.fromkeys(request.escalated_to))} in their place)"
    if policy.not_requester:
        text += f", other than {request.requested_by or 'its requester'}"
    return text


def seats_text(seats: Mapping[str, int], more: bool = False) -> str:
    """How many people of each role. Under the empty name, they need no role."""
    return " and ".join(
        f"{count} of {role}"
        if role
        else f"{count} {'more ' if more else ''}{'person' if count == 1 else 'people'}"
        for role, count in seats.items()
    )


def why_not(request: Request, person: Person | None) -> str | None:
    """Why this person cannot approve or answer a waiting request, as a sentence. None if they can.

    Someone who has approved may still deny: `eligibility.obstacle` says what is refused outright.
    """
    if request.state != "waiting":
        return None
    if reason := eligibility.obstacle(request, person, "vote"):
        return reason
    if person and not eligibility.can_act(request, person):
        return f"{person.name} has already approved it."
    return None


def current_call(request: Request) -> Call | None:
    """The call with any edit. Once that is approved, `request.call` is the model's own again."""
    call, edit = request.call, request.decision and request.decision.arguments
    return call.model_copy(update={"arguments": edit}) if call and edit else call
