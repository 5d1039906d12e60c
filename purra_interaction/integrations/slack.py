"""A notification as a Slack message.

Slack finds mentions, links and markup in a message's `text` and in `mrkdwn` objects, so those
hold only our own words. Whatever a model or a person wrote goes in `plain_text` objects.
"""

import html
import re

from purra_interaction.domain.jsontext import Json, dumps
from purra_interaction.domain.notifications import Notification
from purra_interaction.domain.requests import Request
from purra_interaction.domain.runs import RunInfo

_LONGEST_TEXT = 3000  # Slack refuses the whole message if one text object is longer
_CUT = "… (cut short)"
# Controls, and the marks that reorder text, so that what is read is what was written.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_KINDS = {
    "question": "A question",
    "approval": "An approval",
    "budget": "A spent budget",
    "reconcile": "A call that was cut short",
}
_VERBS = {"answer": "answered", "approve": "approved", "deny": "denied", "reconcile": "reconciled"}


def message(notification: Notification, inbox_url: str | None) -> Json:
    if request := notification.request:
        id, page, agents = request.id, "requests", request.agent_path
        headline, details = _request_headline(notification, request), _request_details(request)
    else:
        run = notification.run
        assert run
        id, page, agents = run.id, "runs", (run.preset.id,)
        headline, details = _run_headline(run), [run.title, run.reason or ""]
    name = id
    if inbox_url:
        name = f"<{_escaped(inbox_url).replace('|', '%7C')}/{page}/{id}|{id}>"
    about = ([f"Agent: {' > '.join(agents)}"] if agents else []) + [f"Scope: {notification.scope}"]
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
    kind = _KINDS[request.kind]
    if notification.type == "request.opened":
        return (
            f"{kind} waits" if request.state == "waiting" else f"{kind} opened, and waits no more"
        )
    return f"{kind} was {_VERBS[request.decision.verb]}" if request.decision else f"{kind} expired"


def _request_details(request: Request) -> list[str]:
    """Answers are left out: a channel has more readers than the person who gave them expects."""
    details = [request.detail, "\n".join(question.prompt for question in request.questions)]
    if call := request.call:
        arguments = (request.decision and request.decision.arguments) or call.arguments
        details.append(f"{call.name} ({call.risk} risk): {dumps(arguments)}")
    return [*details, f"By {request.settled_by}" if request.settled_by else ""]


def _run_headline(run: RunInfo) -> str:
    return "A run failed" if run.status == "failed" else f"A run failed, and is now {run.status}"


def _plain(text: str) -> Json:
    text = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text[: _LONGEST_TEXT + 1])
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
