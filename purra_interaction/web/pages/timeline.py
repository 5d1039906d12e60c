"""A tree's events, folded into the nested steps that a run's page shows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import ClassVar

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types import events as e
from purra_interaction.domain.types.runs import PlanStep
from purra_interaction.domain.types.states import ENDED
from purra_interaction.web.labels import STATUSES


@dataclass
class Said:
    """One model call's text. `aside` says why it is unfinished, if it is."""

    kind: ClassVar[str] = "said"
    seq: int
    text: str = ""
    live: bool = True
    discarded: bool = False
    aside: str = ""


@dataclass
class Asked:
    kind: ClassVar[str] = "asked"
    id: str


@dataclass
class Planned:
    kind: ClassVar[str] = "planned"
    seq: int
    steps: tuple[PlanStep, ...]
    replaced: bool = False


@dataclass
class Note:
    kind: ClassVar[str] = "note"
    seq: int
    status: str
    text: str


@dataclass
class Called:
    """A tool call, with the requests about it and the child that it began."""

    kind: ClassVar[str] = "called"
    id: str
    name: str
    arguments: Json = field(default_factory=dict)
    status: str = "waiting"
    allowed_by: str | None = None
    started_at: datetime | None = None
    took: timedelta | None = None
    output: str | None = None
    has_line: bool = True  # a question or a plan says all that its call would
    steps: list["Asked | Branch"] = field(default_factory=list)


@dataclass
class Branch:
    """One run of the tree."""

    kind: ClassVar[str] = "branch"
    id: str
    agent: str
    prompt: str
    status: str = "ready"
    plan: Planned | None = None
    steps: list[Said | Asked | Planned | Note | Called] = field(default_factory=list)


class Timeline:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.request_ids: list[str] = []
        self.calls: dict[str, Called] = {}
        self._branches: dict[str, Branch] = {}
        self._speaking: dict[int, Said] = {}
        self._asking: dict[str, Called] = {}
        self._latest: Called | None = None
        for event in events:
            self._add(event)
        self.root = next(iter(self._branches.values()))
        for call in self.calls.values():
            if call.status == "running" and self.root.status != "running":
                call.status = "waiting"  # on a child that has paused

    @property
    def phase(self) -> tuple[str, str]:
        """What the tree is doing: a word for the stylesheet, and words for the person."""
        if self.root.status != "running":
            return self.root.status, STATUSES[self.root.status]
        if any(said.text for said in self._speaking.values()):
            return "streaming", "Streaming"
        for call in self.calls.values():
            if call.status == "running" and not any(isinstance(s, Branch) for s in call.steps):
                return "tool", f"Running {call.name}"
        return "thinking", "Thinking"

    def _add(self, event: e.Event) -> None:
        if isinstance(event, e.RunStarted):
            self._branches[event.run_id] = Branch(event.run_id, event.agent_path[-1], event.prompt)
        branch = self._branches[event.run_id]
        match event:
            case e.RunStarted(parent_call_id=str(call_id)):
                self.calls[call_id].steps.append(branch)
            case e.StatusChanged():
                self._move(branch, event)
            case e.ModelStarted():
                self._speaking[event.attempt] = Said(event.seq)
                branch.steps.append(self._speaking[event.attempt])
            case e.TextDelta():
                said = self._speaking[event.attempt]
                said.text = event.text if event.restart else said.text + event.text
            case e.ModelFinished():
                said = self._speaking.pop(event.attempt)
                said.live, said.discarded = False, event.discarded
                if event.incomplete:
                    said.aside = (
                        "Discarded: the model never sees this" if said.discarded else "Cut off"
                    )
            case e.ToolStarted():
                call = self._latest = self._call(branch, event.call_id, event.name)
                call.arguments, call.allowed_by = event.arguments, event.allowed_by
                call.status, call.started_at = "running", event.at
            case e.ToolSuspended():
                call = self._call(branch, event.call_id, event.name)
                call.status, call.started_at = "unknown" if event.uncertain else "waiting", None
            case e.ToolFinished():
                self._finish(self._call(branch, event.call_id, event.name), event)
            case e.RequestOpened():
                self._open(branch, event)
            case e.RequestSettled() if event.request_id in self._asking:
                refused = event.decision.verb == "deny"
                self._asking[event.request_id].status = "denied" if refused else "queued"
            case e.PlanChanged():
                self._plan(branch, event)

    def _call(self, branch: Branch, id: str, name: str) -> Called:
        if id not in self.calls:
            self.calls[id] = Called(id, name)
            branch.steps.append(self.calls[id])
        return self.calls[id]

    def _finish(self, call: Called, event: e.ToolFinished) -> None:
        # The last attempt alone: the event's `duration` includes the waits for a person before it.
        call.took = event.at - call.started_at if call.started_at else None
        call.output = event.content
        if not event.is_error:
            call.status = "done"
        elif call.status != "denied":
            call.status = "not run" if event.duration is None else "error"

    def _open(self, branch: Branch, event: e.RequestOpened) -> None:
        self.request_ids.append(event.request_id)
        if event.call_id is None:
            branch.steps.append(Asked(event.request_id))
            return
        call = self._call(branch, event.call_id, event.call.name if event.call else "")
        self._asking[event.request_id] = call
        call.steps.append(Asked(event.request_id))
        call.status = "unknown" if event.kind == "reconcile" else "waiting"
        call.has_line = call.name != "ask_user"
        if event.call:
            call.arguments = event.call.arguments

    def _plan(self, branch: Branch, event: e.PlanChanged) -> None:
        if self._latest:  # the call that changed the plan starts in the same commit
            self._latest.has_line = False
        if branch.plan and event.step:
            branch.plan.steps = event.steps
            return
        if branch.plan:
            branch.plan.replaced = True
        branch.plan = Planned(event.seq, event.steps)
        branch.steps.append(branch.plan)

    def _move(self, branch: Branch, event: e.StatusChanged) -> None:
        before, status = branch.status, event.status
        branch.status = status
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
        branch.steps.append(Note(event.seq, status, text))
        if status in ENDED:
            _abandon(branch)


def _abandon(branch: Branch) -> None:
    """A run that ends gives its open calls no result."""
    for call in branch.steps:
        if isinstance(call, Called) and call.status in ("waiting", "queued", "running"):
            call.status = "unfinished"
            for child in call.steps:
                if isinstance(child, Branch):
                    _abandon(child)
