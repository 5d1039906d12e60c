"""Waiting for a run to come to rest: by executing it if it is free, or by following its owner."""

from functools import partial

import anyio

from purra_interaction.domain.types.states import ENDED, EXECUTABLE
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
from purra_interaction.storage.records import rows, runs
from purra_interaction.storage.records.rows import Scope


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
        if root.status not in EXECUTABLE or snapshot.tree.run(run_id).status in ENDED:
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
    # The first step of a turn needs the earlier turns, which can be read only once it is stored.
    # A key may turn out to name an earlier run, and a trace that had begun could not be withdrawn.
    is_traced = type(spec.tracer) is not Tracer
    if new.conversation is None and (new.key is None or not is_traced):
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
