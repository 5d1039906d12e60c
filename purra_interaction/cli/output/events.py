"""A run's events as a timeline, which is also its audit trail."""

from datetime import date, datetime

from purra_interaction.base.jsontext import Json, digest
from purra_interaction.cli.output.runs import plan_text
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Heading, one_line
from purra_interaction.domain.types import events as e
from purra_interaction.domain.types.approvals import Approval, restricts
from purra_interaction.presentation import budgets, formatting
from purra_interaction.presentation.approvals import seats_text

_LONGEST = 400


class EventFormatter:
    """Renders events one at a time, in order.

    Unless `full`, long texts are cut, and say so. What a person was asked to allow, what they
    decided and what then ran are never cut.
    """

    def __init__(self, full: bool = False) -> None:
        self._most = None if full else _LONGEST
        self._day: date | None = None
        self._replies: dict[int, str] = {}
        self._opened: dict[str, e.RequestOpened] = {}
        self._edits: dict[str, Json] = {}  # by request, the arguments of its latest vote
        self._statuses: dict[str, str] = {}
        self._reconciled: set[str | None] = set()
        self._children: dict[tuple[str, ...], list[str]] = {}
        self._attempts: dict[str, datetime] = {}
        self._summaries: set[int] = set()
        self._previous: e.Event | None = None

    def lines(self, event: e.Event) -> list[str]:
        if isinstance(event, e.TextDelta):  # shown whole, when its model call ends
            so_far = "" if event.restart else self._replies.get(event.attempt, "")
            self._replies[event.attempt] = so_far + event.text
            return []
        if not (described := self.describe(event)):
            return []
        subject, text = described
        if isinstance(event, e.RunStarted | e.ToolFinished):
            for each in event.attachments:
                text += f"\nattached: {formatting.attachment_text(each)}"
        day, self._day = self._day, event.at.date()
        heading = [] if day == self._day else [Heading(f"{self._day} (UTC)")]
        lead = f"{event.at:%H:%M:%S}  {subject:<7}  " + "| " * len(event.agent_path[1:])
        return [*heading, *hanging(lead, self.child(event) + text)]

    def child(self, event: e.Event) -> str:
        """A label for a child's event. The later runs of one agent are numbered."""
        if not (path := event.agent_path[1:]):
            return ""
        runs = self._children.setdefault(path, [])
        if event.run_id not in runs:
            runs.append(event.run_id)
        number = runs.index(event.run_id) + 1
        return f"[{formatting.path_text(path)}{f' #{number}' if number > 1 else ''}] "

    def describe(self, event: e.Event) -> tuple[str, str] | None:
        """The event's subject, and what happened, unless the line before has already said that."""
        previous, self._previous = self._previous, event
        if isinstance(event, e.ToolFinished) and isinstance(previous, e.PlanChanged):
            return None
        if isinstance(event, e.ModelStarted) and event.summarising:
            self._summaries.add(event.attempt)
        return self._describe(event)

    def is_of_summary(self, event: e.Event) -> bool:
        """Whether the event belongs to a model call that summarises the history."""
        return getattr(event, "attempt", None) in self._summaries

    def _describe(self, event: e.Event) -> tuple[str, str]:
        match event:
            case e.RunStarted(mode="call"):
                return "run", f"{event.run_id} started as one call: {self._cut(event.prompt)}"
            case e.RunStarted():
                mode = "" if event.mode == "reactive" else f" in {event.mode} mode"
                began = "queued" if event.queued else "started"
                return "run", f"{event.run_id} {began}{mode}: {self._cut(event.prompt)}"
            case e.StatusChanged():
                return "run", self._status(event)
            case e.TurnDequeued():
                return "run", "ready: the turns before it have ended"
            case e.RunMoved():
                return "run", f"moved to {event.preset}" + (f" by {event.by}" if event.by else "")
            case e.ModelStarted():
                return "model", "called to summarise the history" if event.summarising else "called"
            case e.ModelDeferred():
                return "model", formatting.outage_text(event.error_kind, event.retry_at)
            case e.HistoryCompacted():
                summary = f": {self._cut(event.summary)}" if event.summary else ""
                return "history", formatting.compaction_text(event.clipped_to) + summary
            case e.ModelFinished():
                return "model", self._reply(event)
            case e.ToolStarted():
                self._attempts[event.call_id] = event.at
                call = formatting.call_text(event.name, event.arguments)
                call = call if event.allowed_by else self._cut(call)
                return "tool", f"started {call}{_permission(event)}"
            case e.ToolSuspended():
                state = "has an unknown outcome" if event.uncertain else "paused"
                return "tool", f"{event.name} {state}. {event.detail}"
            case e.ToolFinished():
                return "tool", f"{event.name} {self._ending(event)}: {self._cut(event.content)}"
            case e.RequestOpened():
                self._opened[event.request_id] = event
                return "request", f"{event.request_id} opened ({event.kind})\n{self._asked(event)}"
            case e.RequestVoted():
                return "request", f"{event.request_id} still waits after {self._decided(event)}"
            case e.RequestEscalated():
                return "request", f"{event.request_id} escalated to {one_line(event.to)}"
            case e.RequestReminded():
                return "request", f"{event.request_id} still waits, and a reminder is due"
            case e.RequestSettled():
                return "request", f"{event.request_id} {self._decided(event)}"
            case e.RequestEnded():
                return "request", f"{event.request_id} {event.state}"
            case e.PlanChanged(step=int(step)):
                return "plan", f"step {step} done: {event.steps[step - 1].text}"
            case e.PlanChanged():
                return "plan", plan_text(event.steps)
            case e.BudgetWarning():
                return (
                    "budget",
                    f"low on {budgets.used_text(event.budget, event.used, event.limit)}",
                )
        return "event", self._cut(formatting.json_text(event.to_json()))

    def _status(self, event: e.StatusChanged) -> str:
        before, self._statuses[event.run_id] = self._statuses.get(event.run_id), event.status
        if before == event.status == "running":
            return "running, taken over from a process that died or froze"
        if event.retry_at:
            return f"parked until {event.retry_at:%Y-%m-%d %H:%M:%S} UTC"
        if event.value is not None:
            return f"completed with the value {self._cut(formatting.json_text(event.value))}"
        kind = f" ({event.error_kind})" if event.error_kind not in (None, "other") else ""
        by = f" by {event.by}" if event.by else ""
        why = f": {budgets.reworded(event.reason)}" if event.reason else ""
        return event.status + kind + by + why

    def _reply(self, event: e.ModelFinished) -> str:
        ended = "discarded" if event.discarded else "cut off" if event.incomplete else "replied"
        notes = "; ".join(filter(None, [event.reason, formatting.tokens_text(event.usage)]))
        text = self._cut(self._replies.pop(event.attempt, ""))
        if self.is_of_summary(event):  # the summary is shown with `HistoryCompacted`
            return f"{'gave no summary' if event.incomplete else 'wrote a summary'} ({notes})"
        return f"{ended} ({notes})" + (f": {text}" if text else "")

    def _ending(self, event: e.ToolFinished) -> str:
        if event.call_id in self._reconciled:
            return "was closed on a person's word"
        if event.duration is None:
            return "was not run" if event.is_error else "returned"
        ended = "gave an error" if event.is_error else "returned"
        # Time only the last attempt: `duration` also includes earlier waits for a person.
        started = self._attempts.pop(event.call_id, event.at - event.duration)
        return f"{ended} after {(event.at - started).total_seconds():,.2f} s"

    def _asked(self, event: e.RequestOpened) -> str:
        parts = [_indented(self._cut(f"{each.id}: {each.prompt}")) for each in event.questions]
        if call := event.call:
            text = formatting.call_text(call.name, call.arguments)
            if risk := formatting.risk_text(call.risk):
                text += f" [{risk}]"
            parts.append(plan_text(formatting.proposed_plan(call)) or text)
            parts.append(formatting.repeats_text(call))
            parts.append(call.reason and f"The model's reason: {_indented(self._cut(call.reason))}")
        if event.approval:
            parts += _policy(event.approval)
        # A reconcile request's detail would repeat the line just printed for its call.
        parts.append("" if event.kind == "reconcile" else _indented(budgets.reworded(event.detail)))
        return "\n".join(filter(None, parts))

    def _decided(self, event: e.RequestVoted | e.RequestSettled) -> str:
        opened, decision = self._opened.get(event.request_id), event.decision
        if opened and decision.outcome in ("done", "fail"):
            self._reconciled.add(opened.call_id)
        call = opened.call if opened else None
        if call and decision.verb == "approve":
            # Every vote carries the edits before it. Show only what this person changed.
            before = self._edits.get(event.request_id, call.arguments)
            after = self._edits[event.request_id] = decision.arguments or call.arguments
            call = call.model_copy(update={"arguments": before})
            edit = None if digest(before) == digest(after) else after
            decision = decision.model_copy(update={"arguments": edit})
        roles = f" ({', '.join(event.roles)})" if event.roles else ""
        by = event.by and one_line(event.by + roles)
        if isinstance(event, e.RequestVoted):
            text = f"a vote to {decision.outcome or 'approve'} by {by}"
            if call and decision.arguments:
                text += f": {formatting.edit_text(call.arguments, decision.arguments)}"
            return text
        text = formatting.decision_text(decision, by, event.answers, call)
        return self._cut(text) if event.answers else text

    def _cut(self, text: str) -> str:
        return formatting.clipped(text, self._most)


def _indented(text: str) -> str:
    """Indent the later lines, so that none can pass for a line of the log's own."""
    return text.replace("\n", "\n  ")


def _policy(policy: Approval) -> list[str]:
    lines = [f"Summary: {one_line(policy.summary)}"] if policy.summary else []
    if restricts(policy):
        seats = seats_text(policy.roles or {"": policy.count})
        others = ", other than its requester" if policy.not_requester else ""
        lines.append(f"Needs {one_line(seats)}{others}")
    return lines


def _permission(event: e.ToolStarted) -> str:
    notes = [] if event.risk == "low" else [formatting.risk_text(event.risk)]
    if event.allowed_by:
        notes.append(formatting.permission_text(event.allowed_by))
    return f" [{', '.join(notes)}]" if notes else ""
