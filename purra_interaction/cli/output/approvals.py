"""Where a request stands with its policy. Names, roles and summaries are each kept to one line."""

from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Alert, one_line
from purra_interaction.domain.types.requests import Request
from purra_interaction.presentation.approvals import approved_by, decided_by, still_needed
from purra_interaction.presentation.formatting import call_text


def policy_lines(request: Request) -> list[str]:
    """The summary, who has approved and who is still needed."""
    waits = request.state == "waiting"
    edited = request.votes[0] if request.votes and request.votes[0].arguments else None
    lines = _labelled("Summary", request.approval.summary if request.approval else None)
    if waits and edited:
        lines += map(Alert, _labelled("Arguments edited by", edited.by))
    lines += _labelled("Requested by", request.requested_by)
    lines += _labelled("Approved by", approved_by(request) if waits else None)
    lines += _labelled("Still needed", still_needed(request))
    return lines + _labelled("Escalated to", ", ".join(dict.fromkeys(request.escalated_to)))


def progress_text(request: Request) -> str:
    """Such as "1/2, needs 1 of finance". Empty unless it waits for particular people."""
    policy, needed = request.approval, still_needed(request)
    if not (policy and needed):
        return ""
    seats = sum(policy.roles.values()) if policy.roles else policy.count
    return f"{seats - sum(request.still_needed.values())}/{seats}, needs {needed}"


def deciders(request: Request) -> str | None:
    names = decided_by(request)
    return names and one_line(names)


def vote_lines(before: Request, after: Request, by: str) -> list[str]:
    """What came of a vote that left the request waiting."""
    if all(vote.by != by for vote in after.votes):  # a repeated key, from before an edit
        counted = "was voided by an edit"
    else:
        counted = "was already recorded" if after.revision == before.revision else "is recorded"
    lines = hanging(f"{after.id} ", one_line(f"still waits. The vote of {by} {counted}."))
    if after.call:
        lines += hanging("  ", call_text(after.call.name, after.call.arguments))
    standing = {vote.by for vote in after.votes}
    voided = ", ".join(vote.by for vote in before.votes if vote.by not in standing)
    lines += _labelled("Approvals voided by the edit", voided)
    lines += _labelled("Approved by", approved_by(after))
    return lines + _labelled("Still needed", still_needed(after))


def _labelled(label: str, text: str | None) -> list[str]:
    return hanging(f"  {label}: ", one_line(text)) if text else []
