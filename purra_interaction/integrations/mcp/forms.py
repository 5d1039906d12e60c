"""A server's elicitation as questions, and their answers as the content that it expects."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp import types
from pydantic import BaseModel

from purra_interaction.base.json_schema import schema_flaw
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.questions.answers import QuestionType
from purra_interaction.domain.questions.question import Question
from purra_interaction.errors import InvalidArgument

_TYPES: dict[str, QuestionType] = {
    "string": "text",
    "boolean": "boolean",
    "integer": "integer",
    "number": "number",
}


class Form(BaseModel):
    """What a server asks. A stored answer is reused only for an equal form."""

    message: str
    shape: Json

    @classmethod
    def of(cls, params: object) -> "Form":
        if not isinstance(params, types.ElicitRequestFormParams):
            raise InvalidArgument("It asks for a visit to a URL, for sampling or for roots.")
        if flaw := schema_flaw(params.requested_schema):
            raise InvalidArgument(f"Its schema is not valid: {flaw}.")
        return cls(message=params.message, shape=params.requested_schema)

    @property
    def fields(self) -> dict[str, Json]:
        fields: dict[str, Json] = self.shape.get("properties", {})
        return fields

    def questions(self, preamble: str) -> Iterator[Question]:
        for position, (name, field) in enumerate(self.fields.items()):
            prompt = ": ".join(filter(None, (field.get("title") or name, field.get("description"))))
            prompt = prompt if position else f"{preamble}\n\n{prompt}"
            yield _question(name, prompt, field, name in self.shape.get("required", ()))

    def content(self, answers: Json) -> Json:
        """A skipped field is left out, so that any default is the server's and not the person's."""
        given = {name: answers[name] for name in self.fields if answers.get(name) is not None}
        return {name: _value(self.fields[name], answer) for name, answer in given.items()}


def _question(name: str, prompt: str, field: Json, required: bool) -> Question:
    choices, default = _choices(field), field.get("default")
    kind = "date" if field.get("format") == "date" else _TYPES.get(str(field.get("type")))
    if choices and field.get("type") == "array":
        kind = "multi"
        default = [label for label, value in choices.items() if value in (default or ())]
    elif choices:
        kind = "choice"
        default = next((label for label, value in choices.items() if value == default), None)
    if kind is None:
        raise InvalidArgument(f"Its field {name!r} is no text, number, boolean or choice.")
    fields: Json = {"type": kind, "choices": list(choices), "required": required}
    with suppress(InvalidArgument):  # a default that is no valid answer is only a bad suggestion
        return Question(name, prompt, default=default, **fields)
    return Question(name, prompt, **fields)


def _choices(field: Json) -> dict[str, Any]:
    """Maps each label that a person is shown to the value that the server is sent."""
    field = field.get("items", field)
    options = field.get("oneOf") or field.get("anyOf") or ()
    values = field.get("enum") or [option["const"] for option in options if "const" in option]
    titles = field.get("enumNames") or [option.get("title") for option in options]
    if len(set(filter(None, titles))) != len(values):
        titles = values
    return dict(zip(map(str, titles), values, strict=False))


def _value(field: Json, answer: Any) -> Any:
    if not (choices := _choices(field)):
        return answer
    return [choices[label] for label in answer] if isinstance(answer, list) else choices[answer]
