"""What a tree is made of: runs, their calls, and the requests that those calls wait on.

Only the fold changes these objects. The rules read them, and add entries.

The life of a call
------------------

A call is made by a model's reply, and ends with exactly one result. In between it is in one of
these phases. The rules test the fields in this order, so the first that is set names the phase.

| Phase | Set | Entered by | What comes next |
|---|---|---|---|
| Finished | `result` | `Finished` | Nothing |
| In flight | `start_seq` | `Started` | `Finished`, `Asked`, `ToolInterrupted` or a child's start |
| Running a child | `child` | `RunBegun` | `Finished`, once the child has ended |
| With a person | `request` | `Opened` | Once settled or expired: `Started` or `Finished` |
| About to ask | `ask` | `Asked` | `Opened`, when the budget for requests allows |
| Interrupted | `interruption` | `ToolInterrupted` | `Started` if idempotent, else `Opened` |
| New | None of them | `Replied` | `Started`, `Opened` for approval, or `Finished` to refuse it |

The other fields carry facts from one phase into the next, and are grouped below. A call can go
round several times: approved, started, asking, answered, started again, interrupted, reconciled.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.progress import Progress
from purra_interaction.domain.types.approvals import Vote
from purra_interaction.domain.types.messages import Message, Reply, ToolCall, ToolResult, Usage
from purra_interaction.domain.types.states import RunStatus

AskOutcome = Literal["answered", "declined", "expired"]

OUTPUT_TOOL = "final_result"


class FinishedCall(NamedTuple):
    """A call that was shown to a person or started, kept to tell when the model repeats it."""

    message: ToolCall
    arguments: Json
    denied: bool


class MadeDecision(NamedTuple):
    """What a person said about a call, kept to be carried over into a summary."""

    messages: int  # how many the run had then
    asked: Json  # the request's body
    decision: Json


@dataclass(slots=True, eq=False)
class RequestNode:
    """A request that is pending, or that its call has yet to act on."""

    opened: e.Opened
    at: int
    call: CallNode | None  # None for a request to extend a budget
    decision: Json | None = None
    expired: bool = False
    progress: Progress = field(default_factory=Progress)


@dataclass(slots=True, eq=False)
class CallNode:
    id: str  # ours; the provider's is in `message`
    run: RunNode
    message: ToolCall  # as the model wrote it

    # Once a direct or gated call has its result: that entry, and the request that it acted on.
    finished: e.Finished | None = None
    last_request: RequestNode | None = None

    # The phase.
    result: ToolResult | None = None
    start_seq: int = 0  # the number of the `Started` entry of the attempt in flight
    child: RunNode | None = None
    request: RequestNode | None = None
    ask: e.Asked | None = None  # stays set while its request waits
    interruption: e.ToolInterrupted | None = None  # stays set until it is reconciled or run again

    # What may run. An approval holds for every later attempt.
    arguments: Json | None = None  # validated; None until it is shown to a person or started
    approved: bool = False
    needs_new_approval: bool = False  # a move changed it, so no rule or grant may let it through
    approved_at: int = 0
    approval_request: e.Opened | None = None  # the latest
    decided_by: str | None = None  # who settled that
    policy: Json | None = None  # the stored `Approval` of its latest request for one
    votes: list[Vote] = field(default_factory=list)  # that met that policy
    edited: bool = False  # `arguments` are a person's, not the model's

    # Its attempts.
    started: e.Started | None = None  # the latest
    started_at: int = 0  # the time of the first
    attempts: int = 0  # not counting those whose tool never began
    failures: int = 0  # in a row that timed out, or could not tell their outcome
    # From before the latest attempt. It is restored if that attempt's tool never began.
    earlier_interruption: e.ToolInterrupted | None = None

    # What came of its last question. The next attempt gets these in its `ToolContext`.
    outcome: AskOutcome | None = None
    answers: Json | None = None
    state: Any = None

    @property
    def idempotency_key(self) -> str:
        return f"{self.run.lineage[0].id}-{self.id}"

    @property
    def uncertain(self) -> bool:
        """Whether only a person can say what became of it."""
        return bool(self.interruption and self.started and not self.started.idempotent)

    def as_started(self) -> Json:
        """The fields of `Call` that show a person what ran."""
        assert self.started
        return {
            "name": self.name,
            "arguments": self.arguments,
            "risk": self.started.risk,
            "idempotency_key": self.idempotency_key,
            "may_be_running": bool(self.interruption and self.interruption.may_be_running),
        }

    @property
    def name(self) -> str:
        return self.message.name

    @property
    def reply(self) -> Reply:
        """The one that made it. That is its run's last message until the round has ended."""
        reply = self.run.messages[-1]
        assert isinstance(reply, Reply)
        return reply

    @property
    def questions(self) -> list[Json] | None:
        """What it has asked in its latest attempt, as stored."""
        if self.request:
            return self.request.opened.body.get("questions")
        return self.ask.questions if self.ask else None

    @property
    def latest_edit(self) -> Json | None:
        """The arguments that a person has written for its request, even if others must agree."""
        request = self.request
        if request is None or request.opened.kind != "approval":
            return None
        said = [*(vote.decision for vote, _ in request.progress.cast), request.decision]
        return next(filter(None, reversed(said)), {}).get("arguments")

    @property
    def denied(self) -> bool:
        request = self.request
        if request is None or request.opened.kind != "approval":
            return False
        return (request.decision or {}).get("verb") == "deny"

    @property
    def ruled_out(self) -> bool:
        """Its request ended in a way that gives the call a result without running it."""
        request = self.request
        if request is None or request.opened.kind == "question":
            return False
        decision = request.decision or {}
        refused = request.expired or decision.get("verb") == "deny"
        return refused or decision.get("outcome") in ("done", "fail")


