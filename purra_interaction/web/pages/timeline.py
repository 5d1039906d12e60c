"""A tree's events, folded into the nested steps that a run's page shows."""

from collections.abc import Iterator

from purra_interaction.admin.run_record import RunRecord
from purra_interaction.base.jsontext import digest
from purra_interaction.domain.types import events as e
from purra_interaction.domain.types.states import ENDED
from purra_interaction.presentation import budgets, formatting
from purra_interaction.web import labels
from purra_interaction.web.pages.steps import (
    CallStep,
    PlanVersion,
    RequestStep,
    RunSteps,
    StatusStep,
    Step,
    SummaryStep,
    TextStep,
    ValueStep,
)


class Timeline:
    """The steps as they are now, or as they were at the event `until`."""

    def __init__(self, record: RunRecord, until: int | None = None) -> None:
        self.requests: dict[str, RequestStep] = {}
        self.calls: dict[str, CallStep] = {}
        self._record = record
        self._runs: dict[str, RunSteps] = {}
        self._open_replies: dict[int, TextStep] = {}
        self._call_of_request: dict[str, CallStep] = {}
        self._latest_call: CallStep | None = None
        for event in record.events[:until]:
            self._add(event)
        self.root = next(iter(self._runs.values()))
        if record.abandoned and until is None:
            self._cut_short()
        self._mark_open_calls(self.root, ended=False)

    def walk(self, parent: RunSteps | CallStep | None = None) -> Iterator[Step]:
        """Every step, in the order of the page."""
        for step in (parent or self.root).steps:
            yield step
            if isinstance(step, RunSteps | CallStep):
                yield from self.walk(step)

    @property
    def phase(self) -> tuple[str, str]:
        """What the tree is doing: a word for the stylesheet, and words for the person."""
        if self._record.info.blocked:
            return "blocked", labels.status(self._record.info)
        if self._record.abandoned:
            return "interrupted", "Interrupted"
        if self.root.status == "ready":
            return "ready", labels.status(self._record.info)
        if self.root.status != "running":
            return self.root.status, labels.STATUSES[self.root.status]
        if any(reply.text and not reply.summarising for reply in self._open_replies.values()):
            return "streaming", "Streaming"
        for call in self.calls.values():
            if call.status == "running" and not call.child:
                return "tool", f"Running {call.name}"
        if any(reply.summarising for reply in self._open_replies.values()):
            return "thinking", "Summarising"
        return "thinking", "Thinking"

    @property
    def failure(self) -> StatusStep | None:
        """Why and when the tree failed, if it has."""
        notes = (step for step in reversed(self.root.steps) if isinstance(step, StatusStep))
        failures = (note for note in notes if note.status == "failed")
        return next(failures, None) if self.root.status == "failed" else None

    @property
    def current_step(self) -> tuple[str, str] | None:
        """The id of the step that the tree is at, and words for it. A plan's step comes first."""
        if self.root.status == "completed":
            return None
        plan = self.root.plan
        for number, step in enumerate(plan.steps if plan else (), 1):
            if plan and not step.done:
                return plan.id, f"Step {number} of {len(plan.steps)}: {step.text}"
        for call in reversed(self.calls.values()):
            if call.status == "running" and call.has_line:
                return call.id, f"Now: {call.name} {labels.main_argument(call.arguments)}"
        return None

    def _cut_short(self) -> None:
        """Show what was in flight when the executor was lost. Only the next one can record it."""
        for reply in self._open_replies.values():
            reply.live, reply.aside = False, "Cut off"
        for call in self.calls.values():
            if call.status == "running" and not call.child:
                call.status = "unknown"

    def _mark_open_calls(self, run: RunSteps, ended: bool) -> None:
        """Word the calls with no result. This comes last, since a failed run may be continued."""
        ended = ended or run.status in ENDED
        for call in run.steps:
            if not isinstance(call, CallStep):
                continue
            if call.child:
                self._mark_open_calls(call.child, ended)
            if ended and call.status in ("waiting", "queued", "running"):
                call.status = "unfinished"
            elif call.status == "running" and call.child:
                call.status = self._standing(call.child)
            if call.status == "running" and call.started_at and not call.child:
                call.took = self._record.now - call.started_at

    def _standing(self, child: RunSteps) -> str:
        """The status of a call whose child has begun."""
        under = list(self.walk(child))
        busy = any(
            (isinstance(step, TextStep) and step.live)
            or (isinstance(step, CallStep) and step.status == "running")
            for step in under
        )
        if not busy and any(isinstance(step, RequestStep) and step.waits for step in under):
            return "waiting"
        return (
            "running" if self.root.status == "running" and not self._record.abandoned else "paused"
        )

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
                    _id(event), summarising=event.summarising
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
                    StatusStep(_id(event), "escalated", text)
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
            case e.HistoryCompacted(summary=str(summary)):
                run.steps.append(SummaryStep(_id(event), summary))
            case e.HistoryCompacted():
                text = f"History shortened: {formatting.compaction_text(event.clipped_to)}"
                run.steps.append(StatusStep(_id(event), "compacted", text))
            case e.TurnDequeued():
                run.steps.append(StatusStep(_id(event), "ready", "The turns before it have ended"))
            case e.RunMoved():
                text = f"Moved to {event.preset}" + (f" by {event.by}" if event.by else "")
                run.steps.append(StatusStep(_id(event), "moved", text))
        if request := self.requests.get(getattr(event, "request_id", "")):
            request.revision = event.seq
            request.waits &= not isinstance(event, e.RequestSettled | e.RequestEnded)
        if about := self.calls.get(getattr(event, "call_id", "")):
            about.revision = event.seq

    def _call(self, run: RunSteps, id: str, name: str) -> CallStep:
        if id not in self.calls:
            call = self.calls[id] = CallStep(f"call-{id}", name)
            run.steps.append(call)
            written = self._record.written[id]  # all there is of a call that is refused
            try:
                call.arguments = written.parsed()
            except (ValueError, RecursionError):
                call.unreadable = str(written.arguments)
        return self.calls[id]

    def _finish(self, call: CallStep, event: e.ToolFinished) -> None:
        # Time only the last attempt: `duration` also includes earlier waits for a person.
        call.took = event.at - call.started_at if call.started_at else None
        call.output, call.attachments, call.started_at = event.content, event.attachments, None
        if not event.is_error:
            call.status = "done"
        elif call.status != "denied":
            call.status = "not run" if event.duration is None else "error"

    def _open(self, run: RunSteps, event: e.RequestOpened) -> None:
        request = self.requests[event.request_id] = RequestStep(event.request_id, run.agent)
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
        call.revision = event.seq
        did = "approved" if event.decision.verb == "approve" else "voted to run it again"
        if digest(before) != digest(call.arguments):
            did = f"{formatting.edit_text(before, call.arguments)} and {did}"
        text = f"{event.by} {did}, which was not yet enough"
        request.notes.append(StatusStep(_id(event), "voted", text))

    def _plan(self, run: RunSteps, event: e.PlanChanged) -> None:
        if self._latest_call:  # the call that changed the plan starts in the same commit
            self._latest_call.has_line = False
        if run.plan and event.step:
            run.plan.steps = event.steps
            return
        if run.plan:
            run.plan.replaced = True
        run.plan = PlanVersion(_id(event), event.steps)
        run.steps.append(run.plan)

    def _move(self, run: RunSteps, event: e.StatusChanged) -> None:
        before, status = run.status, event.status
        run.status = status
        if event.value is not None:
            run.steps.append(ValueStep(f"result-{event.seq}", event.value))
        if status in ("stopped", "failed", "cancelled"):
            text = labels.STATUSES[status]
        elif before in ("stopped", "failed"):
            text = "Continued"
        elif before == status == "running":
            text = "Taken over from a process that died or froze"
        else:
            return
        reason = budgets.reworded(event.reason or "")
        text += (f" by {event.by}" if event.by else "") + (f". {reason}" if reason else "")
        run.steps.append(StatusStep(_id(event), status, text, event.at))


def _note_outage(run: RunSteps, event: e.ModelDeferred) -> None:
    """Add one note for an outage, however often the run is parked in it."""
    shown = (step for step in reversed(run.steps) if not isinstance(step, TextStep) or step.text)
    last = next(shown, None)
    if not (isinstance(last, StatusStep) and last.status == "parked"):
        cause = formatting.outage_cause(event.error_kind)
        run.steps.append(StatusStep(_id(event), "parked", f"Put off: the model was {cause}"))


def _note_reminder(request: RequestStep, event: e.RequestReminded) -> None:
    """Keep one note for all of a request's reminders, at the place of the latest."""
    request.reminders += 1
    text = f"Still waiting after {formatting.count(request.reminders, 'reminder')}"
    others = (note for note in request.notes if note.status != "reminded")
    request.notes = [*others, StatusStep(_id(event), "reminded", text)]


def _id(event: e.Event) -> str:
    return f"step-{event.seq}"
