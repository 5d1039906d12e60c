"""Opening a request of each kind, and what its body holds."""

from purra_interaction.base.ids import new_id
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.codec import encode_approval
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import CallNode
from purra_interaction.domain.rules.review import Review, policy_to_ask, repeated
from purra_interaction.domain.types.approvals import Approval, restricts
from purra_interaction.domain.types.states import RequestKind

_REASON_LENGTH = 2_000


def open_request(
    draft: Draft,
    kind: RequestKind,
    body: Json,
    call: CallNode | None = None,
    expires_in: int | None = None,
) -> None:
    run = call.run if call else draft.tree.root
    expires_at = None if expires_in is None else draft.now + expires_in
    body = {"agent_path": run.path, **body}
    if requester := draft.tree.root.begun.requested_by:
        body["requested_by"] = requester
    if labels := draft.tree.root.begun.labels:
        body["labels"] = labels
    draft.add(e.Opened(new_id("req"), kind, body, call.id if call else "", expires_at, run=run.key))


def open_approval(draft: Draft, call: CallNode, review: Review, timeout: int | None) -> None:
    repeats, policy = repeated(call, review), policy_to_ask(call, review)
    shown = {
        "name": call.name,
        "arguments": review.arguments,
        "risk": review.risk,
        "reason": call.reply.text[-_REASON_LENGTH:],
        "can_remember": [] if restricts(policy) else list(review.can_remember),
        "idempotency_key": call.idempotency_key,
        **({"repeats": len(repeats)} if repeats else {}),
    }
    body: Json = {"call": shown}
    if policy:
        body["approval"] = encode_approval(policy)
        timeout = body["approval"].get("expires_in") or timeout
    if review.rule_error:
        body["detail"] = f"The rule on who must approve failed: {review.rule_error}"
    open_request(draft, "approval", body, call, timeout)


def open_reconciles(draft: Draft) -> None:
    for call in draft.tree.uncertain_calls:
        if call.request is None and call.run.live:
            open_reconcile(draft, call)


def open_reconcile(draft: Draft, call: CallNode) -> None:
    assert call.interruption
    body: Json = {
        "call": call.as_started(),
        "detail": wording.cut_short(call.name, call.interruption),
    }
    if call.policy:  # whoever had to approve the call decides about it. This request never expires
        dropped = ("expires_in", "valid_for", *(["summary"] if call.edited else ()))
        body["approval"] = {k: v for k, v in call.policy.items() if k not in dropped}
    open_request(draft, "reconcile", body, call)


def question_body(questions: list[Json], to: str | None) -> Json:
    """A question for one role has the policy of an approval by one of its holders."""
    policy = {"approval": encode_approval(Approval({to: 1}))} if to else {}
    return {"questions": questions, **policy}
