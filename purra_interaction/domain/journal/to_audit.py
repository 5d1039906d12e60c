"""What the audit trail records of a journal's entries.

A record has two parts. Its `facts` are ids, tool names and who decided, and outlive an erasure.
Its `content` is whatever a customer or a model may have written, and does not.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.progress import is_vote
from purra_interaction.domain.journal.state import CallNode
from purra_interaction.domain.journal.to_call_result import outcome_of
from purra_interaction.domain.types.audit import AuditType

_RESULT_LENGTH = 500
_OF_A_CALL = (e.Opened, e.Started, e.ToolInterrupted, e.Finished)
_OUTCOMES = {"answer": "answered", "approve": "approved", "deny": "denied"}
_CONTENT = ("reason", "answers", "extend", "result")


class Record(NamedTuple):
    type: AuditType
    facts: Json
    content: Json
    call: str | None = None  # a call has one record, which is replaced as the call goes on


def of_decision(entry: e.Decided, asked: Json, edit: Json | None = None) -> Record:
    """`asked` is the body of its request, and `edit` the arguments that a voter had put in it."""
    decision, call = entry.decision, asked.get("call", {})
    if edit is not None and not is_vote(decision):  # a vote names its own arguments
        decision = decision | {"arguments": edit}
    facts = _given(
        by=entry.by,
        request_id=entry.request,
        tool=call.get("name"),
        outcome=_OUTCOMES.get(decision["verb"]) or decision["outcome"],
        roles=entry.roles,
        remember=decision.get("remember"),
        edited="arguments" in decision or None,
    )
    content = _given(
        **{name: decision.get(name) for name in _CONTENT},
        arguments=decision.get("arguments", call.get("arguments")),
        labels=asked.get("labels"),
    )
    return Record("vote" if isinstance(entry, e.Voted) else "decision", facts, content)


def of_cancellation(opened: e.Opened, by: str | None) -> Iterator[Record]:
    """Of a request that still waited. An approval has none: the record of its call says so."""
    if opened.kind != "approval":
        tool = opened.body.get("call", {}).get("name")
        facts = _given(by=by, request_id=opened.request, tool=tool, outcome="cancelled")
        yield Record("decision", facts, _given(labels=opened.body.get("labels")))


def of_grant(type: AuditType, id: str, preset_id: str, tool: str, by: str | None) -> Record:
    outcome = "granted" if type == "grant" else "revoked"
    return Record(type, _given(by=by, tool=tool, outcome=outcome, grant=id, preset=preset_id), {})


def of_erasure(by: str | None, ask_id: str | None) -> Record:
    return Record("erasure", _given(by=by, request_id=ask_id, outcome="erased"), {})


def of_entries(tree: Tree, new: Sequence[e.Entry]) -> Iterator[Record]:
    """The moves and gated calls among entries that the tree has just folded."""
    changed: dict[str, CallNode] = {}
    for entry in new:
        if type(entry) is e.PresetMoved:
            facts = _given(by=entry.by, outcome="moved", preset=entry.preset[0])
            facts["revision"] = entry.preset[1]
            yield Record("move", facts, _given(labels=tree.root.begun.labels))
        elif not tree.gated:
            continue
        elif isinstance(entry, _OF_A_CALL) and entry.call in tree.gated:
            changed[entry.call] = tree.gated[entry.call]
        elif type(entry) is e.StatusMoved and entry.status in ("cancelled", "failed"):
            changed |= {id: call for id, call in tree.calls.items() if id in tree.gated}
    for call in changed.values():
        yield _of_call(tree, call)


def _of_call(tree: Tree, call: CallNode) -> Record:
    asked = call.approval_request.body if call.approval_request else {}
    outcome = _outcome(tree, call)
    ended_by = next((run.moved.by for run in call.run.lineage if run.status == "cancelled"), None)
    facts = _given(
        by=ended_by if outcome == "cancelled" else call.decided_by,
        request_id=call.approval_request and call.approval_request.request,
        tool=call.name,
        outcome=outcome,
        allowed_by=call.started and call.started.allowed_by,
        voters=[vote.by for vote in call.votes] or None,
    )
    content = _given(
        reason=asked.get("approval", {}).get("summary") if not call.edited else None,
        arguments=call.arguments,
        result=call.result and call.result.content[:_RESULT_LENGTH],
        requested_by=tree.root.begun.requested_by,
        labels=tree.root.begun.labels,
    )
    if said := asked.get("call", {}).get("reason"):
        content.setdefault("reason", said)
    return Record("call", facts, content, call.id)


def _outcome(tree: Tree, call: CallNode) -> str:
    if call.result:
        return outcome_of(call)
    if call.interruption:
        return "uncertain"
    if tree.root.status == "cancelled" or not call.run.live:
        return "cancelled"
    return "started" if call.attempts else "pending"


def _given(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}
