"""Requests of every kind: as rows, and in full."""

from collections.abc import Mapping, Sequence

from purra_interaction.base.jsontext import Json
from purra_interaction.cli.output.approvals import deciders, policy_lines, progress_text
from purra_interaction.cli.output.tables import fields, hanging, table
from purra_interaction.cli.output.terminal import Alert, Heading, one_line
from purra_interaction.domain.questions.answers import describe_allowed
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.types.events import Event, ModelStarted, RunStarted, TextDelta
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Call, Request
from purra_interaction.presentation import budgets, formatting
from purra_interaction.presentation.approvals import current_call, why_not

_CONTEXT_LENGTH = 1000
_LONG_CALL = 150  # characters, past which a list may cut off the end of a call


def request_table(requests: Sequence[Request], tasks: Mapping[str, str]) -> list[str]:
    labelled = any(request.labels for request in requests)
    scoped = any(request.scope != "default" for request in requests)
    nested = any(request.agent_path[1:] for request in requests)
    restricted = any(map(progress_text, requests))
    rows = [
        {
            "ID": request.id,
            "KIND": request.kind,
            "STATE": request.state,
            "AGE": formatting.age(request.created_at),
            **({"SCOPE": request.scope} if scoped else {}),
            **({"AGENT": formatting.path_text(request.agent_path)} if nested else {}),
            **({"PROGRESS": progress_text(request)} if restricted else {}),
            "ABOUT": _about(request),
            **({"TASK": tasks.get(request.id, "")} if tasks else {}),
            **({"LABELS": formatting.labels_text(request.labels)} if labelled else {}),
        }
        for request in requests
    ]
    return table(rows, elastic=("SCOPE", "AGENT", "PROGRESS"), movable=("ABOUT", "TASK", "LABELS"))


def request_preview(request: Request, task: str | None) -> list[str]:
    """One of several requests that are about to be decided together."""
    age = formatting.age(request.created_at)
    lines: list[str] = [Heading(f"{request.id} ({request.kind}, {request.state}, {age} old)")]
    about = {
        "Scope": request.scope if request.scope != "default" else None,
        "Agent": formatting.path_text(request.agent_path) if request.agent_path[1:] else None,
        "Task": task,
        "Labels": formatting.labels_text(request.labels),
    }
    for name, text in about.items():
        lines += hanging(f"  {name}: ", one_line(text)) if text else []
    return lines + request_body(request)


def request_page(request: Request, events: Sequence[Event], reader: Person) -> list[str]:
    call, by = request.call, deciders(request)
    decision = (
        formatting.decision_text(request.decision, by, call=call) if request.decision else None
    )
    head = [
        ("Request", f"{request.id} ({request.kind}, revision {request.revision})"),
        ("State", request.state),
        ("Scope", request.scope),
        ("Run", request.run_id or "none: an application asks"),
        ("Root run", request.root_run_id if request.root_run_id != request.run_id else None),
        *context(request, events),
        ("Labels", formatting.labels_text(request.labels)),
        ("Opened", formatting.when(request.created_at)),
        ("Expires", None if request.decision else formatting.when(request.expires_at)),
        ("Settled", formatting.when(request.settled_at)),
        ("Decision", decision),
    ]
    lines = [*fields(head), "", *request_body(request)]
    if reason := why_not(request, reader):
        verb = "answer" if request.questions else "approve"
        lines += ["", *hanging(f"You cannot {verb} this: ", one_line(reason))]
    return lines


def request_body(request: Request) -> list[str]:
    """What the person is asked. Nothing here is cut short: they decide on it."""
    lines = policy_lines(request)
    if request.detail:  # it may quote the model, whose own line could pass for one of these
        lines += hanging("  ", one_line(budgets.reworded(request.detail)))
    if request.budget and request.state == "waiting":
        lines += hanging("  ", "Approving adds as much again, or an amount that you name.")
        lines += hanging("  ", "Denying fails the run.")
    if call := current_call(request):
        lines += _call_lines(request, call)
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
            task = "" if event.mode == "call" else event.prompt
        elif isinstance(event, ModelStarted):
            said = ""
        elif isinstance(event, TextDelta):
            said = event.text if event.restart else said + event.text
    return [
        ("Agent", formatting.path_text(request.agent_path)),
        ("Task", formatting.clipped(task, _CONTEXT_LENGTH)),
        ("It said", None if _reason(request) else formatting.clipped(said, _CONTEXT_LENGTH)),
    ]


