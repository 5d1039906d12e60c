"""What the passing of time decides: requests expire, deadlines fail runs, and parked runs wake."""

from purra_interaction.base.times import SECOND, moment
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.rules import control
from purra_interaction.domain.rules.spending import calling
from purra_interaction.domain.types.states import ENDED, RequestState
from purra_interaction.errors import DeadlineExceeded


def has_come(at: int | None, now: int) -> bool:
    return at is not None and at <= now


def request_due(state: RequestState, expires_at: int | None) -> int | None:
    """When time will next change a request."""
    return expires_at if state == "waiting" else None


def apply_timers(draft: Draft) -> None:
    """Apply all that is due. A request expires only if its time came before the deadline."""
    tree = draft.tree
    if tree.root.status in ENDED:
        return
    deadline = tree.limits.get("deadline")
    for request in tree.waiting:
        if has_come(request.opened.expires_at, min(draft.now, deadline or draft.now)):
            draft.add(e.Closed(request.opened.request, "expired", run=request.opened.run))
    if deadline is not None and has_come(deadline, draft.now):
        message = f"The deadline passed at {moment(deadline):%Y-%m-%d %H:%M:%S} UTC."
        error = {"code": DeadlineExceeded.code, "message": message, "budget": "deadline"}
        control.end(draft, tree.root, "failed", error)
    if has_come(tree.retry_at, draft.now):
        draft.add(e.StatusMoved("ready"))
    control.wake(draft)


def alarm(tree: Tree) -> int | None:
    """When time alone will next change what an executor should do."""
    times = [tree.limits.get("deadline"), *(r.opened.expires_at for r in tree.waiting)]
    deferred = (run.deferred.until for run in tree.runs.values() if run.deferred)
    times += (until for until in deferred if until > tree.at)
    if "max_active_time" in tree.limits and calling(tree):
        times.append(tree.at + round(tree.limits["max_active_time"] * SECOND) - tree.active_time)
    return min((at for at in times if at is not None), default=None)


def run_due(tree: Tree) -> int | None:
    """When time will next change a tree's root: at its deadline, or at the end of its parking."""
    times = () if tree.root.status in ENDED else (tree.limits.get("deadline"), tree.retry_at)
    return min((at for at in times if at is not None), default=None)
