"""The journal's entries: everything that can happen in a run tree.

Their fields hold plain JSON. `codec.py` says how each is stored, and how to add to them.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.budgets import StoredBudgets
from purra_interaction.domain.types.messages import Usage
from purra_interaction.domain.types.states import RequestKind, RequestState, RunStatus
from purra_interaction.errors import ErrorKind

# Why a model call or an attempt at a tool call ended with no outcome.
Cause = Literal[
    "crash",  # its executor died, or lost the lease
    "stop",  # a person stopped the run
    "handback",  # its executor was told to shut down
    "end",  # its run failed or was cancelled
    "unstarted",  # it was stored as started, but its executor shut down before it began
    "timeout",  # the tool ran out of time
    "unknown",  # the tool could not tell whether it had its effect
    "dropped",  # the model's reply broke off, and the call may be made again
    "error",  # the model raised
]


@dataclass(slots=True)
class Entry:
    """`run` is the id of a child run, or empty for the root."""

    run: str = field(default="", kw_only=True)


@dataclass(slots=True)
class RunBegun(Entry):
    """A run began. A root has `limits` and a `context`. A child has its parent's `call`."""

    preset: list[str]
    definition: str
    prompt: str
    mode: str = "reactive"
    limits: StoredBudgets | None = None
    context: Any = None
    call: str = ""
    trace: str = ""  # the W3C traceparent of whoever submitted it
    queued: bool = False  # behind earlier turns of its conversation, until `Dequeued`
    attachments: list[Json] | None = None  # each one's media type, size and digest
    requested_by: str | None = None
    labels: dict[str, str] | None = None
    direct_call: list[Any] | None = None  # [our id, name, arguments], if it has no model


@dataclass(slots=True)
class StatusMoved(Entry):
    """A run changed status. `error` holds a code, a message, and perhaps a budget or a kind."""

    status: RunStatus
    error: Json | None = None
    extend: StoredBudgets | None = None
    by: str | None = None
    fence: int = 0  # of the lease under which it became `running`
    trace: str = ""  # the W3C traceparent of that execution
    retry_at: int | None = None  # with `ready`: it is parked until then
    output: str | None = None  # with `completed`: the JSON text of a typed result


@dataclass(slots=True)
class Reserved(Entry):
    """A model call is about to be made, and may generate `cap` tokens.

    `rates` are dollars for a million [input, output] tokens, so that a process that has no agent
    can price the call if it is lost. For the same reason, a run's first one has `prior_size`: the
    characters of instructions and earlier turns that the model reads.
    """

    cap: int | None = None
    rates: list[float] | None = None
    prior_size: int = 0
    note: str = ""  # a message of ours that the history gains first
    summary: Json | None = None  # if the call is to summarise history: see `rules/compaction.py`


@dataclass(slots=True)
class TextWritten(Entry):
    """More of the reply's text. With `restart` it replaces what came before."""

    text: str
    restart: bool = False


@dataclass(slots=True)
class Spent(Entry):
    """What a model call cost. It is the base of the two entries that end one."""

    tokens: list[int]  # [input, output], then [cache read, cache write] if either is not 0
    estimated: bool = field(default=False, kw_only=True)
    cost: float | None = field(default=None, kw_only=True)

    def usage(self, model_calls: int = 0) -> Usage:
        read, written, *cached = self.tokens
        hits, stored = cached or (0, 0)
        return Usage(read, written, model_calls, 0, self.estimated, hits, stored, self.cost)


@dataclass(slots=True)
class Replied(Spent):
    """The model call ended in a reply.

    Each of `calls` is [our id, name, arguments], followed by the provider's id if that is usable.
    `model` names the model that made `opaque`.
    """

    calls: list[list[Any]] | None = None
    incomplete: bool = False
    opaque: Any = None
    model: str = ""


@dataclass(slots=True)
class ModelFailed(Spent):
    """The model call ended with no reply. Its text stays in the history only after a stop."""

    cause: Cause
    message: str = ""
    kind: ErrorKind = "other"
    retry_after: int | None = None  # in microseconds


