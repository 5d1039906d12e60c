"""Events: the journal as users read it. Each entry makes exactly one event."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.types.approvals import Approval
from purra_interaction.domain.types.attachments import AttachmentInfo
from purra_interaction.domain.types.messages import Usage
from purra_interaction.domain.types.requests import Call, Decision
from purra_interaction.domain.types.runs import PlanStep, Preset
from purra_interaction.domain.types.states import RequestKind, RequestState, RunStatus
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import ErrorKind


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
        return {"type": self.type, **to_json(self)}


@dataclass(frozen=True, slots=True)
class RunStarted(Event):
    """A run was submitted, or the call `parent_call_id` began a child."""

    type = "run_started"
    prompt: str
    mode: str
    parent_call_id: str | None
    queued: bool = False
    attachments: tuple[AttachmentInfo, ...] = ()


@dataclass(frozen=True, slots=True)
class StatusChanged(Event):
    """A run has a new status. `running` twice in a row is a take-over.

    `ready` with `retry_at` parks the run, and `ready` again says that this time has come. `value`
    is the JSON of a completed run's typed result.
    """

    type = "status_changed"
    status: RunStatus
    reason: str | None
    by: str | None
    error_kind: ErrorKind | None = None
    retry_at: datetime | None = None
    value: Any = None


@dataclass(frozen=True, slots=True)
class ModelStarted(Event):
    """A model call begins. `attempt` is this event's `seq`, and tags the call's other events."""

    type = "model_started"
    attempt: int
    summarising: bool = False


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
    attachments: tuple[AttachmentInfo, ...] = ()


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
    approval: Approval | None = None


@dataclass(frozen=True, slots=True)
class RequestVoted(Event):
    """A person approved, and more are needed. The last approval is a `RequestSettled`."""

    type = "request_voted"
    request_id: str
    decision: Decision
    by: str
    roles: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class RequestEscalated(Event):
    """Holders of the role `to` may now fill any seat."""

    type = "request_escalated"
    request_id: str
    to: str


@dataclass(frozen=True, slots=True)
class RequestReminded(Event):
    """The request still waits, and a reminder is due."""

    type = "request_reminded"
    request_id: str


@dataclass(frozen=True, slots=True)
class RequestSettled(Event):
    """A person answered or decided."""

    type = "request_settled"
    request_id: str
    decision: Decision
    answers: Json | None
    by: str | None
    roles: tuple[str, ...] = ()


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


@dataclass(frozen=True, slots=True)
class ModelDeferred(Event):
    """The run's model is rate-limited or unavailable, so its next call waits until `retry_at`."""

    type = "model_deferred"
    error_kind: ErrorKind
    retry_at: datetime


@dataclass(frozen=True, slots=True)
class HistoryCompacted(Event):
    """The model's view was shortened: by a `summary`, or by clipping results to some characters."""

    type = "history_compacted"
    summary: str | None
    clipped_to: int | None


@dataclass(frozen=True, slots=True)
class TurnDequeued(Event):
    """The turns before this queued one have ended, so it can be executed."""

    type = "turn_dequeued"


@dataclass(frozen=True, slots=True)
class RunMoved(Event):
    """The run now goes on under another revision of its preset, or another definition."""

    type = "run_moved"
    preset: Preset
    by: str | None
