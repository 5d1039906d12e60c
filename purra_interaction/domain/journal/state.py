"""What a tree is made of: runs, their calls, and the requests that those wait on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.types.messages import Message, ToolCall, ToolResult, Usage
from purra_interaction.domain.types.states import RunStatus

AskOutcome = Literal["answered", "declined", "expired"]


@dataclass(slots=True, eq=False)
class RequestNode:
    opened: e.Opened
    at: int
    call: CallNode | None
    decision: Json | None = None
    expired: bool = False


@dataclass(slots=True, eq=False)
class CallNode:
    id: str
    run: RunNode
    message: ToolCall
    arguments: Json | None = None  # validated; None until it is shown to a person or started
    started: e.Started | None = None  # the latest attempt
    started_at: int = 0  # of the first attempt
    attempts: int = 0  # leaving out those that were put off before the tool began
    start_seq: int = 0
    request: RequestNode | None = None  # until the call has acted on it
    approved: bool = False
    edited: bool = False
    cut: e.ToolInterrupted | None = None  # while its outcome is unknown
    earlier_cut: e.ToolInterrupted | None = None  # what the latest attempt was to make good
    failures: int = 0  # attempts in a row that timed out or could not tell their outcome
    ask: e.Asked | None = None  # until its questions are settled
    outcome: AskOutcome | None = None
    answers: Json | None = None
    state: Any = None
    child: RunNode | None = None
    result: ToolResult | None = None

    @property
    def name(self) -> str:
        return self.message.name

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
    key: str  # as in `Entry.run`
    begun: e.RunBegun
    parent: CallNode | None
    messages: list[Message]
    size: int  # characters of history, for estimates
    moved: e.StatusMoved = field(default_factory=lambda: e.StatusMoved("ready"))
    usage: Usage = field(default_factory=Usage)
    calls: list[CallNode] = field(default_factory=list)  # of the open round
    call_ids: set[str] = field(default_factory=set)  # as the provider knows them
    start_seq: int = 0
    cap: int | None = None
    rates: list[float] | None = None
    text: list[str] = field(default_factory=list)  # of the model call in flight
    last_input: int = 0  # tokens, as the provider counted them
    last_size: int = 0  # `size`, as of that count
    failed_attempts: int = 0  # model calls in a row that were dropped or cut off
    lost: e.ModelFailed | None = None  # how the last model call ended, if with no reply
    output: str | None = None
    opaque_from: dict[int, str] = field(default_factory=dict)  # message index -> model
    allowed: set[str] = field(default_factory=set)  # tools approved for the whole run
    plan: list[str] = field(default_factory=list)
    steps_done: set[int] = field(default_factory=set)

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
        return [run.begun.preset[0] for run in self.lineage]
