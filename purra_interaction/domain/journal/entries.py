"""The journal's entries: the stored format of everything that happens in a run tree.

Fields hold plain JSON, and those at their default are left out. A field may be added with a
default. Any other change needs a new `VERSION`, and a reader for the old one.
"""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

from purra_interaction.base.jsontext import Json, dumps, loads
from purra_interaction.domain.types.budgets import StoredBudgets
from purra_interaction.domain.types.messages import Usage
from purra_interaction.domain.types.states import RequestKind, RequestState, RunStatus

VERSION = 1

Cause = Literal[
    "crash", "stop", "handback", "end",  # of any work
    "timeout", "unknown", "unstarted",  # of a tool
    "dropped", "error",  # of a model call
]  # fmt: skip


@dataclass(slots=True)
class Entry:
    """`run` is the id of a child run, or empty for the root."""

    tag: ClassVar[str]
    run: str = field(default="", kw_only=True)


@dataclass(slots=True)
class RunBegun(Entry):
    """A run began. A root has limits and a context; a child has the parent's call."""

    tag = "begun"
    preset: list[str]
    definition: str
    prompt: str
    mode: str = "reactive"
    limits: StoredBudgets | None = None
    context: Any = None
    call: str = ""
    trace: str = ""  # the W3C traceparent of whoever submitted it


@dataclass(slots=True)
class StatusMoved(Entry):
    """A run changed status. `error` holds a code, a message and perhaps the spent budget."""

    tag = "moved"
    status: RunStatus
    error: Json | None = None
    extend: StoredBudgets | None = None
    by: str | None = None
    fence: int = 0  # of the lease under which it became `running`
    trace: str = ""  # the W3C traceparent of that execution


@dataclass(slots=True)
class Reserved(Entry):
    """A model call is about to be made, and may generate `cap` tokens.

    `rates` are dollars for a million [input, output] tokens, so that a process that has no agent
    can price the call if it is lost.
    """

    tag = "reserved"
    cap: int | None = None
    rates: list[float] | None = None


@dataclass(slots=True)
class TextWritten(Entry):
    """More of the reply's text. With `restart` it replaces what came before."""

    tag = "wrote"
    text: str
    restart: bool = False


@dataclass(slots=True)
class Spent(Entry):
    """What the two ways for a model call to end have in common."""

    tokens: list[int]  # [input, output], then [cache read, cache write] if either is not 0
    estimated: bool = field(default=False, kw_only=True)
    cost: float | None = field(default=None, kw_only=True)

    def usage(self, model_calls: int = 0) -> Usage:
        read, written, *cached = self.tokens
        hits, stored = cached or (0, 0)
        return Usage(read, written, model_calls, 0, self.estimated, hits, stored, self.cost)


@dataclass(slots=True)
class Replied(Spent):
    """The model call ended in a reply. A call is [our id, name, arguments, provider's id?]."""

    tag = "replied"
    calls: list[list[Any]] | None = None
    incomplete: bool = False
    opaque: Any = None
    model: str = ""


@dataclass(slots=True)
class ModelFailed(Spent):
    """The model call ended with no reply. Only a stop keeps its text."""

    tag = "lost"
    cause: Cause
    message: str = ""


@dataclass(slots=True)
class Started(Entry):
    """A tool is about to run. `arguments` is left out if they are just what the model wrote."""

    tag = "started"
    call: str
    arguments: Json | None = None
    risk: str = "low"
    idempotent: bool = False
    allowed_by: str = ""


@dataclass(slots=True)
class Asked(Entry):
    """The tool returned questions instead of a result."""

    tag = "asked"
    call: str
    questions: list[Json]
    state: Any = None
    expires_in: int | None = None


@dataclass(slots=True)
class ToolInterrupted(Entry):
    """The tool was cut short, so whether it had its effect is unknown."""

    tag = "cut"
    call: str
    cause: Cause
    may_be_running: bool = False
    message: str = ""


@dataclass(slots=True)
class Finished(Entry):
    """The call's one result."""

    tag = "finished"
    call: str
    content: str
    is_error: bool = False


@dataclass(slots=True)
class Opened(Entry):
    """A request opened. `body` holds the fields of `Request` that belong to its kind."""

    tag = "opened"
    request: str
    kind: RequestKind
    body: Json
    call: str = ""
    expires_at: int | None = None


@dataclass(slots=True)
class Settled(Entry):
    """A person settled a request. `decision` holds the verb and its normalised payload."""

    tag = "settled"
    request: str
    decision: Json
    key: str
    by: str | None = None


@dataclass(slots=True)
class Closed(Entry):
    """A request is no longer pending."""

    tag = "closed"
    request: str
    state: RequestState


@dataclass(slots=True)
class Planned(Entry):
    """The run has a new version of its plan."""

    tag = "planned"
    steps: list[str]


@dataclass(slots=True)
class Stepped(Entry):
    """A step of the plan, counted from 1, is done."""

    tag = "stepped"
    step: int


@dataclass(slots=True)
class Warned(Entry):
    """A budget is nearly spent."""

    tag = "warned"
    budget: str
    used: float
    limit: float


_KINDS: list[type[Entry]] = [
    *(
        RunBegun,
        StatusMoved,
        Reserved,
        TextWritten,
        Replied,
        ModelFailed,
        Started,
        Asked,
        ToolInterrupted,
        Finished,
    ),
    *(Opened, Settled, Closed, Planned, Stepped, Warned),
]
BY_TAG = {kind.tag: kind for kind in _KINDS}
_DEFAULTS = {kind: [(f.name, f.default) for f in fields(kind)] for kind in _KINDS}


def encode(entry: Entry) -> str:
    body = {}
    for name, default in _DEFAULTS[type(entry)]:
        if (value := getattr(entry, name)) != default:
            body[name] = value
    return dumps(body)


def decode(tag: str, version: int, body: str) -> Entry:
    if version != VERSION:
        raise ValueError(f"entry version {version} is unknown")
    return BY_TAG[tag](**loads(body))
