"""A run's outcome: by executing it if it is free, or by following its owner."""

from functools import partial
from typing import Any

import anyio

from purra_interaction.base.jsontext import loads
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.history import Earlier, Past, history
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.journal.summary import error_kind
from purra_interaction.domain.journal.to_requests import pending_view
from purra_interaction.domain.types.runs import RunResult
from purra_interaction.domain.types.states import ENDED, EXECUTABLE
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
from purra_interaction.runtime.agents.compatibility import check_can_continue
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.executor import takeover
from purra_interaction.runtime.executor.first_runner import FirstRunner
from purra_interaction.runtime.executor.runner import Runner
from purra_interaction.runtime.tracing import Tracer
from purra_interaction.runtime.watcher import LOOK_EVERY, TICK, Watch
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import leases
from purra_interaction.storage.operations.leases import Lease, Snapshot
from purra_interaction.storage.operations.submit import Submission, submit
from purra_interaction.storage.records import earlier_turns, rows, runs
from purra_interaction.storage.records.rows import Root, Scope

_FAILURES = {kind.code: kind for kind in (BudgetExceeded, DeadlineExceeded)}


async def wait_for_rest(
    backend: Backend,
    scope: Scope,
    run_id: str,
    spec: AgentSpec | None,
    seen: Snapshot | None = None,
) -> tuple[Snapshot, BaseException | None]:
    """Wait until the run has ended or its tree cannot go on.

    With an agent's `spec`, execute the tree whenever nobody else holds it. `seen` saves a read: it
    is a snapshot that the caller has checked the agent against, and if it is out of date, the first
    commit is refused. Returns the last snapshot, and the error that a model raised here, if any.
    """
    while True:
        snapshot = seen or await backend.read_after_timers(
            scope, partial(leases.snapshot, scope=scope, run_id=run_id), run_id
        )
        root = snapshot.root
        if root.status not in EXECUTABLE or _node(snapshot.tree, run_id).status in ENDED:
            return snapshot, None
        if spec and snapshot.free:
            agents = TreeAgents(spec)
            if not seen:
                check_can_continue(agents, snapshot)
            if snapshot.lapsed and not await takeover.abandoned(backend, snapshot.lapsed):
                await anyio.sleep(TICK)  # or this would spin while the tree's row is locked
                seen = None
                continue
            lease = Lease.on(
                root, backend.database.new_owner(), backend.lease, snapshot.owner_may_live
            )
            runner = Runner(backend, agents, snapshot, lease)
            if await runner.run() and runner.tree.retry_at is None:
                snapshot.tree = runner.tree
                return snapshot, runner.execution.model_error
        else:
            await _follow(backend, snapshot, run_id, to_execute=spec is not None)
        seen = None


async def submit_and_start(
    backend: Backend, spec: AgentSpec, new: Submission
) -> tuple[str, Snapshot | None, BaseException | None]:
    """Store a run that the caller will execute, in its first step's commit if that is possible.

    Returns its id, a `seen` to go on from with `wait_for_rest`, and any error of its model.
    """
    # A turn needs those before it. And if the key has been used, no trace of this run may begin.
    if new.conversation is None and (new.key is None or type(spec.tracer) is Tracer):
        runner = FirstRunner(backend, TreeAgents(spec), new)
        if await runner.run() and runner.tree.retry_at is None:
            runner.snapshot.root, runner.snapshot.tree = runner.root, runner.tree
            return new.run_id, runner.snapshot, runner.execution.model_error
        if runner.has_submitted:
            return new.run_id, None, None
    return *await backend.write(partial(submit, new=new)), None


async def wait_for_people(backend: Backend, scope: Scope, run_id: str) -> None:
    """Return once a tree that waits for people no longer does."""
    look = partial(rows.root, scope=scope, run_id=run_id)
    with backend.watcher.watching(Watch(run_id, 0)) as watch:
        while (root := await backend.read_after_timers(scope, look, run_id)).status == "waiting":
            watch.seq, watch.ticks = root.seq, LOOK_EVERY
            await watch.signal.wait()


async def _follow(backend: Backend, snapshot: Snapshot, run_id: str, to_execute: bool) -> None:
    def look(tx: Tx) -> tuple[int, bool]:
        root = rows.root(tx, None, run_id)
        child_ended = run_id != root.id and rows.run(tx, None, run_id).status is not None
        free = to_execute and runs.is_free(tx, root)
        return root.seq, root.status not in EXECUTABLE or child_ended or free

    with backend.watcher.watching(Watch(snapshot.root.id, snapshot.root.seq)) as watch:
        while True:
            watch.seq, over = await backend.read_after_timers(snapshot.root.scope, look, run_id)
            if over:
                return
            watch.ticks = LOOK_EVERY
            await watch.signal.wait()


async def conclude(
    backend: Backend,
    snapshot: Snapshot,
    run_id: str,
    cause: BaseException | None,
    spec: AgentSpec | None,
) -> RunResult:
    """The result of a run at rest, or the error that says why it has none."""
    check_completed(snapshot, run_id, cause)
    run = _node(snapshot.tree, run_id)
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
    run = _node(tree, run_id)
    moved = next((r for r in reversed(run.lineage) if r.status in ENDED), tree.root).moved
    if moved.status == "completed":
        return
    if moved.status == "waiting":
        waiting = [pending_view(r, snapshot.root.scope, tree.id) for r in tree.waiting]
        raise UserInputRequired(tree.id, waiting)
    if moved.status == "cancelled":
        raise RunCancelled(f"Run {run_id} was cancelled. Submit a new one.", run_id=run_id)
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


def _node(tree: Tree, run_id: str) -> RunNode:
    return tree.runs.get(run_id) or tree.root
