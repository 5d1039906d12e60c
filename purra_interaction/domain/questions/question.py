"""What can be asked, whether by a model, a tool or the application."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BaseModel, ConfigDict

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import span
from purra_interaction.domain.questions.answers import QuestionType, explain, read_answer
from purra_interaction.domain.questions.text import Unreadable, quoted, tidy, trim
from purra_interaction.errors import InvalidArgument, LimitExceeded

_TYPES = get_args(QuestionType)

QUESTIONS_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "questions": {
            "type": "array",
            "minItems": 1,
            "maxItems": limits.QUESTIONS,
            "items": {
                "type": "object",
                "properties": {
                    "id": {"type": "string", "description": "Short unique key for the answer."},
                    "prompt": {"type": "string", "description": "The question, as shown."},
                    "type": {
                        "type": "string",
                        "enum": list(_TYPES),
                        "description": "Default: choice if there are choices, else text.",
                    },
                    "choices": {
                        "type": "array",
                        "items": {"type": "string"},
                        "maxItems": limits.CHOICES,
                        "description": "Only for choice (pick one) and multi (pick several).",
                    },
                    "allow_other": {
                        "type": "boolean",
                        "description": "Also accept an answer that is not among the choices.",
                    },
                    "required": {"type": "boolean", "description": "False allows skipping it."},
                    "default": {
                        "anyOf": [
                            {"type": "string"},
                            {"type": "number"},
                            {"type": "boolean"},
                            {"type": "array", "items": {"type": "string"}},
                        ],
                        "description": "A valid answer to suggest.",
                    },
                },
                "required": ["id", "prompt"],
                "additionalProperties": False,
            },
        }
    },
    "required": ["questions"],
    "additionalProperties": False,
}


class Question(BaseModel):
    """One thing to ask a person. Its answer comes back under `id`.

    Attributes:
        type: `"text"`, `"choice"`, `"multi"`, `"boolean"`, `"integer"`, `"number"` or `"date"`.
            By default `"choice"` if there are `choices`, and otherwise `"text"`.
        allow_other: The person may answer outside the choices.
        required: False lets the person skip it.
        default: A suggestion. It never counts as an answer.
        descriptions: Maps a choice to a few words about it, which the person sees beside it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    id: str
    prompt: str
    type: QuestionType = "text"
    choices: tuple[str, ...] = ()
    allow_other: bool = False
    required: bool = True
    default: Any = None
    descriptions: dict[str, str] = {}

    if TYPE_CHECKING:

        def __init__(
            self,
            id: str,
            prompt: str,
            *,
            type: QuestionType | None = None,
            choices: Sequence[str] = (),
            allow_other: bool = False,
            required: bool = True,
            default: object = None,
            descriptions: Mapping[str, str] | None = None,
        ) -> None: ...

    else:
        # Looser than its declared form: a model's missing or unknown field must not be a TypeError.
        def __init__(self, /, id: object = None, prompt: object = None, **fields: object) -> None:
            super().__init__(**_checked_fields(id, prompt, fields))
            # Reading the default takes the finished question, which by then is frozen.
            if self.default is not None:
                self.__dict__["default"] = _checked_default(self)

    def __hash__(self) -> int:
        # The generated hash fails on the default of a multi, which is a list.
        return hash((self.id, self.prompt))

    def to_json(self) -> Json:
        """Return a plain dict for `model_validate`, without the fields that go without saying."""
        data: Json = {"id": self.id, "prompt": self.prompt}
        if self.type != _implied_type(self.choices):
            data["type"] = self.type
        if self.choices:
            data["choices"] = list(self.choices)
        if self.allow_other:
            data["allow_other"] = True
        if not self.required:
            data["required"] = False
        if self.default is not None:
            data["default"] = list(self.default) if self.type == "multi" else self.default
        if self.descriptions:
            data["descriptions"] = dict(self.descriptions)
        return data


@dataclass(frozen=True, init=False)
class Ask:
    """Return this from a tool to ask a person. The tool is called again with the outcome.

    `state` is JSON that comes back as `ctx.state`. `expires_in` is a `timedelta` or seconds.
    With `to`, only holders of that role may answer.
    """

    questions: tuple[Question, ...]
    state: Any
    expires_in: timedelta | float | None
    to: str | None = None

    def __init__(
        self,
        questions: Question | Sequence[Question | Mapping[str, Any]],
        state: object = None,
        expires_in: timedelta | float | None = None,
        to: str | None = None,
    ) -> None:
        span("expires_in", expires_in)
        items = [questions] if isinstance(questions, Question) else questions
        object.__setattr__(self, "questions", parse_questions(items))
        object.__setattr__(self, "state", limits.check_json("state of an Ask", state))
        object.__setattr__(self, "expires_in", expires_in)
        object.__setattr__(self, "to", to if to is None else limits.check_name("role in `to`", to))


def stored_question(data: Json) -> Question:
    """Read what `to_json` wrote. It was checked when asked, and later rules must not refuse it."""
    question = Question.__new__(Question)
    BaseModel.__init__(question, **{"type": _implied_type(data.get("choices", ())), **data})
    return question


