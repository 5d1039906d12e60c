"""Slack messages: one for a notification, and one that shows a request as it stands."""

from collections.abc import Sequence

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.notifications import Notification
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.integrations.slack import forms, text
from purra_interaction.integrations.slack.payloads import Action, Shown
from purra_interaction.presentation import approvals, formatting
from purra_interaction.presentation.budgets import reworded

_KINDS = {
    "question": "A question",
    "approval": "An approval",
    "budget": "A spent budget",
    "reconcile": "A call that was cut short",
}
_NEWS = {
    "request.voted": "has a new vote",
    "request.escalated": "was escalated",
    "request.reminder": "still waits",
    "request.settled": "was settled",
    "request.expired": "expired",
    "request.cancelled": "was cancelled",
    "run.completed": "completed",
    "run.failed": "failed",
    "run.cancelled": "was cancelled",
    "run.blocked": "is blocked",
}
_STATES = {"waiting": "waits", "expired": "expired", "cancelled": "was cancelled"}


def of_notification(notification: Notification, inbox_url: str | None) -> Json:
    """What an incoming webhook posts."""
    if request := notification.request:
        headline = _request_headline(notification, request)
        return _about_request(request, headline, _request_details(request), inbox_url)
    run = notification.run
    assert run
    link = inbox_url and f"{inbox_url}/runs/{run.id}"
    headline, details = _run_headline(notification, run), _run_details(notification, run)
    return _message(headline, run.id, link, details, _origin((run.preset.id,), run.scope))


def of_request(request: Request, inbox_url: str | None) -> Json:
    """The request as it stands, with the buttons that can settle it."""
    headline = f"{_KINDS[request.kind]} {_STATES.get(request.state, 'was settled')}"
    details = _request_details(request)
    if request.state != "waiting":
        return _about_request(request, headline, details, inbox_url)
    if request.expires_at:
        details.append(f"Expires at {request.expires_at:%Y-%m-%d %H:%M:%S} UTC")
    if reason := why_not_here(request):
        details.append(f"{reason} Open it in the inbox, or run: purra show {request.id}")
    message = _about_request(request, headline, details, inbox_url)
    if buttons := _buttons(request, inbox_url):
        message["blocks"].append({"type": "actions", "elements": buttons})
    return message


def of_nudge(notification: Notification, request: Request, inbox_url: str | None) -> Json:
    """An escalation or a reminder, for the thread of the request's own message."""
    headline = _request_headline(notification, request)
    return _about_request(request, headline, [_summary(request), *_progress(request)], inbox_url)


def of_refusal(reason: str) -> Json:
    return {"text": "Nothing was changed.", "blocks": [text.section(reason)]}


def why_not_here(request: Request) -> str | None:
    """Why it cannot be approved or answered in Slack. Nobody may approve what they cannot see."""
    if request.kind == "reconcile":
        return "Someone must find out what this call did."
    if request.call and request.kind == "approval" and not text.fits(_call(request)):
        return "The arguments are too long to show here, so it cannot be approved here."
    if request.kind == "question" and forms.form(request) is None:
        return "The questions are too long for a Slack form."
    return None


def _buttons(request: Request, inbox_url: str | None) -> list[Json]:
    def button(action: Action, label: str, **style: str) -> Json:
        named = {"action_id": action, "value": Shown.of(request).model_dump_json()}
        return {"type": "button", "text": text.plain(label), **named, **style}

    buttons = []
    if why_not_here(request):
        if inbox_url:
            link = {"action_id": "open", "url": f"{inbox_url}/requests/{request.id}"}
            buttons.append({"type": "button", "text": text.plain("Open in the inbox"), **link})
    elif request.kind == "question":
        buttons.append(button("answer", "Answer", style="primary"))
    else:
        label = "Allow as much again" if request.budget else "Approve"
        buttons.append(button("approve", label, style="primary"))
    if request.kind != "reconcile":
        label = "Decline" if request.kind == "question" else "Deny"
        buttons.append(button("deny", label, style="danger"))
    return buttons


def _about_request(
    request: Request, headline: str, details: list[str], inbox_url: str | None
) -> Json:
    link = inbox_url and f"{inbox_url}/requests/{request.id}"
    origin = _origin(request.agent_path, request.scope)
    if request.requested_by:
        origin.append(f"Requested by: {request.requested_by}")
    return _message(headline, request.id, link, details, origin)


def _message(
    headline: str, id: str, link: str | None, details: list[str], origin: list[str]
) -> Json:
    name = f"<{text.escaped(link).replace('|', '%7C')}|{id}>" if link else id
    title = {"type": "mrkdwn", "text": f"*{headline}*: {name}", "verbatim": True}
    return {
        "text": f"{headline}: {id}",
        "blocks": [
            {"type": "section", "text": title},
            *(text.section(detail) for detail in details if detail.strip()),
            {"type": "context", "elements": [text.plain(each) for each in origin]},
        ],
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _origin(agents: Sequence[str], scope: str) -> list[str]:
    return ([f"Agent: {formatting.path_text(agents)}"] if agents else []) + [f"Scope: {scope}"]


def _request_headline(notification: Notification, request: Request) -> str:
    waits = request.state == "waiting"
    news = _NEWS.get(notification.type, "waits" if waits else "opened, and waits no more")
    if notification.type == "request.reminder" and not waits:
        news = "waits no more"
    return f"{_KINDS[request.kind]} {news}"


def _request_details(request: Request) -> list[str]:
    asked = [
        line for q in request.questions for line in (q.prompt, *formatting.described_choices(q))
    ]
    details = [_summary(request), reworded(request.detail), "\n".join(asked)]
    if request.call:
        details += [_call(request), formatting.repeats_text(request.call)]
    details += _progress(request)
    if decision := request.decision:
        # Without the answers: a channel has more readers than the person who gave them expects.
        by = approvals.decided_by(request)
        details.append(formatting.decision_text(decision, by, call=request.call))
    return details


def _summary(request: Request) -> str:
    # Labelled, since it may quote the model, and must not pass for the call below it.
    summary = request.approval and request.approval.summary
    return f"Summary: {summary}" if summary else ""


def _call(request: Request) -> str:
    call = approvals.current_call(request)
    assert call
    risk = formatting.risk_text(call.risk)
    return (risk and f"[{risk}] ") + formatting.call_text(call.name, call.arguments)


def _progress(request: Request) -> list[str]:
    lines = {
        "Approved by": approvals.approved_by(request),
        "Still needed": approvals.still_needed(request),
    }
    return [f"{label}: {words}" for label, words in lines.items() if words]


def _run_headline(notification: Notification, run: RunInfo) -> str:
    moved_on = notification.type == "run.failed" and run.status != "failed"
    return f"A run {_NEWS[notification.type]}" + (f", and is now {run.status}" if moved_on else "")


def _run_details(notification: Notification, run: RunInfo) -> list[str]:
    fix = formatting.BLOCKED_ADVICE if run.blocked else ""
    return [run.title, reworded(run.reason or ""), fix, notification.output or ""]
