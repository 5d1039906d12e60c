"""What to type next."""

from collections.abc import Sequence

from purra_interaction.api.store import ClarificationStore
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.lookups import run_events, run_info, waiting_requests
from purra_interaction.domain.requests import Request

# A label, then the command with what follows its id.
_WAYS: dict[str, list[tuple[str, ...]]] = {
    "question": [("Answer it", "answer")],
    "approval": [("Allow it", "approve"), ("Or refuse", "deny")],
    "budget": [("Extend it", "approve"), ("Or end the run", "deny")],
    "reconcile": [
        ("If it took effect", "reconcile", "done"),
        ("If not, run it again", "reconcile", "retry"),
        ("Or give it up", "reconcile", "fail"),
    ],
}


def to_settle(cli: Invocation, requests: Sequence[Request]) -> list[str]:
    return [
        f"{label}: {cli.hint(verb, request.id, *words)}"
        for request in requests
        for label, verb, *words in _WAYS[request.kind]
    ]


def to_go_on(cli: Invocation, store: ClarificationStore, run_id: str | None) -> list[str]:
    """What the root run needs now, if anything."""
    if run_id is None:
        return []
    info = run_info(store, run_id)
    if info.status == "waiting":
        waiting = waiting_requests(store, run_events(store, run_id))
        return [f"Run {run_id} still waits.", *(_to_open(cli, request) for request in waiting)]
    if info.status == "ready":
        # Nothing stored says where the agent's code is.
        return [
            f"The run is ready. With APP as the file.py:agent of {info.preset}, go on:",
            f"  {cli.hint('resume', 'APP', run_id)}",
        ]
    return []


def _to_open(cli: Invocation, request: Request) -> str:
    """Nobody is handed the command that approves a call which they have not been shown."""
    if request.kind == "question":
        return to_settle(cli, [request])[0]
    return f"Review it: {cli.hint('show', request.id)}"
