"""A tree's events, folded into the nested steps that a run's page shows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import ClassVar

from purra_interaction.base.jsontext import Json, digest
from purra_interaction.domain.types import events as e
from purra_interaction.domain.types.attachments import AttachmentInfo
from purra_interaction.domain.types.runs import PlanStep
from purra_interaction.domain.types.states import ENDED
from purra_interaction.presentation import formatting
from purra_interaction.web.labels import STATUSES


@dataclass
class TextStep:
    """One model call's text. `aside` says why it is unfinished, if it is."""

    kind: ClassVar[str] = "text"
    seq: int
    text: str = ""
    live: bool = True
    discarded: bool = False
    aside: str = ""
    summarising: bool = False


@dataclass
class ValueStep:
    """A run's typed result."""

    kind: ClassVar[str] = "value"
    seq: int
    value: object


@dataclass
class RequestStep:
    """A request, with the votes, escalations and reminders that came while it waited."""

    kind: ClassVar[str] = "request"
    id: str
    arguments: Json = field(default_factory=dict)  # of its call, before any edit
    notes: list["StatusStep"] = field(default_factory=list)
    reminders: int = 0


@dataclass
class PlanVersion:
    kind: ClassVar[str] = "plan"
    seq: int
    steps: tuple[PlanStep, ...]
    replaced: bool = False


@dataclass
class StatusStep:
    kind: ClassVar[str] = "note"
    seq: int
    status: str
    text: str


@dataclass
class CallStep:
    """A tool call, with the requests about it and the child that it began."""

    kind: ClassVar[str] = "call"
    id: str
    name: str
    arguments: Json = field(default_factory=dict)
    status: str = "waiting"
    allowed_by: str | None = None
    started_at: datetime | None = None
    took: timedelta | None = None
    output: str | None = None
    attachments: tuple[AttachmentInfo, ...] = ()
    has_line: bool = True  # false where a question or a plan is shown in its place
    steps: list["RequestStep | RunSteps"] = field(default_factory=list)


@dataclass
class RunSteps:
    """One run of the tree."""

    kind: ClassVar[str] = "run"
    id: str
    agent: str
    prompt: str
    attachments: tuple[AttachmentInfo, ...]
    status: str = "ready"
    plan: PlanVersion | None = None
    steps: list[TextStep | ValueStep | RequestStep | PlanVersion | StatusStep | CallStep] = field(
        default_factory=list
    )


