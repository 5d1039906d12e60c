"""Builds the `Request` that users see from the entries that opened and settled it."""

from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.questions.question import stored_question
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
) -> Request:
    about: Json = opened.body.copy()
    about["questions"] = tuple(map(stored_question, about.get("questions", ())))
    if settled:
        decision = settled.decision
        about.update(decision=decision, answers=decision.get("answers"), settled_by=settled.by)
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
