"""The API's JSON bodies. Their fields are the library's arguments, and the library judges them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from purra_interaction.domain.requests import Outcome, Remember


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Settling(Body):
    revision: int | None = Field(None, description="Refuse unless the request is at this one.")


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