class Timeline:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.requests: dict[str, RequestStep] = {}
        self.calls: dict[str, CallStep] = {}
        self._runs: dict[str, RunSteps] = {}
        self._open_replies: dict[int, TextStep] = {}
        self._call_of_request: dict[str, CallStep] = {}
        self._latest_call: CallStep | None = None
        for event in events:
            self._add(event)
        self.root = next(iter(self._runs.values()))
        for call in self.calls.values():
            if call.status == "running" and self.root.status != "running":
                call.status = "waiting"  # on a child that has paused

    @property
    def phase(self) -> tuple[str, str]:
        """What the tree is doing: a word for the stylesheet, and words for the person."""
        if self.root.status != "running":
            return self.root.status, STATUSES[self.root.status]
        if any(reply.text for reply in self._open_replies.values()):
            return "streaming", "Streaming"
        for call in self.calls.values():
            if call.status == "running" and not any(isinstance(s, RunSteps) for s in call.steps):
                return "tool", f"Running {call.name}"
        return "thinking", "Thinking"

    def _add(self, event: e.Event) -> None:
        if isinstance(event, e.RunStarted):
            self._runs[event.run_id] = RunSteps(
                event.run_id, event.agent_path[-1], event.prompt, event.attachments
            )
        run = self._runs[event.run_id]
        match event:
            case e.RunStarted(parent_call_id=str(call_id)):
                self.calls[call_id].steps.append(run)
            case e.StatusChanged():
                self._move(run, event)
            case e.ModelStarted():
                self._open_replies[event.attempt] = TextStep(
                    event.seq, summarising=event.summarising
                )
                run.steps.append(self._open_replies[event.attempt])
            case e.TextDelta():
                reply = self._open_replies[event.attempt]
                reply.text = event.text if event.restart else reply.text + event.text
            case e.ModelFinished():
                reply = self._open_replies.pop(event.attempt)
                reply.live, reply.discarded = False, event.discarded
                if event.incomplete:
                    reply.aside = (
                        "Discarded: the model never sees this" if reply.discarded else "Cut off"
                    )
            case e.ToolStarted():
                call = self._latest_call = self._call(run, event.call_id, event.name)
                call.arguments, call.allowed_by = event.arguments, event.allowed_by
                call.status, call.started_at = "running", event.at
            case e.ToolSuspended():
                call = self._call(run, event.call_id, event.name)
                call.status, call.started_at = "unknown" if event.uncertain else "waiting", None
            case e.ToolFinished():
                self._finish(self._call(run, event.call_id, event.name), event)
            case e.RequestOpened():
                self._open(run, event)
            case e.RequestVoted():
                self._vote(event)
            case e.RequestEscalated():
                text = f"Escalated to {event.to}, who may now decide too"
                self.requests[event.request_id].notes.append(
                    StatusStep(event.seq, "escalated", text)
                )
            case e.RequestReminded():
                _note_reminder(self.requests[event.request_id], event)
            case e.RequestSettled() if event.request_id in self._call_of_request:
                refused = event.decision.verb == "deny"
                self._call_of_request[event.request_id].status = "denied" if refused else "queued"
            case e.PlanChanged():
                self._plan(run, event)
            case e.ModelDeferred():
                _note_outage(run, event)
            case e.HistoryCompacted():
                text = f"History shortened: {formatting.compaction_text(event.clipped_to)}"
                run.steps.append(StatusStep(event.seq, "compacted", text))
            case e.TurnDequeued():
                run.steps.append(StatusStep(event.seq, "ready", "The turns before it have ended"))
            case e.RunMoved():
                text = f"Moved to {event.preset}" + (f" by {event.by}" if event.by else "")
                run.steps.append(StatusStep(event.seq, "moved", text))

    def _call(self, run: RunSteps, id: str, name: str) -> CallStep:
        if id not in self.calls:
            self.calls[id] = CallStep(id, name)
            run.steps.append(self.calls[id])
        return self.calls[id]

    def _finish(self, call: CallStep, event: e.ToolFinished) -> None:
        # Time only the last attempt: `duration` also includes earlier waits for a person.
        call.took = event.at - call.started_at if call.started_at else None
        call.output, call.attachments = event.content, event.attachments
        if not event.is_error:
            call.status = "done"
        elif call.status != "denied":
            call.status = "not run" if event.duration is None else "error"

    def _open(self, run: RunSteps, event: e.RequestOpened) -> None:
        request = self.requests[event.request_id] = RequestStep(event.request_id)
        if event.call_id is None:
            run.steps.append(request)
            return
        call = self._call(run, event.call_id, event.call.name if event.call else "")
        self._call_of_request[event.request_id] = call
        call.steps.append(request)
        call.status = "unknown" if event.kind == "reconcile" else "waiting"
        call.has_line = call.name != "ask_user"
        if event.call:
            call.arguments = request.arguments = event.call.arguments

    def _vote(self, event: e.RequestVoted) -> None:
        request, call = self.requests[event.request_id], self._call_of_request[event.request_id]
        before, call.arguments = call.arguments, event.decision.arguments or request.arguments
        did = "approved" if event.decision.verb == "approve" else "voted to run it again"
        if digest(before) != digest(call.arguments):
            did = f"{formatting.edit_text(before, call.arguments)} and {did}"
        text = f"{event.by} {did}, which was not yet enough"
        request.notes.append(StatusStep(event.seq, "voted", text))

    def _plan(self, run: RunSteps, event: e.PlanChanged) -> None:
        if self._latest_call:  # the call that changed the plan starts in the same commit
            self._latest_call.has_line = False
        if run.plan and event.step:
            run.plan.steps = event.steps
            return
        if run.plan:
            run.plan.replaced = True
        run.plan = PlanVersion(event.seq, event.steps)
        run.steps.append(run.plan)

    def _move(self, run: RunSteps, event: e.StatusChanged) -> None:
        before, status = run.status, event.status
        run.status = status
        if event.value is not None:
            run.steps.append(ValueStep(event.seq, event.value))
        if status in ("stopped", "failed", "cancelled"):
            text = STATUSES[status]
        elif before in ("stopped", "failed"):
            text = "Continued"
        elif before == status == "running":
            text = "Taken over from a process that died or froze"
        else:
            return
        text += (f" by {event.by}" if event.by else "") + (
            f". {event.reason}" if event.reason else ""
        )
        run.steps.append(StatusStep(event.seq, status, text))
        if status in ENDED:
            _mark_unfinished(run)


def _note_outage(run: RunSteps, event: e.ModelDeferred) -> None:
    """Add one note for an outage, however often the run is parked in it."""
    shown = (step for step in reversed(run.steps) if not isinstance(step, TextStep) or step.text)
    last = next(shown, None)
    if not (isinstance(last, StatusStep) and last.status == "parked"):
        cause = "rate-limited" if event.error_kind == "rate_limit" else "unavailable"
        run.steps.append(StatusStep(event.seq, "parked", f"Put off: the model was {cause}"))


def _note_reminder(request: RequestStep, event: e.RequestReminded) -> None:
    """Keep one note for all of a request's reminders, at the place of the latest."""
    request.reminders += 1
    text = f"Still waiting after {formatting.count(request.reminders, 'reminder')}"
    others = (note for note in request.notes if note.status != "reminded")
    request.notes = [*others, StatusStep(event.seq, "reminded", text)]


def _mark_unfinished(run: RunSteps) -> None:
    """Mark the calls that were still open when their run ended, and so have no result."""
    for call in run.steps:
        if isinstance(call, CallStep) and call.status in ("waiting", "queued", "running"):
            call.status = "unfinished"
            for child in call.steps:
                if isinstance(child, RunSteps):
                    _mark_unfinished(child)
