"""The audit trail."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.audit import records
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.presentation import formatting
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages.filters import AUDIT
from purra_interaction.web.pages.listing import Listing

_DECISIONS = {
    "done": "Said that the call took effect",
    "retry": "Chose to run the call again",
    "fail": "Gave up the call",
}
_CALLS = {
    "pending": "Call not yet run",
    "started": "Call started",
    "done": "Call ran",
    "error": "Call failed",
    "uncertain": "Call with an unknown outcome",
    "denied": "Call not run: denied",
    "expired": "Call not decided in time",
    "cancelled": "Call cancelled",
}
_OTHERS = {
    "grant": "Always allowed",
    "revocation": "Revoked a grant",
    "move": "Moved a run to other code",
    "erasure": "Erased",
}

router = APIRouter()


@router.get("/audit")
async def audit(http: Http, view: TheView) -> Response:
    listing = Listing[AuditRecord](http, view, AUDIT)
    filters, shown = listing.filters, listing.view
    await listing.fill(
        lambda limit, after: records(shown, filters.match(), limit, after, filters.newest_first())
    )
    return listing.render("audit.html", what=_what, facts=_facts)


def _what(record: AuditRecord) -> str:
    if record.type == "call":
        return _CALLS.get(record.outcome, record.outcome)
    if record.type == "vote":
        return "Voted to run the call again" if record.outcome == "retry" else "Voted to approve"
    return _OTHERS.get(record.type) or _DECISIONS.get(record.outcome, record.outcome.capitalize())


def _facts(record: AuditRecord) -> dict[str, str]:
    """The rest of a record, by heading."""
    given = record.details
    facts = {
        "Reason": record.reason,
        "Answers": formatting.assignments(given.get("answers", {})),
        "Added": formatting.extension_text(given.get("extend", {})),
        "Arguments": given.get("edited") and "edited by a person",
        "Allowed": formatting.REMEMBERED.get(given.get("remember", "")),
        "Permission": given.get("allowed_by") and formatting.permission_text(given["allowed_by"]),
        "Roles": ", ".join(given.get("roles", ())),
        "Approved by": ", ".join(filter(None, given.get("voters", ()))),
        "Requested by": given.get("requested_by"),
        "Agent": given.get("preset"),
        "Revision": given.get("revision"),
        "Result": given.get("result"),
    }
    return {heading: str(text) for heading, text in facts.items() if text}
