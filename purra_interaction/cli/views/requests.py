"""Requests of every kind: as rows, and in full."""

from collections.abc import Sequence

from purra_interaction.cli.layout import fields, hanging, table
from purra_interaction.cli.views import words
from purra_interaction.domain.answers import describe_allowed
from purra_interaction.domain.events import Event, ModelStarted, RunStarted, TextDelta
from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.questions import Question
from purra_interaction.domain.requests import Call, Decision, Request

_CONTEXT_LENGTH = 1000
_PAST = {"answer": "answered", "approve": "approved", "deny": "denied", "reconcile": "reconciled"}
_REMEMBERED = {"run": "for the rest of the run", "always": "from now on"}


def request_table(requests: Sequence[Request]) -> list[str]:
    scoped = any(request.scope != "default" for request in requests)
    rows = [
        {
            "ID": request.id,
            "KIND": request.kind,
            "STATE": request.state,
            "AGE": words.age(request.created_at),
            **({"SCOPE": request.scope} if scoped else {}),
            "ABOUT": _about(request),
        }
        for request in requests
    ]
    return table(rows, elastic=("SCOPE", "ABOUT"))


def request_page(request: Request, events: Sequence[Event]) -> list[str]:
    decision = decision_text(request.decision, request.settled_by) if request.decision else None
    head = [
        ("Request", f"{request.id} ({request.kind}, revision {request.revision})"),
        ("State", request.state),
        ("Scope", request.scope),
        ("Run", request.run_id),
        ("Root run", request.root_run_id if request.root_run_id != request.run_id else None),
        *context(request, events),
        ("Opened", words.when(request.created_at)),
        ("Expires", None if request.decision else words.when(request.expires_at)),
        ("Settled", words.when(request.settled_at)),
        ("Decision", decision),
    ]
    return [*fields(head), "", *request_body(request)]


def request_body(request: Request) -> list[str]:
    """What the person is asked. Nothing here is cut short: they decide on it."""
    lines = hanging("  ", request.detail) if request.detail else []
    if request.call:
        lines += _call_lines(request.call)
    for question in request.questions:
        lines += _question_lines(question, request.answers)
    return lines


def context(request: Request, events: Sequence[Event]) -> list[tuple[str, str | None]]:
    """Who asks, what it was told to do, and what it said as it asked."""
    task = said = ""
    for event in events:
        if getattr(event, "request_id", None) == request.id:
            break
        if event.run_id != request.run_id:
            continue
        if isinstance(event, RunStarted):
            task = event.prompt
        elif isinstance(event, ModelStarted):
            said = ""
        elif isinstance(event, TextDelta):
            said = event.text if event.restart else said + event.text
    return [
        ("Agent", " > ".join(request.agent_path)),
        ("Task", words.clipped(task, _CONTEXT_LENGTH)),
        ("It said", words.clipped(said, _CONTEXT_LENGTH)),
    ]


def decision_text(decision: Decision, by: str | None, answers: Json | None = None) -> str:
    details = [
        answers and words.assignments(answers),
        decision.outcome,
        decision.result and f"result {words.json_text(decision.result)}",
        decision.reason and f"reason {words.json_text(decision.reason)}",
        decision.remember and f"allowed {_REMEMBERED[decision.remember]}",
        decision.arguments and f"arguments changed to {words.assignments(decision.arguments)}",
        decision.extend and f"extended by {words.assignments(decision.extend)}",
    ]
    said = "; ".join(str(detail) for detail in details if detail)
    return _PAST[decision.verb] + (f" by {by}" if by else "") + (f": {said}" if said else "")


def _about(request: Request) -> str:
    if request.call:
        return words.call_text(request.call.name, request.call.arguments)
    if not request.questions:
        return request.detail
    many = f"({len(request.questions)}) " if len(request.questions) > 1 else ""
    return many + " / ".join(question.prompt for question in request.questions)


def _question_lines(question: Question, answers: Json | None) -> list[str]:
    notes = [describe_allowed(question)]
    if question.default is not None:
        notes.append(f"suggested: {words.answer_text(question.default)}")
    if not question.required:
        notes.append("optional")
    lines = hanging("  ", f"{question.id}: {question.prompt}")
    lines += hanging("    ", "; ".join(notes))
    if answers is not None:
        lines += hanging("    Answer: ", words.answer_text(answers.get(question.id)))
    return lines


def _call_lines(call: Call) -> list[str]:
    lines = hanging("  ", f"Call to {call.name} ({call.risk} risk)")
    for name, value in call.arguments.items():
        lines += hanging("    ", words.assignments({name: value}))
    if call.idempotency_key:
        lines += hanging("  Idempotency key: ", call.idempotency_key)
    return lines