@dataclass(slots=True, eq=False)
class RunNode:
    id: str
    key: str  # what its entries have as `run`: a child's id, or empty for the root
    begun: e.RunBegun
    preset: list[str]  # as it began, or as it was last moved
    definition: str
    parent: CallNode | None
    messages: list[Message]  # without the results of the open round
    size: int  # characters of history, from which tokens are estimated
    moved: e.StatusMoved = field(default_factory=lambda: e.StatusMoved("ready"))  # the latest
    has_attachments: bool = False  # in its prompt or a result
    usage: Usage = field(default_factory=Usage)  # with that of the runs under it
    calls: list[CallNode] = field(default_factory=list)  # of the open round
    direct_call: CallNode | None = None  # the one call of a run that has no model
    call_ids: set[str] = field(default_factory=set)  # all so far, as the provider knows them
    output: str | None = None  # set by a whole reply with no calls
    last_text: str = ""  # of the latest reply that had any
    output_tries: int = 0  # its replies with no calls, and refused calls of the output tool
    output_fault: str = ""  # what was wrong with the last call of the output tool
    finished_calls: list[FinishedCall] = field(default_factory=list)
    decisions: list[MadeDecision] = field(default_factory=list)  # in this run or below it
    blank_replies: int = 0  # in a row, with neither text nor calls
    # A reply's index -> the model and the definition that made its opaque part.
    opaque_from: dict[int, tuple[str, str]] = field(default_factory=dict)
    allowed: set[str] = field(default_factory=set)  # tools approved for the whole run
    plan: list[str] = field(default_factory=list)
    steps_done: set[int] = field(default_factory=set)

    # The model call in flight.
    start_seq: int = 0  # the number of its `Reserved` entry
    cap: int | None = None
    rates: list[float] | None = None
    text: list[str] = field(default_factory=list)

    # Earlier model calls.
    prior_size: int = 0  # characters read before its messages: instructions and earlier turns
    last_input: int = 0  # the input tokens of the last, as the provider counted them
    last_size: int = 0  # `size` at the time of that count
    failed_attempts: int = 0  # in a row that were dropped or cut off
    cut_off: int = 0  # how many of those were cut off
    model_failure: e.ModelFailed | None = None  # how the last ended, if with no reply

    # While its model is rate-limited or unavailable.
    deferred: e.Deferred | None = None  # until the next model call
    deferrals: int = 0  # in a row
    deferred_since: int = 0  # the time of the first of those

    # How its model's view of the history has been shortened.
    compacted: e.Compacted | None = None  # the latest
    clips: list[tuple[int, int]] = field(default_factory=list)  # (messages at the time, length)
    shortened_at: int = 0  # how many messages it had at the latest of either
    size_limit: int = 0  # characters of history that the provider is thought to accept, if known
    summarising: Json | None = None  # `Reserved.summary` of the latest model call

    @property
    def status(self) -> RunStatus:
        return self.moved.status

    @property
    def lineage(self) -> list[RunNode]:
        """The root first, this run last."""
        return [*self.parent.run.lineage, self] if self.parent else [self]

    @property
    def live(self) -> bool:
        """False once this child, or a child above it, has ended."""
        return all(run.status == "running" for run in self.lineage[1:])

    @property
    def path(self) -> list[str]:
        return [run.preset[0] for run in self.lineage]
