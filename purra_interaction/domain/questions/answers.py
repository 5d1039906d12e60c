"""Turning what a person sent into the answers that are stored."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from purra_interaction.base import limits
from purra_interaction.domain.questions.choices import Choices
from purra_interaction.domain.questions.dates import check_year, read_date
from purra_interaction.domain.questions.numbers import read_integer, read_number
from purra_interaction.domain.questions.text import Unreadable, fold, quoted, tidy, trim, unwrap
from purra_interaction.errors import InvalidAnswer

QuestionType = Literal["text", "choice", "multi", "boolean", "integer", "number", "date"]


class Answerable(Protocol):
    """The part of a `Question` that says what answers it."""

    id: str
    type: QuestionType
    choices: tuple[str, ...]
    allow_other: bool
    required: bool


# Add no word that means yes in one language and no in another, as "tak" (Polish, Malay), "jo"
# (Norwegian, Albanian) and "ne" (Korean, Czech) do.
_YES = {
    "y", "yes", "true", "on", "1", "ok", "okay", "yeah", "yep", "yup", "sure", "yes please",
    "yes, please",
    "ja", "oui", "si", "sí", "sì", "sim", "evet", "kyllä", "igen", "да", "так", "ναι", "نعم", "כן",
    "是", "是的", "对", "對", "对的", "對的", "好", "好的", "可以", "行", "同意",
    "はい", "네", "예", "हाँ", "हां",
}  # fmt: skip
_NO = {
    "n", "no", "false", "off", "0", "not ok", "not okay", "nope", "no thanks", "no, thanks",
    "nein", "nee", "nej", "nei", "non", "não", "nao", "hayır", "hayir", "ei", "nem",
    "нет", "ні", "όχι", "لا", "לא",
    "否", "不", "不是", "不对", "不對", "不好", "不可以", "不行", "不同意", "不要",
    "いいえ", "아니요", "아니오", "नहीं",
}  # fmt: skip

_HINTS = {
    "text": "any text",
    "boolean": "yes or no",
    "integer": "a whole number such as 42",
    "number": "a number such as 12.5",
    "date": "a date such as 2026-12-25",
}


def normalise_answers(
    questions: Sequence[Answerable], answers: Mapping[str, object]
) -> dict[str, Any]:
    """Return one JSON value for each question, in order; `None` where an optional one is skipped.

    A default is never filled in: only the person's own choice counts as an answer.
    One `InvalidAnswer` names every faulty question and every unknown id.
    """
    if not isinstance(answers, Mapping):
        fault = f"must map question ids to answers, not be {quoted(answers)}"
        raise InvalidAnswer({"answers": fault})

    values: dict[str, Any] = {}
    problems: dict[str, str] = {}
    for question in questions:
        given = answers.get(question.id)
        try:
            values[question.id] = read_answer(question, given)
            # Not in `read_answer`, which also reads the defaults of questions that are stored.
            if question.type == "date" and values[question.id]:
                check_year(values[question.id])
        except Unreadable as fault:
            problems[question.id] = explain(question, given, fault)
        else:
            if values[question.id] is None and question.required:
                problems[question.id] = f"needs an answer (allowed: {describe_allowed(question)})"

    ids = [question.id for question in questions]
    unknown = f"is not one of the questions (their ids: {', '.join(map(_label, ids))})"
    for name in answers:
        if name not in ids:
            problems.setdefault(_label(name), unknown)
    if problems:
        raise InvalidAnswer(problems)
    return values


def describe_allowed(question: Answerable) -> str:
    """Say in a phrase what answers the question, such as "one of: staging, production"."""
    if not question.choices:
        return _HINTS[question.type]
    count = "one or more" if question.type == "multi" else "one"
    other = ", or your own words" if question.allow_other else ""
    return f"{count} of: {', '.join(map(_label, question.choices))}{other}"


def read_answer(question: Answerable, value: object) -> Any:
    """Normalise one value, or raise `Unreadable`. A blank one is `None`."""
    _check_size(question, value)
    if value is None or (isinstance(value, str) and not trim(value)):
        return None
    match question.type:
        case "text":
            return _read_text(value)
        case "choice":
            return Choices(question.choices, allow_other=question.allow_other).one(value)
        case "multi":
            choices = Choices(question.choices, allow_other=question.allow_other)
            return choices.several(value) or None
        case "boolean":
            return _read_boolean(value)
        case "integer":
            return read_integer(value)
        case "number":
            return read_number(value)
        case "date":
            return read_date(value)


def explain(question: Answerable, value: object, fault: Unreadable) -> str:
    """Say what was sent, what is wrong with it and what would do."""
    return f"{quoted(value)} {fault} (allowed: {describe_allowed(question)})"


def _check_size(question: Answerable, value: object) -> None:
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    text = "".join(item for item in items if isinstance(item, str))
    limits.check_text(f"answer to {quoted(question.id)}", text, limits.ANSWER_BYTES)


def _read_text(value: object) -> str:
    if not isinstance(value, str):
        raise Unreadable("is not a string")
    return tidy(value)


def _read_boolean(value: object) -> bool:
    if isinstance(value, int) and value in (0, 1):
        return bool(value)
    word = fold(unwrap(value)).rstrip(".!") if isinstance(value, str) else None
    if word not in _YES | _NO:
        raise Unreadable("is neither yes nor no")
    return word in _YES


def _label(name: object) -> str:
    """A name for use in a list: bare unless that would mislead."""
    if isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable() and "," not in name:
        return name
    return quoted(name, 200)
