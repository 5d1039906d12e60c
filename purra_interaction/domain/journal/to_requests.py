"""Builds the `Request` that users see from the entries that opened and settled it."""

from dataclasses import replace

from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import codec
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.progress import Progress, is_vote, standing
from purra_interaction.domain.journal.state import RequestNode
from purra_interaction.domain.questions.question import stored_question
from purra_interaction.domain.types.approvals import Approval, empty_seats
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import RequestState


def request_view(
    opened: e.Opened,
    scope: str,
    root_id: str | None,
    created_at: int,
    state: RequestState = "waiting",
    revision: int = 1,
    settled: e.Settled | None = None,
    settled_at: int | None = None,
    progress: Progress | None = None,
) -> Request:
    about: Json = opened.body.copy()
    about["questions"] = tuple(map(stored_question, about.get("questions", ())))
    if settled:
        decision = settled.decision
        about.update(decision=decision, answers=decision.get("answers"), settled_by=settled.by)
    if policy := codec.decode_approval(about.pop("approval", None)):
        about |= _under_policy(policy, about, state, progress or Progress(), settled, settled_at)
    return Request(
        **about,
        id=opened.request,
        kind=opened.kind,
        state=state,
        revision=revision,
        scope=scope,
        run_id=opened.run or root_id,
        root_run_id=root_id,
        created_at=moment(created_at),
        settled_at=moment(settled_at),
        expires_at=moment(opened.expires_at),
    )


def pending_view(node: RequestNode, scope: str, root_id: str) -> Request:
    """A request that waits, from the fold."""
    revision = 1 + len(node.progress.cast)
    return request_view(
        node.opened, scope, root_id, node.at, revision=revision, progress=node.progress
    )


def _under_policy(
    policy: Approval,
    about: Json,
    state: RequestState,
    progress: Progress,
    settled: e.Settled | None,
    settled_at: int | None,
) -> Json:
    cast = progress.cast
    if settled and settled.by and is_vote(settled.decision):
        cast.append((settled, settled_at or 0))
    votes, voided = standing(cast)
    edit = votes[0].arguments if votes else None
    found = {"approval": policy, "votes": votes, "escalated_to": progress.escalated_to}
    fields: Json = {**found, "arguments_revision": voided + 2 if voided or edit else 1}
    if state == "waiting":
        fields["still_needed"] = empty_seats(policy, votes)
    # Once it is approved, `decision` has the edit and `call` has what the model asked for.
    if edit is not None and not (settled and is_vote(settled.decision)):
        fields["call"] = about["call"] | {"arguments": edit}
    if edit is not None or (settled and "arguments" in settled.decision):
        fields["approval"] = replace(policy, summary=None)  # it describes the first arguments
    return fields