def settlement_text(request: Request) -> str:
    """How a request was settled, and the call that this was about."""
    assert request.decision
    call, decision = request.call, request.decision
    text = formatting.decision_text(decision, deciders(request), request.answers, call)
    if call:
        text += "\n" + formatting.call_text(call.name, decision.arguments or call.arguments)
    return formatting.clipped(text, _CONTEXT_LENGTH)


def name_and_risk(call: Call) -> str:
    risk = formatting.risk_text(call.risk)
    return f"{call.name} ({risk})" if risk else call.name


def _reason(request: Request) -> str:
    return request.call.reason if request.call else ""


def _about(request: Request) -> str:
    if call := current_call(request):
        # First, because a narrow terminal cuts the end.
        if request.kind == "approval":
            mark = formatting.risk_text(call.risk)
        else:
            mark = "may still be running" if call.may_be_running else "cut short"
        mark = ", ".join(filter(None, [mark, "repeated" if call.repeats else ""]))
        if request.kind == "approval" and (steps := formatting.proposed_plan(call)):
            return "[plan] " + " ".join(f"{n}. {step.text}" for n, step in enumerate(steps, 1))
        return (f"[{mark}] " if mark else "") + _call_in_a_list(call)
    if not request.questions:
        return budgets.reworded(request.detail)
    many = f"({len(request.questions)}) " if len(request.questions) > 1 else ""
    return many + " / ".join(question.prompt for question in request.questions)


def _call_in_a_list(call: Call) -> str:
    """A long call has its short arguments first, so that a long text does not hide an amount."""
    if len(text := formatting.call_text(call.name, call.arguments)) <= _LONG_CALL:
        return text
    by_length = sorted(call.arguments.items(), key=lambda pair: len(formatting.json_text(pair[1])))
    return formatting.call_text(call.name, dict(by_length))


def _question_lines(question: Question, answers: Json | None) -> list[str]:
    notes = [describe_allowed(question)]
    if question.default is not None:
        notes.append(f"suggested: {formatting.answer_text(question.default)}")
    if not question.required:
        notes.append("optional")
    lines = hanging("  ", f"{question.id}: {question.prompt}")
    lines += hanging("    ", "; ".join(notes))
    for choice in formatting.described_choices(question):
        lines += hanging("    - ", choice)
    if answers is not None:
        lines += hanging("    Answer: ", formatting.answer_text(answers.get(question.id)))
    return lines


def _call_lines(request: Request, call: Call) -> list[str]:
    lines: list[str] = []
    if call.repeats:
        lines += map(Alert, hanging("  ", formatting.repeats_text(call)))
    if request.kind == "approval":
        # The model's reason comes before the call, so that the last thing read is what will run.
        reason = formatting.clipped(call.reason, _CONTEXT_LENGTH) or "(none given)"
        if formatting.path_text(request.agent_path):  # or no model of ours made the call
            lines += hanging("  The model's reason: ", reason)
        if steps := formatting.proposed_plan(call):
            lines.append("  The plan:")
            for number, step in enumerate(steps, 1):
                lines += hanging(f"    {number}. ", step.text)
            return lines
        label = "Asked to run" if request.state != "waiting" else "If approved, this runs"
        if request.decision and request.decision.arguments:
            label = "Approved to run, as edited"
    else:
        label = "MAY STILL BE RUNNING" if call.may_be_running else "Cut short"
    title = hanging("  ", f"{label}: {name_and_risk(call)}")
    lines += map(Alert, title) if call.risk == "high" or call.may_be_running else title
    for name, value in call.arguments.items():
        lines += hanging("    ", formatting.assignments({name: value}))
    if call.idempotency_key:
        lines += hanging("  Idempotency key: ", call.idempotency_key)
    return lines
