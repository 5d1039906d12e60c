"""What Slack sends when someone clicks a button or submits a form: the parts that we read."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, Json

from purra_interaction.domain.types.requests import Request

Action = Literal["approve", "deny", "answer"]
FORM = "purra_answers"  # the `callback_id` of our forms

_SlackId = Annotated[str, Field(pattern=r"^[\w.]{1,100}$")]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Shown(_Part):
    """What a button or a form is about. Slack sends it back, so a click names what was seen."""

    request: _SlackId
    revision: Annotated[int, Field(ge=1)]

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(request=request.id, revision=request.revision)


class _User(_Part):
    id: _SlackId


class _Button(_Part):
    action_id: Action
    action_ts: _SlackId
    value: Json[Shown]


class _Container(_Part):
    channel_id: _SlackId
    message_ts: _SlackId


class Click(_Part):
    user: _User
    trigger_id: str
    container: _Container
    actions: tuple[_Button]


class _Option(_Part):
    value: str


class Control(_Part):
    """What one input of a form holds. Each type of input fills one of these."""

    value: str | None = None
    selected_date: str | None = None
    selected_option: _Option | None = None
    selected_options: list[_Option] | None = None


class _State(_Part):
    values: dict[str, dict[str, Control]]  # by block id, then by action id


class _View(_Part):
    id: _SlackId
    private_metadata: Json[Shown]
    state: _State


class Submission(_Part):
    user: _User
    view: _View


def read(payload: Any) -> Click | Submission | None:
    """None for what needs no action, such as a click on a link. Raises `ValueError` if faulty."""
    match payload:
        case {"type": "block_actions", "actions": [{"action_id": id}]} if id in get_args(Action):
            return Click.model_validate(payload)
        case {"type": "view_submission", "view": {"callback_id": id}} if id == FORM:
            return Submission.model_validate(payload)
    return None
