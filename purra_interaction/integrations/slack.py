"""A notification as a Slack message.

Slack finds mentions, links and markup in a message's `text` and in `mrkdwn` objects, so those
hold only our own words. Whatever a model or a person wrote goes in `plain_text` objects.
"""

import html

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.notifications import Notification
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.presentation import formatting

_LONGEST_TEXT = 3000  # Slack refuses the whole message if one text object is longer
_CUT = "… (cut short)"
_KINDS = {
    "question": "A question",
    "approval": "An approval",
    "budget": "A spent budget",
    "reconcile": "A call that was cut short",
}
_NEWS = {
    "request.settled": "was settled",
    "request.expired": "expired",
    "request.cancelled": "was cancelled",
    "run.completed": "completed",
    "run.failed": "failed",
    "run.cancelled": "was cancelled",
    "run.blocked": "is blocked",
}


def message(notification: Notification, inbox_url: str | None) -> Json:
    if request := notification.request:
        id, page, agents = request.id, "requests", request.agent_path
        headline, details = _request_headline(notification, request), _request_details(request)
    else:
        run = notification.run
        assert run
        id, page, agents = run.id, "runs", (run.preset.id,)
        headline, details = _run_headline(notification, run), _run_details(notification, run)
    name = id
    if inbox_url:
        name = f"<{_escaped(inbox_url).replace('|', '%7C')}/{page}/{id}|{id}>"
    about = ([f"Agent: {formatting.path_text(agents)}"] if agents else []) + [
        f"Scope: {notification.scope}"
    ]
    title = {"type": "mrkdwn", "text": f"*{headline}*: {name}", "verbatim": True}
    sections = [title, *(_plain(text) for text in details if text.strip())]
    return {
        "text": f"{headline}: {id}",
        "blocks": [
            *({"type": "section", "text": text} for text in sections),
            {"type": "context", "elements": [_plain(text) for text in about]},
        ],
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _request_headline(notification: Notification, request: Request) -> str:
    opened = "waits" if request.state == "waiting" else "opened, and waits no more"
    return f"{_KINDS[request.kind]} {_NEWS.get(notification.type, opened)}"


def _request_details(request: Request) -> list[str]:
    asked = [
        line for q in request.questions for line in (q.prompt, *formatting.described_choices(q))
    ]
    details = [request.detail, "\n".join(asked)]
    if call := request.call:
        details.append(
            f"[{formatting.risk_text(call.risk)}] {formatting.call_text(call.name, call.arguments)}"
        )
    if request.decision:
        # Without the answers: a channel has more readers than the person who gave them expects.
        details.append(formatting.decision_text(request.decision, request.settled_by, call=call))
    return details


def _run_headline(notification: Notification, run: RunInfo) -> str:
    moved_on = notification.type == "run.failed" and run.status != "failed"
    return f"A run {_NEWS[notification.type]}" + (f", and is now {run.status}" if moved_on else "")


def _run_details(notification: Notification, run: RunInfo) -> list[str]:
    fix = formatting.BLOCKED_ADVICE if run.blocked else ""
    return [run.title, run.reason or "", fix, notification.output or ""]


def _plain(text: str) -> Json:
    text = formatting.visible(text[: 2 * _LONGEST_TEXT])
    if _length(text) > _LONGEST_TEXT:
        room = _LONGEST_TEXT - len(_CUT)
        for end, character in enumerate(text):
            if (room := room - _length(character)) < 0:
                text = text[:end] + _CUT
                break
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def _length(text: str) -> int:
    """The most that Slack could count: once escaped, in UTF-16."""
    return len(_escaped(text).encode("utf-16-le")) // 2


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
