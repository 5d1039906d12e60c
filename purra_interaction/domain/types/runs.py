"""Runs, as users see them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from purra_interaction.base.jsontext import Json
from purra_interaction.base.limits import check_name
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.budgets import Budgets
from purra_interaction.domain.types.messages import Message, Usage
from purra_interaction.domain.types.requests import Call
from purra_interaction.domain.types.states import RunStatus
from purra_interaction.domain.types.views import View
from purra_interaction.errors import ErrorKind

Mode = Literal["reactive", "planned", "auto"]
CallOutcome = Literal["done", "error", "denied", "expired"]
WhenBusy = Literal["raise", "queue"]


@dataclass(frozen=True, slots=True)
class Preset:
    """Names an agent's definition. A run resumes only under its own, unless it is moved."""

    id: str
    revision: str

    def __post_init__(self) -> None:
        for name in ("id", "revision"):
            object.__setattr__(self, name, check_name(f"preset {name}", getattr(self, name)))

    def __str__(self) -> str:
        return f"{self.id}@{self.revision}"


class PlanStep(View):
    """One step of a plan."""

    text: str
    done: bool


class RunInfo(View):
    """Where a run stands.

    Attributes:
        status: `"ready"`, `"running"`, `"waiting"`, `"stopped"`, `"completed"`, `"failed"` or
            `"cancelled"`. A child shows its root's until it ends.
        title: The start of the prompt.
        usage: Of this run and the runs under it.
        budgets: The root's, with any extensions. Its `deadline` is a datetime.
        error_code: The `code` of the error that `result()` raises, once the run has failed.
        reason: Why the run cannot go on, if it cannot.
        uncertain_calls: Calls that were cut short, and whose outcome nobody has recorded.
        error_kind: The `kind` of the `ModelError` that it failed on, or that it is parked for.
        retry_at: When it will next call its model, while it is parked.
        queued: It waits for the earlier turns of its conversation to end.
        blocked: No worker can continue it. `reason` says why.
        labels: Those that its root was submitted with.
    """

    id: str
    root_run_id: str
    parent_run_id: str | None
    scope: str
    preset: Preset
    status: RunStatus
    title: str
    conversation: str | None
    usage: Usage
    active_time: timedelta
    budgets: Budgets
    deadline: datetime | None
    error_code: str | None
    reason: str | None
    uncertain_calls: tuple[Call, ...]
    plan: tuple[PlanStep, ...]
    created_at: datetime
    ended_at: datetime | None
    error_kind: ErrorKind | None = None
    retry_at: datetime | None = None
    queued: bool = False
    requested_by: str | None = None
    blocked: bool = False
    labels: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it

    def __hash__(self) -> int:
        return hash(self.id)


class _MessagesOnFirstUse:
    """Lets a result put off listing a long history, which most callers never look at."""

    __slots__ = ("_list_messages",)

    def _put_off(self, list_messages: Callable[[], list[Message]]) -> None:
        """`list_messages` must need only memory: the store may be closed by then."""
        object.__setattr__(self, "_list_messages", list_messages)
        object.__delattr__(self, "messages")

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name):
            if name == "messages":
                object.__setattr__(self, name, self._list_messages())
            return object.__getattribute__(self, name)


@dataclass(frozen=True, slots=True)
class RunResult(_MessagesOnFirstUse):
    """A completed run.

    Attributes:
        output: The text of the last reply.
        usage: Of this run and the runs under it.
        messages: The history, with that of a conversation's earlier turns.
        conversation_usage: `usage`, plus that of the earlier turns.
        value: The result, if the agent has an `output_type`. It is of that type, or plain JSON on a
            handle that was made without the agent. `output` is then its JSON text.
    """

    run_id: str
    output: str
    usage: Usage
    messages: list[Message]
    conversation_usage: Usage
    value: Any = None


# Runs of `store.call` have this preset. No agent does, so workers leave them to their callers.
CALL_PRESET = Preset("purra.call", "1")


@dataclass(frozen=True, slots=True)
class CallResult:
    """What came of `store.call`.

    Attributes:
        outcome: `"done"`; `"error"` if the arguments were refused, the tool raised or a person
            marked it as failed; `"denied"`; or `"expired"` if nobody decided in time.
        content: The text to give a model. It also tells of a denial's reason, or of an edit.
        value: What the tool returned, as JSON, or the answers to `ask_user`. None unless done.
        arguments: As they ran or were last shown, with any edit.
        attachments: Those that the tool returned.
    """

    outcome: CallOutcome
    content: str
    value: Any
    arguments: Json
    run_id: str
    attachments: tuple[Attachment, ...] = ()
