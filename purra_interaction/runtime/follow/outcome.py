"""The outcome of a run at rest: its result, or the error that says why it has none."""

from functools import partial
from typing import Any

from purra_interaction.base.jsontext import loads
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.history import Earlier, Past, history
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.journal.summary import error_kind
from purra_interaction.domain.journal.to_requests import pending_view
from purra_interaction.domain.types.runs import RunResult
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import (
    AgentMismatch,
    BudgetExceeded,
    DeadlineExceeded,
    ModelError,
    RunCancelled,
    RunFailed,
    RunStopped,
    UserInputRequired,
)
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.backend import Backend
from purra_interaction.storage.operations.leases import Snapshot
from purra_interaction.storage.records import earlier_turns
from purra_interaction.storage.records.rows import Root

_FAILURES = {kind.code: kind for kind in (BudgetExceeded, DeadlineExceeded)}


async def conclude(
    backend: Backend,
    snapshot: Snapshot,
    run_id: str,
    cause: BaseException | None,
    spec: AgentSpec | None,
) -> RunResult:
    """The result of a run at rest, or the error that says why it has none."""
    check_completed(snapshot, run_id, cause)
    run = snapshot.tree.run(run_id)
    earlier = Earlier() if run.parent else snapshot.earlier
    value = _value(snapshot.tree, run, spec)
    total = sum((turn.usage for turn in earlier.turns), run.usage)
    if earlier.replaced_until is None:
        messages = await backend.with_attachments(history(run, earlier.turns))
        return RunResult(run_id, run.output or "", run.usage, messages, total, value)
    # A store that is closing has waited for the run, so it must also wait for both of these reads.
    with backend.executing():
        recent = await backend.with_attachments(history(run, earlier.turns))
        past = await _past(backend, snapshot.root, earlier.replaced_until)
    definition = run.definition
    result = RunResult(run_id, run.output or "", run.usage, [], past.usage + total, value)
    result._put_off(lambda: past.messages(definition) + recent)
    return result


async def _past(backend: Backend, root: Root, until: str) -> Past:
    # Taken before the read, so that an erasure during it also discards what it has read.
    kept, key = backend.past_turns, (root.scope, root.conversation)
    past = kept.get(key)
    if past is None or past.until != until:
        past = await backend.read(partial(earlier_turns.load_past, until=until, known=past))
        kept.keep(key, past)
    return past


def check_completed(snapshot: Snapshot, run_id: str, cause: BaseException | None) -> None:
    """Raise the error that says why a run at rest has no result, if it has none."""
    tree = snapshot.tree
    run = tree.run(run_id)
    moved = next((r for r in reversed(run.lineage) if r.status in ENDED), tree.root).moved
    if moved.status == "completed":
        return
    is_call = tree.root.direct_call is not None
    if moved.status == "waiting":
        waiting = [pending_view(r, snapshot.root.scope, tree.id) for r in tree.waiting]
        if is_call:
            raise UserInputRequired(tree.id, waiting, "repeat the call with the same key")
        raise UserInputRequired(tree.id, waiting)
    if moved.status == "cancelled":
        advice = "To make another call, use a new key." if is_call else "Submit a new one."
        raise RunCancelled(f"Run {run_id} was cancelled. {advice}", run_id=run_id)
    if moved.error is None:
        raise RunStopped(f"Run {run_id} was stopped. Call proceed() to go on.", run_id=run_id)
    fix = "proceed(extend=...)" if "budget" in moved.error else "proceed()"
    advice = "Its parent was told." if moved.run else f"To go on, call {fix}."
    message = f"Run {run_id} failed. {moved.error['message']} {advice}"
    if kind := error_kind(moved.error):
        retry_after = cause.retry_after if isinstance(cause, ModelError) else None
        raise ModelError(message, run_id=run_id, kind=kind, retry_after=retry_after) from cause
    raise _FAILURES.get(moved.error["code"], RunFailed)(message, run_id=run_id) from None


def _value(tree: Tree, run: RunNode, spec: AgentSpec | None) -> Any:
    """`spec` is the root's agent, so a child's result is always plain JSON."""
    if (output := run.moved.output) is None:
        return None
    if spec is None or spec.output is None or run is not tree.root:
        return loads(output)
    try:
        return spec.output.value_of(output)
    except ValueError as error:
        raise AgentMismatch(
            f"The result of run {run.id} does not fit this agent's output_type ({error}). "
            "Get the run without an agent to read it as JSON."
        ) from None
