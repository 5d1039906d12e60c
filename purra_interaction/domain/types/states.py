"""Every change of state that a run or a request can make.

A root run is `running` while an executor drives it, and stays so if that executor dies: the
next one moves it from `running` to `running`. A child run has only its end; until then it
shows its root's status. A settled request stays `ready` until its tree next pauses or ends,
so that the list of pending requests still leads to a run whose executor crashed.

A parked run is `ready`, with a time before which nobody executes it. When that time comes it moves
from `ready` to `ready`.
"""

from collections.abc import Mapping
from typing import Literal, TypeVar

RunStatus = Literal["ready", "running", "waiting", "stopped", "completed", "failed", "cancelled"]
RequestState = Literal["waiting", "ready", "resuming", "resumed", "expired", "cancelled"]
RequestKind = Literal["question", "approval", "budget", "reconcile"]
Verb = Literal["answer", "approve", "deny", "reconcile"]

RUN: Mapping[RunStatus, set[RunStatus]] = {
    "ready": {"ready", "running", "stopped", "failed", "cancelled"},
    "running": {"running", "ready", "waiting", "stopped", "completed", "failed", "cancelled"},
    "waiting": {"ready", "stopped", "failed", "cancelled"},
    "stopped": {"ready", "waiting", "failed", "cancelled"},
    "failed": {"ready", "cancelled"},
    "completed": set(),
    "cancelled": set(),
}

REQUEST: Mapping[RequestState, set[RequestState]] = {
    "waiting": {"ready", "expired", "cancelled"},
    "ready": {"resuming", "resumed", "cancelled"},
    "resuming": {"resuming", "resumed", "cancelled"},  # only a question with no run behind it
    "resumed": set(),
    "expired": set(),
    "cancelled": set(),
}

VERBS: Mapping[RequestKind, tuple[Verb, ...]] = {
    "question": ("answer", "deny"),
    "approval": ("approve", "deny"),
    "budget": ("approve", "deny"),
    "reconcile": ("reconcile",),
}

ENDED: tuple[RunStatus, ...] = ("completed", "failed", "cancelled")
EXECUTABLE: tuple[RunStatus, ...] = ("ready", "running")
PENDING: tuple[RequestState, ...] = ("waiting", "ready", "resuming")

State = TypeVar("State", RunStatus, RequestState)


def move(table: Mapping[State, set[State]], old: State, new: State) -> State:
    """Return `new`. A move outside the table is a bug, and fails the write that holds it."""
    if new not in table[old]:
        raise RuntimeError(f"There is no transition from {old} to {new}.")
    return new
