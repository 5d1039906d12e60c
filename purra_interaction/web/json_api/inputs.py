"""What the API takes: the queries of its lists, and its JSON bodies.

The fields are the library's arguments, and the library validates them. An unknown field is refused,
since a mistyped filter would otherwise be ignored and the list would hold too much.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from purra_interaction.admin.access import Match
from purra_interaction.admin.batch import BatchVerb
from purra_interaction.domain.types.requests import Outcome, Remember, Risk
from purra_interaction.domain.types.states import RequestKind, RequestState, RunStatus
from purra_interaction.presentation import parsing

DECISIONS = 1000  # in one call, so that a full page of requests can be decided

Labels = Annotated[list[str], Field(description="`NAME=VALUE`. Repeat it to ask for several.")]
Since = Annotated[
    str | None,
    Field(description="From then on: `2030-12-25`, `2030-12-25T18:00Z`, or an age, `7d`."),
]
Until = Annotated[str | None, Field(description="Before then. Written as `since` is.")]


class Listing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    scope: str | None = None


class Paging(Listing):
    limit: int = Field(100, ge=1, le=1000)
    after: str | None = Field(None, description="The last id of the page before.")


class Dated(Paging):
    label: Labels = []
    since: Since = None
    until: Until = None

    def match(self, search: str | None = None) -> Match:
        times = parsing.moment("`since`", self.since), parsing.moment("`until`", self.until)
        return Match.of(parsing.labels("`label`", self.label), search, *times)


class Matching(Dated):
    search: str | None = Field(None, description="Words that must all occur, in any case.")


class Requests(Matching):
    state: Literal[RequestState, "all"] | None = Field(
        None, description="By default, the pending ones."
    )
    kind: RequestKind | None = None
    risk: Risk | None = None
    decidable: bool = Field(False, description="Only what this person may decide, and has yet to.")


class Runs(Matching):
    status: RunStatus | None = None
    conversation: str | None = None
    parent: str | None = Field(None, description="List this run's children.")
    blocked: bool | None = Field(None, description="Whether no worker can continue it.")
    preset: str | None = Field(None, description="A preset's id, of any revision.")
    newest_first: bool = False


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Settling(Body):
    revision: int | None = Field(
        None, description="Refuse unless the request is at this one. Needed after another's edit."
    )


class Answer(Settling):
    answers: dict[str, Any] = Field(description="By question id: a value, or a string as typed.")


class Approve(Settling):
    remember: Remember | None = None
    arguments: dict[str, Any] | None = Field(None, description="The call's arguments to change.")
    extend: int | float | dict[str, Any] | None = Field(
        None, description="What to add to a spent budget. By default, as much again."
    )


class Deny(Settling):
    reason: str | None = Field(None, description="The model is told.")


class Reconcile(Settling):
    outcome: Outcome
    result: Any = Field(None, description="What the model is told.")


class Seen(Body):
    id: str = Field(description="A request's id. To cancel, it may be a run's.")
    revision: int | None = Field(
        None, ge=1, description="The one that was read. It holds after a vote, but not an edit."
    )


class Decisions(Body):
    verb: BatchVerb
    items: list[Seen] = Field(description=f"At most {DECISIONS:,}.")
    reason: str | None = Field(None, description="For deny. The models are told.")


class Continue(Body):
    extend: int | float | dict[str, Any] | None = Field(
        None, description="An amount for the budget that the run failed on, or amounts by budget."
    )