@dataclass(slots=True)
class Deferred(Entry):
    """The run's next model call waits until then. A call that was just refused does not count."""

    until: int
    kind: ErrorKind


@dataclass(slots=True)
class Summarised(Spent):
    """The model call for a summary ended. `Compacted` follows in the same commit."""


@dataclass(slots=True)
class Compacted(Entry):
    """From now on, the model is shown this in place of the messages before `start`.

    `start` is [a run's id, an index into its messages], in this run or an earlier turn. Each of
    `decisions` is [verb, text]: what a person said in the part that is replaced. `omitted` counts
    those that no longer fitted. `task` is this run's prompt, if that is replaced too.
    """

    start: list[Any]
    summary: str
    decisions: list[list[str]] | None = None
    omitted: int = 0
    task: str = ""


@dataclass(slots=True)
class Clipped(Entry):
    """From now on, the model is shown at most `length` characters of each result so far.

    `limit` is the size, in characters, that this run's history is now kept under.
    """

    length: int
    limit: int


@dataclass(slots=True)
class Started(Entry):
    """An attempt at a call is about to run.

    `arguments` is None if they are exactly what the model wrote. `allowed_by` is "approval", "run"
    or a grant's id, and empty if the call needed no permission.
    """

    call: str
    arguments: Json | None = None
    risk: str = "low"
    idempotent: bool = False
    allowed_by: str = ""


@dataclass(slots=True)
class Asked(Entry):
    """The tool returned questions instead of a result."""

    call: str
    questions: list[Json]
    state: Any = None
    expires_in: int | None = None
    to: str | None = None  # the role that alone may answer


@dataclass(slots=True)
class ToolInterrupted(Entry):
    """The tool was cut short, so whether it had its effect is unknown."""

    call: str
    cause: Cause
    may_be_running: bool = False
    message: str = ""


@dataclass(slots=True)
class Finished(Entry):
    """The call's one result."""

    call: str
    content: str
    is_error: bool = False
    attachments: list[Json] | None = None  # as in `RunBegun`
    is_json: bool = False  # of a direct call whose tool returned data, not a string


@dataclass(slots=True)
class Opened(Entry):
    """A request opened. `body` holds the fields of `Request` that belong to its kind."""

    request: str
    kind: RequestKind
    body: Json
    call: str = ""
    expires_at: int | None = None


@dataclass(slots=True)
class Decided(Entry):
    """What a person said. `decision` holds the verb and its normalised payload.

    Under a policy, `roles` and `any_seat` are as in `Vote`, and `decision` has the arguments that
    they approved whenever those differ from the request's first.
    """

    request: str
    decision: Json
    key: str
    by: str | None = None
    roles: list[str] | None = None
    any_seat: list[str] | None = None


@dataclass(slots=True)
class Voted(Decided):
    """A person approved, and the request still waits for others."""


@dataclass(slots=True)
class Settled(Decided):
    """A person settled a request."""


@dataclass(slots=True)
class Escalated(Entry):
    """The next of the request's escalations has come."""

    request: str
    to: str


@dataclass(slots=True)
class Reminded(Entry):
    """One reminder, for however many have come due."""

    request: str


@dataclass(slots=True)
class Closed(Entry):
    """A request is no longer pending."""

    request: str
    state: RequestState


@dataclass(slots=True)
class Planned(Entry):
    """The run has a new version of its plan."""

    steps: list[str]


@dataclass(slots=True)
class Stepped(Entry):
    """A step of the plan, counted from 1, is done."""

    step: int


@dataclass(slots=True)
class Warned(Entry):
    """A budget is nearly spent."""

    budget: str
    used: float
    limit: float


@dataclass(slots=True)
class Dequeued(Entry):
    """The earlier turns of a queued run's conversation have ended."""


@dataclass(slots=True)
class PresetMoved(Entry):
    """The run goes on under another preset revision or definition.

    The calls in `review_again` lose their approval and their request, and need a new approval.
    Each keeps the latest edit that a person made in that request.
    """

    preset: list[str]
    definition: str
    review_again: list[str] | None = None
    by: str | None = None
