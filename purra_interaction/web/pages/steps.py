"""The steps that a run's page shows. Two that are equal look the same on the page."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import ClassVar

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.attachments import AttachmentInfo
from purra_interaction.domain.types.runs import PlanStep


@dataclass
class TextStep:
    """One model call's text. `aside` says why it is unfinished, if it is."""

    kind: ClassVar[str] = "text"
    id: str
    text: str = ""
    live: bool = True
    discarded: bool = False
    aside: str = ""
    summarising: bool = False


@dataclass
class ValueStep:
    """A run's typed result."""

    kind: ClassVar[str] = "value"
    id: str
    value: object


@dataclass
class SummaryStep:
    """The summary that a model sees in place of older messages."""

    kind: ClassVar[str] = "summary"
    id: str
    text: str


@dataclass
class RequestStep:
    """A request, with the votes, escalations and reminders that came while it waited."""

    kind: ClassVar[str] = "request"
    id: str
    agent: str
    revision: int = 0  # the `seq` of its latest event
    waits: bool = True
    arguments: Json = field(default_factory=dict)  # of its call, before any edit
    notes: list["StatusStep"] = field(default_factory=list)
    reminders: int = 0


@dataclass
class PlanVersion:
    kind: ClassVar[str] = "plan"
    id: str
    steps: tuple[PlanStep, ...]
    replaced: bool = False


@dataclass
class StatusStep:
    kind: ClassVar[str] = "note"
    id: str
    status: str
    text: str
    at: datetime | None = None


@dataclass
class CallStep:
    """A tool call, with the requests about it and the child that it began."""

    kind: ClassVar[str] = "call"
    id: str
    name: str
    arguments: Json = field(default_factory=dict)
    unreadable: str | None = None  # the arguments as written, if they are not a JSON object
    revision: int = 0  # the `seq` of the latest event that changed its input or output
    status: str = "waiting"
    allowed_by: str | None = None
    started_at: datetime | None = None
    took: timedelta | None = None
    output: str | None = None
    attachments: tuple[AttachmentInfo, ...] = ()
    has_line: bool = True  # false where a question or a plan is shown in its place
    steps: list["RequestStep | RunSteps"] = field(default_factory=list)

    @property
    def child(self) -> "RunSteps | None":
        return next((step for step in self.steps if isinstance(step, RunSteps)), None)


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
    steps: list["Step"] = field(default_factory=list)


Step = (
    TextStep
    | ValueStep
    | SummaryStep
    | RequestStep
    | PlanVersion
    | StatusStep
    | CallStep
    | RunSteps
)
