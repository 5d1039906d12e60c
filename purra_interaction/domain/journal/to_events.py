"""Turns each journal entry into the one event that users see."""

from datetime import timedelta
from typing import Any

from purra_interaction.base.jsontext import Json, loads
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.journal.summary import error_kind
from purra_interaction.domain.journal.to_requests import request_view
from purra_interaction.domain.types.attachments import AttachmentInfo
from purra_interaction.domain.types.events import (
    BudgetWarning,
    Event,
    HistoryCompacted,
    ModelDeferred,
    ModelFinished,
    ModelStarted,
    PlanChanged,
    RequestEnded,
    RequestEscalated,
    RequestOpened,
    RequestReminded,
    RequestSettled,
    RequestVoted,
    RunMoved,
    RunStarted,
    StatusChanged,
    TextDelta,
    ToolFinished,
    ToolStarted,
    ToolSuspended,
    TurnDequeued,
)
from purra_interaction.domain.types.requests import Decision
from purra_interaction.domain.types.runs import PlanStep, Preset


def fold_event(tree: Tree, entry: e.Entry, at: int) -> Event:
    """Apply the entry to the tree, and describe it."""
    # Applying the entry may finish the call or end the model's attempt, so look those up first.
    call = tree.calls.get(getattr(entry, "call", ""))
    attempt = tree.runs[entry.run].start_seq if entry.run in tree.runs else 0
    tree.apply(entry, at)
    run = tree.runs[entry.run]
    base: dict[str, Any] = {
        "seq": tree.seq,
        "at": moment(at),
        "run_id": run.id,
        "agent_path": tuple(run.path),
    }
    if isinstance(entry, e.RunBegun | e.Finished) and entry.attachments:
        base["attachments"] = tuple(AttachmentInfo(**each) for each in entry.attachments)
    match entry:
        case e.RunBegun():
            return RunStarted(entry.prompt, entry.mode, entry.call or None, entry.queued, **base)
        case e.StatusMoved():
            return _status_changed(entry, base)
        case e.Dequeued():
            return TurnDequeued(**base)
        case e.PresetMoved():
            return RunMoved(Preset(*entry.preset), entry.by, **base)
        case e.Deferred():
            return ModelDeferred(entry.kind, moment(entry.until), **base)
        case e.Compacted():
            return HistoryCompacted(wording.compacted(entry), None, **base)
        case e.Clipped():
            return HistoryCompacted(None, entry.length, **base)
        case e.Reserved():
            return ModelStarted(tree.seq, bool(entry.summary), **base)
        case e.TextWritten():
            return TextDelta(attempt, entry.text, entry.restart, **base)
        case e.Spent():
            return _model_finished(tree, entry, attempt, base)
        case e.Started() if call:
            arguments, allowed_by = call.arguments or {}, entry.allowed_by or None
            return ToolStarted(call.id, call.name, arguments, entry.risk, allowed_by, **base)
        case e.Asked() if call:
            return ToolSuspended(call.id, call.name, False, "It has a question.", **base)
        case e.ToolInterrupted(cause="unstarted") if call:
            return ToolSuspended(call.id, call.name, False, "It was put off before it ran.", **base)
        case e.ToolInterrupted() if call:
            detail = wording.cut_short(call.name, entry)
            return ToolSuspended(call.id, call.name, True, detail, **base)
        case e.Finished() if call:
            took = timedelta(microseconds=at - call.started_at) if call.started else None
            return ToolFinished(call.id, call.name, entry.content, entry.is_error, took, **base)
        case e.Opened():
            r = request_view(entry, "", tree.id, at)
            return RequestOpened(
                r.id, r.kind, entry.call or None, r.questions, r.call, r.detail, r.approval, **base
            )
        case e.Settled():
            decision, answers = Decision(**entry.decision), entry.decision.get("answers")
            return RequestSettled(
                entry.request, decision, answers, entry.by, tuple(entry.roles or ()), **base
            )
        case e.Voted():
            decision, roles = Decision(**entry.decision), tuple(entry.roles or ())
            return RequestVoted(entry.request, decision, entry.by or "", roles, **base)
        case e.Escalated():
            return RequestEscalated(entry.request, entry.to, **base)
        case e.Reminded():
            return RequestReminded(entry.request, **base)
        case e.Closed():
            return RequestEnded(entry.request, entry.state, **base)
        case e.Planned() | e.Stepped():
            return PlanChanged(_steps(run), getattr(entry, "step", None), **base)
        case e.Warned():
            return BudgetWarning(entry.budget, entry.used, entry.limit, **base)
    raise ValueError(f"entry {tree.seq} belongs to no call")


def _status_changed(entry: e.StatusMoved, base: Json) -> Event:
    reason, kind = (entry.error or {}).get("message"), error_kind(entry.error or {})
    value = None if entry.output is None else loads(entry.output)
    return StatusChanged(
        entry.status, reason, entry.by, kind, moment(entry.retry_at), value, **base
    )


def _model_finished(tree: Tree, entry: e.Spent, attempt: int, base: Json) -> Event:
    usage = entry.usage(model_calls=1)
    if not isinstance(entry, e.ModelFailed):
        incomplete = isinstance(entry, e.Replied) and entry.incomplete
        return ModelFinished(attempt, usage, tree.root.usage, incomplete, False, None, **base)
    discarded, reason = entry.cause != "stop", entry.message or entry.cause
    return ModelFinished(attempt, usage, tree.root.usage, True, discarded, reason, **base)


def _steps(run: RunNode) -> tuple[PlanStep, ...]:
    return tuple(PlanStep(text=t, done=n in run.steps_done) for n, t in enumerate(run.plan, 1))
