"""The result of a run that was one direct call."""

import json
from typing import Any

from purra_interaction.domain.journal.state import CallNode
from purra_interaction.domain.types.runs import CallOutcome, CallResult


def call_result(call: CallNode) -> CallResult:
    assert call.result
    outcome = outcome_of(call)
    value = _value(call) if outcome == "done" else None
    arguments = call.message.parsed() if call.arguments is None else call.arguments
    return CallResult(outcome, call.result.content, value, arguments, call.run.id)


def outcome_of(call: CallNode) -> CallOutcome:
    request = call.last_request
    if request and request.expired:
        return "expired"
    if request and request.decision and request.decision["verb"] == "deny":
        return "denied"
    return "error" if call.result and call.result.is_error else "done"


def _value(call: CallNode) -> Any:
    assert call.finished
    if call.last_request and (decision := call.last_request.decision):  # a person gave the result
        return decision.get("answers", decision.get("result"))
    text = call.finished.content
    if call.edited:  # the first line tells of the edit
        text = text.partition("\n")[2]
    return json.loads(text) if call.finished.is_json else text