def parse_questions(items: object) -> tuple[Question, ...]:
    """Check a list of questions or dicts. Errors are one line that a model can act on."""
    if isinstance(items, str | bytes) or not isinstance(items, Sequence):
        raise InvalidArgument(
            f"The questions must be a list of objects with an id and a prompt, not {quoted(items)}."
        )
    if not items:
        raise InvalidArgument("The list of questions is empty. Ask at least one.")
    if len(items) > limits.QUESTIONS:
        raise LimitExceeded(
            f"There are {len(items):,} questions; the limit is {limits.QUESTIONS}. Ask fewer."
        )

    questions: dict[str, Question] = {}
    for item in items:
        question = _parse_question(item)
        if question.id in questions:
            raise InvalidArgument(f"Two questions have the id {quoted(question.id)}. Rename one.")
        questions[question.id] = question
    return tuple(questions.values())


def _parse_question(item: object) -> Question:
    if isinstance(item, Question):
        return item
    if not isinstance(item, Mapping) or not all(isinstance(name, str) for name in item):
        raise InvalidArgument(
            f"Each question must be an object with an id and a prompt, not {quoted(item)}."
        )
    return Question(**item)


def _implied_type(choices: Sequence[str]) -> QuestionType:
    return "choice" if choices else "text"


def _checked_fields(id: object, prompt: object, fields: Mapping[str, object]) -> Json:
    if not isinstance(id, str) or not trim(id):
        which = f"The question {quoted(prompt)}" if prompt else "Each question"
        raise InvalidArgument(f"{which} needs an id: a string that is not blank, not {quoted(id)}.")
    label = quoted(id)
    which = f"Question {label}"
    for name in fields:
        if name not in Question.model_fields:
            known = ", ".join(Question.model_fields)
            raise InvalidArgument(f"{which} has the unknown field {quoted(name)}. Use: {known}.")
    if not isinstance(prompt, str) or not trim(prompt):
        raise InvalidArgument(
            f"{which} needs a prompt: a string that is not blank, not {quoted(prompt)}."
        )
    limits.check_text(f"prompt of question {label}", prompt)

    # Models send null for the fields that they mean to leave out.
    given = {name: value for name, value in fields.items() if value is not None}
    for name in ("allow_other", "required"):
        if not isinstance(flag := given.get(name, False), bool):
            raise InvalidArgument(f"{which} must have true or false as {name}, not {quoted(flag)}.")

    choices = _checked_choices(which, given["choices"]) if "choices" in given else ()
    kind = given.get("type", _implied_type(choices))
    if kind not in _TYPES:
        known = ", ".join(_TYPES)
        raise InvalidArgument(f"{which} has the unknown type {quoted(kind)}. Use one of: {known}.")
    if kind in ("choice", "multi") and not choices:
        raise InvalidArgument(f"{which} is of type {kind}, so it needs choices.")
    if choices and kind not in ("choice", "multi"):
        raise InvalidArgument(
            f"{which} is of type {kind}, which takes no choices. Drop them, or use choice or multi."
        )
    if not choices:
        given.pop("allow_other", None)
    if "descriptions" in given:
        _check_descriptions(which, given["descriptions"], choices)
    return {**given, "id": id, "prompt": prompt, "type": kind, "choices": choices}


def _checked_choices(which: str, choices: object) -> tuple[str, ...]:
    if isinstance(choices, str | bytes) or not isinstance(choices, Sequence):
        raise InvalidArgument(f"{which} must have a list as its choices, not {quoted(choices)}.")
    if len(choices) > limits.CHOICES:
        raise LimitExceeded(
            f"{which} has {len(choices):,} choices; the limit is {limits.CHOICES}. "
            "Offer fewer, or ask for text."
        )
    seen = set()
    for choice in choices:
        if not isinstance(choice, str) or not trim(choice):
            raise InvalidArgument(
                f"{which} has the choice {quoted(choice)}. Each must be a string that is not blank."
            )
        # A longer one could be offered but never picked.
        limits.check_text(f"choice {quoted(choice)}", choice, limits.ANSWER_BYTES)
        if tidy(choice) in seen:
            raise InvalidArgument(f"{which} has the choice {quoted(choice)} twice. Drop one.")
        seen.add(tidy(choice))
    return tuple(choices)


def _check_descriptions(which: str, descriptions: object, choices: Sequence[str]) -> None:
    if not isinstance(descriptions, Mapping):
        raise InvalidArgument(
            f"{which} must map choices to text as its descriptions, not {quoted(descriptions)}."
        )
    for choice, text in descriptions.items():
        if choice not in choices:
            raise InvalidArgument(f"{which} describes {quoted(choice)}, which is not a choice.")
        if not isinstance(text, str) or not trim(text):
            raise InvalidArgument(
                f"{which} has the description {quoted(text)}. "
                "Each must be a string that is not blank."
            )
        limits.check_text(f"description of choice {quoted(choice)}", text, limits.ANSWER_BYTES)


def _checked_default(question: Question) -> Any:
    try:
        return read_answer(question, question.default)
    except Unreadable as fault:
        reason = explain(question, question.default, fault)
        raise InvalidArgument(
            f"Question {quoted(question.id)} has a default that is not a valid answer: {reason}."
        ) from None
