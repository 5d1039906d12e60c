"""A run's events as a timeline, which is also its audit trail."""

from datetime import date

from purra_interaction.cli.layout import hanging
from purra_interaction.cli.terminal import Heading
from purra_interaction.cli.views import words
from purra_interaction.cli.views.requests import decision_text
from purra_interaction.cli.views.runs import plan_text
from purra_interaction.domain import events as e

_LONGEST = 400
_ALLOWED_BY = {"approval": "approved", "run": "allowed for this run"}


class Timeline:
    """Renders events one at a time, in order. Unless `full`, long texts are cut, and say so."""

    def __init__(self, full: bool = False) -> None:
        self._most = None if full else _LONGEST
        self._day: date | None = None
        self._replies: dict[int, str] = {}

    def lines(self, event: e.Event) -> list[str]:
        if isinstance(event, e.TextDelta):  # shown whole, when its model call ends
            so_far = "" if event.restart else self._replies.get(event.attempt, "")
            self._replies[event.attempt] = so_far + event.text
            return []
        day, self._day = self._day, event.at.date()
        heading = [] if day == self._day else [Heading(f"{self._day} (UTC)")]
        subject, text = self._describe(event)
        child = f"[{' > '.join(event.agent_path[1:])}] " if event.agent_path[1:] else ""
        return [*heading, *hanging(f"{event.at:%H:%M:%S}  {subject:<7}  ", child + text)]

    def _describe(self, event: e.Event) -> tuple[str, str]:
        match event:
            case e.RunStarted():
                mode = "" if event.mode == "reactive" else f" in {event.mode} mode"
                return "run", f"{event.run_id} started{mode}: {self._cut(event.prompt)}"
            case e.StatusChanged():
                by = f" by {event.by}" if event.by else ""
                return "run", event.status + by + (f": {event.reason}" if event.reason else "")
            case e.ModelStarted():
                return "model", "called"
            case e.ModelFinished():
                return "model", self._reply(event)
            case e.ToolStarted():
                call = self._cut(words.call_text(event.name, event.arguments))
                return "tool", f"started {call}{_permission(event)}"
            case e.ToolSuspended():
                state = "has an unknown outcome" if event.uncertain else "paused"
                return "tool", f"{event.name} {state}. {event.detail}"
            case e.ToolFinished():
                ended = "gave an error" if event.is_error else "returned"
                took = f" after {event.duration.total_seconds():,.2f} s" if event.duration else ""
                return "tool", f"{event.name} {ended}{took}: {self._cut(event.content)}"
            case e.RequestOpened():
                return "request", f"{event.request_id} opened ({event.kind})\n{self._asked(event)}"
            case e.RequestSettled():
                decision = decision_text(event.decision, event.by, event.answers)
                return "request", f"{event.request_id} {self._cut(decision)}"
            case e.RequestEnded():
                return "request", f"{event.request_id} {event.state}"
            case e.PlanChanged(step=int(step)):
                return "plan", f"step {step} done: {event.steps[step - 1].text}"
            case e.PlanChanged():
                return "plan", plan_text(event.steps)
            case e.BudgetWarning():
                used = f"{event.used:,.10g} of {event.limit:,.10g}"
                return "budget", f"{event.budget} is nearly spent: {used}"
        return "event", self._cut(words.json_text(event.to_json()))

    def _reply(self, event: e.ModelFinished) -> str:
        ended = "discarded" if event.discarded else "cut off" if event.incomplete else "replied"
        notes = "; ".join(filter(None, [event.reason, words.tokens_text(event.usage)]))
        text = self._cut(self._replies.pop(event.attempt, ""))
        return f"{ended} ({notes})" + (f": {text}" if text else "")

    def _asked(self, event: e.RequestOpened) -> str:
        parts = [f"{question.id}: {question.prompt}" for question in event.questions]
        if event.call:
            parts.append(words.call_text(event.call.name, event.call.arguments))
        return "\n".join(self._cut(part) for part in [*parts, event.detail] if part)

    def _cut(self, text: str) -> str:
        return words.clipped(text, self._most)


def _permission(event: e.ToolStarted) -> str:
    notes = [] if event.risk == "low" else [f"{event.risk} risk"]
    if event.allowed_by:
        notes.append(_ALLOWED_BY.get(event.allowed_by, f"allowed by {event.allowed_by}"))
    return f" [{', '.join(notes)}]" if notes else ""
