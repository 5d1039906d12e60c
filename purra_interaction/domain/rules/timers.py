"""What the passing of time decides: expiries, escalations, reminders, deadlines and retries."""

from collections.abc import Iterable

from purra_interaction.base.times import SECOND, moment
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.progress import Progress
from purra_interaction.domain.rules import control
from purra_interaction.domain.rules.spending import calling
from purra_interaction.domain.types.states import ENDED, RequestState
from purra_interaction.errors import DeadlineExceeded


def has_come(at: int | None, now: int) -> bool:
    return at is not None and at <= now


def request_due(state: RequestState, expires_at: int | None) -> int | None:
    """When a request will expire."""
    return expires_at if state == "waiting" else None


def waiting_due(opened: e.Opened, opened_at: int, progress: Progress) -> int | None:
    """When time will next change a request that waits: its expiry, an escalation or a reminder."""
    escalations = _escalations(opened, opened_at, progress)
    return _earliest(
        [opened.expires_at, _reminder(opened, opened_at, progress), *(at for at, _ in escalations)]
    )


def _escalations(opened: e.Opened, opened_at: int, progress: Progress) -> list[tuple[int, str]]:
    """Those that are still to come."""
    steps = opened.body.get("approval", {}).get("escalate", ())
    return [(opened_at + after, to) for after, to in steps[len(progress.escalated_to) :]]


def _reminder(opened: e.Opened, opened_at: int, progress: Progress) -> int | None:
    every: int | None = opened.body.get("approval", {}).get("remind_every")
    sent = max((progress.reminded_at or opened_at) - opened_at, 0)
    return every and opened_at + (sent // every + 1) * every


def _earliest(times: Iterable[int | None]) -> int | None:
    return min((at for at in times if at is not None), default=None)


def apply_timers(draft: Draft) -> None:
    """Apply all that is due. A request expires only if its time came before the deadline."""
    tree = draft.tree
    if tree.root.status in ENDED:
        return
    deadline = tree.limits.get("deadline")
    if deadline is None and not tree.pending and tree.root.status == "running":
        return
    for request in tree.waiting:
        if has_come(request.opened.expires_at, min(draft.now, deadline or draft.now)):
            draft.add(e.Closed(request.opened.request, "expired", run=request.opened.run))
    if deadline is not None and has_come(deadline, draft.now):
        message = f"The deadline passed at {moment(deadline):%Y-%m-%d %H:%M:%S} UTC."
        error = {"code": DeadlineExceeded.code, "message": message, "budget": "deadline"}
        control.end(draft, tree.root, "failed", error)
    if has_come(tree.retry_at, draft.now):
        draft.add(e.StatusMoved("ready"))
    for request in tree.waiting:
        opened = request.opened
        for at, to in _escalations(opened, request.at, request.progress):
            if has_come(at, draft.now):
                draft.add(e.Escalated(opened.request, to, run=opened.run))
        if has_come(_reminder(opened, request.at, request.progress), draft.now):
            draft.add(e.Reminded(opened.request, run=opened.run))
    control.wake(draft)


def alarm(tree: Tree) -> int | None:
    """When time alone will next change what an executor should do."""
    times = [
        tree.limits.get("deadline"),
        *(waiting_due(r.opened, r.at, r.progress) for r in tree.waiting),
    ]
    deferred = (run.deferred.until for run in tree.runs.values() if run.deferred)
    times += (until for until in deferred if until > tree.at)
    if "max_active_time" in tree.limits and calling(tree):
        times.append(tree.at + round(tree.limits["max_active_time"] * SECOND) - tree.active_time)
    return _earliest(times)


def run_due(tree: Tree) -> int | None:
    """When time will next change a tree's root: at its deadline, or at the end of its parking."""
    times = () if tree.root.status in ENDED else (tree.limits.get("deadline"), tree.retry_at)
    return _earliest(times)
