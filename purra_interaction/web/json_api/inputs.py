"""What the API takes: the queries of its lists, and its JSON bodies.

The fields are the library's arguments, and the library validates them. An unknown field is refused,
since a mistyped filter would otherwise be ignored and the list would hold too much.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from purra_interaction.domain.types.requests import Outcome, Remember
from purra_interaction.domain.types.states import RequestKind, RunStatus


class Listing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    scope: str | None = None


class Paging(Listing):
    limit: int = Field(100, ge=1, le=1000)
    after: str | None = Field(None, description="The last id of the page before.")


class Requests(Paging):
    state: Literal["waiting", "ready", "resuming"] | None = None
    kind: RequestKind | None = None
    decidable: bool = Field(False, description="Only what this person may decide, and has yet to.")


class Runs(Paging):
    status: RunStatus | None = None
    conversation: str | None = None
    parent: str | None = Field(None, description="List this run's children.")
    blocked: bool | None = Field(None, description="Whether no worker can continue it.")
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


class Continue(Body):
    extend: int | float | dict[str, Any] | None = Field(
        None, description="An amount for the budget that the run failed on, or amounts by budget."
    )
