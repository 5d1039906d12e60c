"""The pages' own words, for people who may never have seen the library."""

from dataclasses import dataclass
from datetime import timedelta

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.messages import Usage
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.presentation import approvals, formatting

KINDS = {
    "question": "Question",
    "approval": "Approval",
    "reconcile": "Unknown outcome",
    "budget": "Budget",
}
STATUSES = {
    "ready": "Ready to run",
    "running": "Running",
    "waiting": "Waiting for a person",
    "stopped": "Stopped",
    "failed": "Failed",
    "completed": "Completed",
    "cancelled": "Cancelled",
}
# The more exact words of `formatting.status_text`.
HELD = {"blocked": "Blocked", "parked": "Waiting for the model", "queued": "Waiting for its turn"}
_ERROR_KINDS = {
    "rate_limit": "rate limit",
    "unavailable": "model unavailable",
    "context": "history too long",
    "auth": "key refused",
    "quota": "out of credit",
    "request": "request refused",
}
BUDGETS = formatting.BUDGETS
amount = formatting.amount_text
_LINE = 200  # characters, more than a row can show
_HEAD_LINES, _HEAD_CHARACTERS = 10, 1500
_INLINE = 20_000  # characters; more of a call's output is a link to the whole


def status(run: RunInfo) -> str:
    if run.status == "failed" and run.error_kind in _ERROR_KINDS:
        return f"Failed: {_ERROR_KINDS[run.error_kind]}"
    return (STATUSES | HELD)[formatting.status_text(run)]


def unit(budget: str) -> str:
    """What the input that extends a budget takes."""
    units = {"max_active_time": "such as 90s or 10m", "max_cost_usd": "US dollars"}
    return units.get(budget, BUDGETS[budget])


def again(budget: str, limit: float | timedelta) -> str:
    """The default for the input that extends a budget."""
    number = (limit.total_seconds() if isinstance(limit, timedelta) else limit) or 1
    plain = str(number) if isinstance(number, int) else f"{number:.9f}".rstrip("0").rstrip(".")
    return {"max_active_time": "{}s", "max_cost_usd": "${}"}.get(budget, "{}").format(plain)


def spent(usage: Usage) -> str:
    tokens = ("about " if usage.estimated else "") + formatting.count(usage.total_tokens, "token")
    return " · ".join(filter(None, (tokens, formatting.cost_text(usage))))


def duration(took: timedelta | None) -> str:
    if took is None:
        return ""
    minutes, seconds = divmod(took.total_seconds(), 60)
    if minutes:
        return f"{minutes:,.0f}m {int(seconds):02}s"
    return f"{seconds:.1f}s" if seconds >= 1 else f"{seconds * 1000:.0f}ms"


def progress(request: Request) -> dict[str, str]:
    """How far a request is towards meeting its policy, by heading. Empty if it has none."""
    facts = {
        "Requested by": request.requested_by if request.approval else None,
        "Approved by": approvals.approved_by(request),
        "Still needed": approvals.still_needed(request),
        "Escalated to": ", ".join(dict.fromkeys(request.escalated_to)),
    }
    return {heading: text for heading, text in facts.items() if text}


def standing(request: Request, person: Person) -> str:
    """A request's progress in one line, and why this person cannot approve it, if they cannot."""
    facts = (f"{heading}: {text}" for heading, text in progress(request).items())
    return " · ".join(filter(None, (*facts, approvals.why_not(request, person))))


def outcome(request: Request) -> str:
    """How a request was settled or ended."""
    if request.decision is None:
        return "Nobody decided in time" if request.state == "expired" else "Withdrawn"
    by = approvals.decided_by(request)
    text = formatting.decision_text(request.decision, by, call=request.call)
    return text[0].upper() + text[1:]


def just_decided(request: Request, person: Person) -> str:
    """What became of the request that the person has come from. Empty if they did nothing."""
    if request.state != "waiting":
        return outcome(request)
    if all(vote.by != person.name for vote in request.votes):
        return ""
    return f"Your approval is recorded. Still needed: {approvals.still_needed(request)}"


def main_argument(arguments: Json) -> str:
    """A call's first text argument, which is usually the path, the query or the command."""
    texts = (value for value in arguments.values() if isinstance(value, str) and value)
    return next(texts, formatting.assignments(arguments))[:_LINE]


def value(argument: object) -> str:
    """Text is quoted only if it looks like another type or its ends are unclear."""
    if isinstance(argument, str) and argument[:1].isalpha() and argument == argument.strip():
        return argument if argument not in ("true", "false", "null") else f'"{argument}"'
    return formatting.json_text(argument)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The start of a long text, and a label for the rest. `rest` is None if too long for a page."""

    head: str
    more: str
    rest: str | None


def excerpt(text: str) -> Excerpt:
    text = text.rstrip("\n")
    head = "\n".join(text[:_HEAD_CHARACTERS].split("\n")[:_HEAD_LINES])
    rest = text[len(head) :]
    if rest.startswith("\n"):
        more, rest = formatting.count(rest.count("\n"), "more line"), rest[1:]
    else:
        more = formatting.count(len(rest), "more character") if rest else ""
    return Excerpt(head, more, rest if len(rest) <= _INLINE else None)
