"""Changes to a tree that need no agent, so that any process can make them: stop, cancel, end."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.state import CallNode, RequestNode, RunNode
from purra_interaction.domain.journal.to_requests import pending_view
from purra_interaction.domain.rules import eligibility, spending
from purra_interaction.domain.rules.opening import open_reconciles
from purra_interaction.domain.types.budgets import Extension, extension_of
from purra_interaction.domain.types.people import Person, name_of
from purra_interaction.domain.types.states import ENDED, RunStatus
from purra_interaction.errors import Conflict, RunFailed

MOST_DEATHS = 5  # of executors in a row on one tree, after which its run fails


def take(draft: Draft, fence: int, dead_fence: int | None, deaths: int, trace: str = "") -> None:
    """Begin executing. Whatever is still in flight belonged to an executor that is gone.

    `dead_fence` is the fence of a lease whose holder is known to have exited. The calls in flight
    are surely no longer running only if they were started under that very lease. Its holder may
    have died right after its claim, and then they belong to an earlier holder, who may be frozen.
    """
    owner_may_live = draft.tree.root.moved.fence != dead_fence
    draft.add(e.StatusMoved("running", fence=fence, trace=trace))
    interrupt(draft, draft.tree.root, "crash", owner_may_live)
    if deaths >= MOST_DEATHS:
        message = f"{deaths} executors in a row died on this run without making progress."
        end(draft, draft.tree.root, "failed", {"code": RunFailed.code, "message": message})


def hand_back(draft: Draft) -> None:
    """Stop executing, and leave the tree ready for another executor.

    Every call that began has reported its end by now, so any that the journal still has as
    started was never launched.
    """
    interrupt(draft, draft.tree.root, "unstarted", may_be_running=False)
    open_reconciles(draft)
    draft.add(e.StatusMoved("ready"))


def pause(draft: Draft) -> None:
    """Wait for people. First close the settled requests that have been acted on."""
    tree = draft.tree
    for request in list(tree.pending.values()):
        held = request.call.request if request.call else tree.budget_request
        if request.decision and held is not request:
            draft.add(e.Closed(request.opened.request, "resumed", run=request.opened.run))
    draft.add(e.StatusMoved("waiting"))


def wakes(status: RunStatus, requests_waiting: int) -> bool:
    """Whether a tree becomes ready: it was paused, and no request of it waits any longer."""
    return status == "waiting" and not requests_waiting


def wake(draft: Draft) -> None:
    if wakes(draft.tree.root.status, len(draft.tree.waiting)):
        draft.add(e.StatusMoved("ready"))


def stop(draft: Draft, by: str | None) -> None:
    if draft.tree.root.status not in (*ENDED, "stopped"):
        interrupt(draft, draft.tree.root, "stop")
        open_reconciles(draft)
        draft.add(e.StatusMoved("stopped", by=by))


def cancel(draft: Draft, run_id: str, by: Person | None) -> None:
    tree = draft.tree
    target = tree.run(run_id)
    for call in tree.calls.values():
        if target in call.run.lineage and (request := _request_in_force(tree, call)):
            eligibility.check(pending_view(request, "", tree.id), by, "cancel")
    # A run that has not ended shows its root's status. When a child is cancelled the root goes on,
    # so each run under that child needs an end of its own.
    under = [run for run in tree.runs.values() if target in run.lineage] if target.parent else []
    for run in reversed(under or [target]):
        if tree.root.status not in ("completed", "cancelled") and run.live:
            end(draft, run, "cancelled", by=name_of(by))
            wake(draft)


def _request_in_force(tree: Tree, call: CallNode) -> RequestNode | None:
    """The request whose policy says who may cancel the call, if any has one.

    It stays in force until the call acts on it, or anyone could undo a decision by cancelling.
    That includes an approval's request that a move or a failure has closed.
    """
    request = call.request
    if request and request.opened.request in tree.pending:
        return request if "approval" in request.opened.body else None
    may_yet_start = call.run.live and tree.root.status != "cancelled" and not call.ruled_out
    if call.policy and call.approval_request and may_yet_start and not call.attempts:
        return request or RequestNode(call.approval_request, tree.at, call)
    return None


def proceed(draft: Draft, extend: Extension | None, by: str | None) -> None:
    tree, root = draft.tree, draft.tree.root
    if root.status not in ("stopped", "failed"):
        if root.status in ENDED or extend is not None:
            raise Conflict(
                f"Run {tree.id} is {root.status}: only a stopped or failed run proceeds."
            )
        return
    spent = (root.moved.error or {}).get("budget")
    extension = None if extend is None else extension_of(extend, spent, draft.now)
    deadline = (extension or {}).get("deadline", tree.limits.get("deadline"))
    if deadline is not None and deadline <= draft.now:
        raise Conflict(f"Run {tree.id} is past its deadline. Extend the deadline to proceed.")
    draft.add(e.StatusMoved("waiting" if tree.waiting else "ready", extend=extension, by=by))


def end(
    draft: Draft,
    run: RunNode,
    status: RunStatus,
    error: Json | None = None,
    by: str | None = None,
    output: str | None = None,
) -> None:
    """End a run and leave nothing under it pending.

    Answers that were given still hold if a failed run later proceeds.
    """
    tree = draft.tree
    interrupt(draft, run, "end")
    for request in list(tree.pending.values()):
        opened = request.opened
        # A completed child's settled requests stay `ready` until the whole tree pauses or ends, so
        # that after a crash the list of pending requests still leads to the tree.
        if run in tree.runs[opened.run].lineage and (status != "completed" or not run.parent):
            used = request.decision and status != "cancelled"
            draft.add(e.Closed(opened.request, "resumed" if used else "cancelled", run=opened.run))
    draft.add(e.StatusMoved(status, error, by=by, output=output, run=run.key))


def interrupt(draft: Draft, under: RunNode, cause: e.Cause, may_be_running: bool = True) -> None:
    """End every call that is in flight in a run or below it."""
    for node in list(draft.tree.in_flight.values()):
        if isinstance(node, RunNode):
            if under in node.lineage:
                draft.add(spending.lost_call(node, cause))
        elif under in node.run.lineage:
            draft.add(e.ToolInterrupted(node.id, cause, may_be_running, run=node.run.key))
