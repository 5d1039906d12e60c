"""What to type next."""

from collections.abc import Sequence

from purra_interaction.api.store import ClarificationStore
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.lookups import run_events, run_info, waiting_requests
from purra_interaction.domain.requests import Request

_SETTLING = {
    "question": ("Answer it", "answer"),
    "approval": ("Review it", "show"),
    "budget": ("Review it", "show"),
    "reconcile": ("Review it", "show"),
}


def to_settle(cli: Invocation, requests: Sequence[Request]) -> list[str]:
    hints = [(*_SETTLING[request.kind], request.id) for request in requests]
    return [f"{label}: {cli.hint(verb, id)}" for label, verb, id in hints]


def to_go_on(cli: Invocation, store: ClarificationStore, run_id: str | None) -> list[str]:
    """What the root run needs now, if anything."""
    if run_id is None:
        return []
    info = run_info(store, run_id)
    if info.status == "waiting":
        waiting = waiting_requests(store, run_events(store, run_id))
        return [f"Run {run_id} still waits.", *to_settle(cli, waiting)]
    if info.status == "ready":
        # Nothing stored says where the agent's code is.
        return [
            f"The run is ready. With APP as the file.py:agent of {info.preset}, go on:",
            f"  {cli.hint('resume', 'APP', run_id)}",
        ]
    return []
