"""Hints: the commands that a person could run next."""

from collections.abc import Sequence

from purra_interaction.api.store import ClarificationStore
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.lookups import run_events, run_info, waiting_requests
from purra_interaction.cli.output.terminal import one_line
from purra_interaction.domain.types.approvals import restricts
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.errors import BudgetExceeded, DeadlineExceeded
from purra_interaction.presentation.formatting import CALL_IS_READY, TURN_IS_QUEUED, is_call, when

# For each kind of request: a label, a command, and any arguments that follow the request's id.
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


def to_settle(cli: Invocation, requests: Sequence[Request], who: Sequence[str] = ()) -> list[str]:
    """`who` holds the --by and --role options that were given, if any."""
    lines = []
    for request in requests:
        policy = request.approval
        lacks_requester = policy and policy.not_requester and request.requested_by is None
        for label, verb, *words in _WAYS[request.kind]:
            if verb == "approve" and lacks_requester:
                lines.append("Nobody can allow it: the run was started with no --requested-by.")
                continue
            if verb == "approve" and request.arguments_revision > 1:
                words += ["--revision", str(request.revision)]
            lines.append(one_line(f"{label}: {cli.hint(verb, request.id, *words, *who)}"))
    if not who and any(restricts(request.approval) for request in requests):
        lines.append("Add --by NAME, and --role ROLE for each role, to say who you are.")
    return lines


def to_go_on(
    cli: Invocation, store: ClarificationStore, run_id: str | None, app: str | None = None
) -> list[str]:
    """Hints on how to make the root run go on, if it needs anything."""
    if run_id is None:
        return []
    info = run_info(store, run_id)
    if info.blocked:
        return to_unblock(cli, info)
    if info.retry_at:
        return [
            f"The run is parked, and a worker tries it again at {when(info.retry_at)}.",
            f"To try now: {cli.hint('stop', run_id)}, then {to_continue(cli, info)}",
        ]
    if info.status == "ready" and info.queued:
        return [f"The run is queued. {TURN_IS_QUEUED}"]
    if info.status == "ready" and is_call(info):
        return [CALL_IS_READY]
    if info.status == "ready":
        # Nothing stored says where the agent's code is.
        return [
            "The run is ready. If no worker is running, go on, "
            f"with APP as the file.py:agent of {info.preset}:",
            f"  {cli.hint('resume', 'APP', run_id)}",
        ]
    if info.status == "failed":
        return [f"To try again: {to_continue(cli, info)}"]
    if info.status not in ("waiting", "stopped"):
        return []
    waiting = [_to_open(cli, one) for one in waiting_requests(store, run_events(store, run_id))]
    if info.status == "waiting":
        return [f"Run {run_id} still waits.", *waiting]
    then = [f"Then: {cli.hint('resume', app, run_id)}"] if app else []
    return [*waiting, f"To go on: {to_continue(cli, info)}", *then]


def to_unblock(cli: Invocation, info: RunInfo) -> list[str]:
    return [
        f"The run is blocked: no worker can continue it. {one_line(info.reason or '')}",
        f"To see what your code lacks: {cli.hint('check', 'APP')}",
        f"To move the run to that code: {cli.hint('move', 'APP')}",
    ]


def to_continue(cli: Invocation, info: RunInfo) -> str:
    amounts: dict[str | None, str] = {BudgetExceeded.code: "N", DeadlineExceeded.code: "TIME"}
    amount = amounts.get(info.error_code)
    return cli.hint("continue", info.root_run_id, *(["--extend", amount] if amount else []))


def _to_open(cli: Invocation, request: Request) -> str:
    """Suggest `show`, not `approve`, so that nobody approves a call without having seen it."""
    if request.kind == "question":
        return to_settle(cli, [request])[0]
    return f"Review it: {cli.hint('show', request.id)}"
