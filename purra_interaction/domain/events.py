"""Events: the journal as users read it. Each entry makes exactly one event."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar

from purra_interaction.domain import entries as e
from purra_interaction.domain import notes
from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.messages import Usage
from purra_interaction.domain.nodes import RunNode
from purra_interaction.domain.questions import Question, stored_question
from purra_interaction.domain.requests import Call, Decision, public
from purra_interaction.domain.runs import PlanStep
from purra_interaction.domain.times import moment
from purra_interaction.domain.transitions import RequestKind, RequestState, RunStatus
from purra_interaction.domain.tree import Tree


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened in a run tree. `seq` counts from 1, and is the cursor `after`."""

    type: ClassVar[str]
    seq: int
    at: datetime
    run_id: str
    agent_path: tuple[str, ...]

    def to_json(self) -> Json:
        """The event as a JSON-safe dict, with its `type`."""
        return {"type": self.type, **public(self)}


@dataclass(frozen=True, slots=True)
class RunStarted(Event):
    """A run was submitted, or the call `parent_call_id` began a child."""

    type = "run_started"
    prompt: str
    mode: str
    parent_call_id: str | None


@dataclass(frozen=True, slots=True)
class StatusChanged(Event):
    """A run has a new status. `running` twice in a row is a take-over."""

    type = "status_changed"
    status: RunStatus
    reason: str | None
    by: str | None


@dataclass(frozen=True, slots=True)
class ModelStarted(Event):
    """A model call begins. `attempt` is this event's `seq`, and tags the call's other events."""

    type = "model_started"
    attempt: int


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    """More text of one attempt. With `restart`, it replaces that attempt's text so far."""

    type = "text_delta"
    attempt: int
    text: str
    restart: bool


@dataclass(frozen=True, slots=True)
class ModelFinished(Event):
    """A model call ended. If it is `discarded`, its text is no part of the history."""

    type = "model_finished"
    attempt: int
    usage: Usage
    total_usage: Usage
    incomplete: bool
    discarded: bool
    reason: str | None


@dataclass(frozen=True, slots=True)
class ToolStarted(Event):
    """An attempt at a call begins.

    `allowed_by` is `"approval"`, `"run"` or a grant's id, and None if the call was not gated.
    A `risk` of `"medium"` is the notice that such tools leave.
    """

    type = "tool_started"
    call_id: str
    name: str
    arguments: Json
    risk: str
    allowed_by: str | None


@dataclass(frozen=True, slots=True)
class ToolSuspended(Event):
    """An attempt ended with no result: the tool asked, or, if `uncertain`, was cut short."""

    type = "tool_suspended"
    call_id: str
    name: str
    uncertain: bool
    detail: str


@dataclass(frozen=True, slots=True)
class ToolFinished(Event):
    """The call's result. `duration` is from its first start, and None if it never started."""

    type = "tool_finished"
    call_id: str
    name: str
    content: str
    is_error: bool
    duration: timedelta | None


@dataclass(frozen=True, slots=True)
class RequestOpened(Event):
    """A person is asked."""

    type = "request_opened"
    request_id: str
    kind: RequestKind
    call_id: str | None
    questions: tuple[Question, ...]
    call: Call | None
    detail: str


@dataclass(frozen=True, slots=True)
class RequestSettled(Event):
    """A person answered or decided."""

    type = "request_settled"
    request_id: str
    decision: Decision
    answers: Json | None
    by: str | None


@dataclass(frozen=True, slots=True)
class RequestEnded(Event):
    """A request is no longer pending."""

    type = "request_ended"
    request_id: str
    state: RequestState


@dataclass(frozen=True, slots=True)
class PlanChanged(Event):
    """The plan as it now stands. `step` is the one just done, from 1; None for a new version."""

    type = "plan_changed"
    steps: tuple[PlanStep, ...]
    step: int | None


@dataclass(frozen=True, slots=True)
class BudgetWarning(Event):
    """Four fifths or more of a budget is spent."""

    type = "budget_warning"
    budget: str
    used: float
    limit: float


def fold_event(tree: Tree, entry: e.Entry, at: int) -> Event:
    """Apply the entry to the tree, and describe it."""
    # Applying forgets a finished call and a landed ticket, so take them first.
    call = tree.calls.get(getattr(entry, "call", ""))
    attempt = tree.runs[entry.run].ticket if entry.run in tree.runs else 0
    tree.apply(entry, at)
    run = tree.runs[entry.run]
    base: dict[str, Any] = {
        "seq": tree.seq,
        "at": moment(at),
        "run_id": tree.run_id(run),
        "agent_path": tuple(run.path),
    }
    match entry:
        case e.Begun():
            return RunStarted(entry.prompt, entry.mode, entry.call or None, **base)
        case e.Moved():
            return StatusChanged(entry.status, (entry.error or {}).get("message"), entry.by, **base)
        case e.Reserved():
            return ModelStarted(tree.seq, **base)
        case e.Wrote():
            return TextDelta(attempt, entry.text, entry.restart, **base)
        case e.Replied() | e.Lost():
            return _model_finished(tree, entry, attempt, base)
        case e.Started() if call:
            arguments, allowed_by = call.arguments or {}, entry.allowed_by or None
            return ToolStarted(call.id, call.name, arguments, entry.risk, allowed_by, **base)
        case e.Asked() if call:
            return ToolSuspended(call.id, call.name, False, "It has a question.", **base)
        case e.Cut(cause="unstarted") if call:
            return ToolSuspended(call.id, call.name, False, "It was put off before it ran.", **base)
        case e.Cut() if call:
            detail = notes.cut_short(call.name, entry)
            return ToolSuspended(call.id, call.name, True, detail, **base)
        case e.Finished() if call:
            took = timedelta(microseconds=at - call.started_at) if call.started else None
            return ToolFinished(call.id, call.name, entry.content, entry.is_error, took, **base)
        case e.Opened():
            return _request_opened(entry, base)
        case e.Settled():
            decision, answers = Decision(**entry.decision), entry.decision.get("answers")
            return RequestSettled(entry.request, decision, answers, entry.by, **base)
        case e.Closed():
            return RequestEnded(entry.request, entry.state, **base)
        case e.Planned() | e.Stepped():
            return PlanChanged(_steps(run), getattr(entry, "step", None), **base)
        case e.Warned():
            return BudgetWarning(entry.budget, entry.used, entry.limit, **base)
    raise ValueError(f"entry {tree.seq} belongs to no call")


def _model_finished(tree: Tree, entry: e.Replied | e.Lost, attempt: int, base: Json) -> Event:
    usage = entry.usage(model_calls=1)
    if isinstance(entry, e.Replied):
        return ModelFinished(attempt, usage, tree.root.usage, entry.incomplete, False, None, **base)
    discarded, reason = entry.cause != "stop", entry.message or entry.cause
    return ModelFinished(attempt, usage, tree.root.usage, True, discarded, reason, **base)


def _request_opened(entry: e.Opened, base: Json) -> Event:
    body = entry.body
    questions = tuple(map(stored_question, body.get("questions", ())))
    call, detail = Call(**body["call"]) if "call" in body else None, body.get("detail", "")
    call_id = entry.call or None
    return RequestOpened(entry.request, entry.kind, call_id, questions, call, detail, **base)


def _steps(run: RunNode) -> tuple[PlanStep, ...]:
    return tuple(PlanStep(text=t, done=n in run.steps_done) for n, t in enumerate(run.plan, 1))
