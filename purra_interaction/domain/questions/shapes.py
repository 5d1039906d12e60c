"""Reading a call of `ask_user` in the shapes that models know from other products' tools.

Each shape is rewritten to the declared one, and then checked like any other question. Whatever is
not understood here is passed on as it came, so that the check refuses it by name.
"""

import re

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json, loads_strict
from purra_interaction.domain.questions.question import Question, parse_questions
from purra_interaction.domain.questions.text import quoted, trim
from purra_interaction.errors import InvalidArgument


def _aliases(**spellings: str) -> dict[str, str]:
    return {alias: name for name, aliases in spellings.items() for alias in aliases.split()}


# Spelt as `_plain` leaves them.
_QUESTION_FIELDS = _aliases(
    prompt="prompt question text message",
    header="header title",
    choices="choices options",
    multiSelect="multiselect multiple allowmultiple",
    allow_other="allowother allowcustom allowfreeform allowfreetext",
)
_OPTION_FIELDS = _aliases(label="label title name text", value="value id")
# Not "multiple_choice", which is used both for picking one and for picking several.
_TYPES = _aliases(
    text="text freetext",
    choice="choice select singleselect singlechoice radio",
    multi="multi multiselect checkboxes",
    boolean="boolean bool yesno confirm",
    integer="integer int",
    number="number float",
    date="date",
)
# A question such as "[Urgent] Which region?" or "{name} is missing. Skip it?" does not match.
_STARTS_LIKE_JSON = re.compile(r"""\s*(?:\[\s*["'{\]]|\[[-\d\s.,]+\]\s*$|\{\s*["'}]|"[\[{]\W)""")


def questions_in(arguments: Json) -> tuple[Question, ...]:
    """Return what the call asks. The same arguments always give the same ids."""
    if arguments and "questions" not in arguments:
        items: object = arguments
    elif arguments.keys() == {"questions"}:
        items = _decoded("questions", arguments["questions"])
    else:
        raise InvalidArgument("Give one argument, questions, with every other field inside them.")
    if isinstance(items, str | dict):
        items = [items]
    if isinstance(items, list) and len(items) <= limits.QUESTIONS:
        items = [_question(item) for item in items]
        _add_missing_ids([item for item in items if isinstance(item, dict)])
    return parse_questions(items)


def _question(item: object) -> object:
    item = _decoded("a question", item)
    if isinstance(item, str):
        return {"prompt": item}
    if not isinstance(item, dict):
        return item

    fields = _renamed("A question", item, _QUESTION_FIELDS)
    for name in fields.keys() & {"allow_other", "required", "multiSelect"}:
        if isinstance(flag := fields[name], str):
            fields[name] = {"true": True, "false": False}.get(flag.lower(), flag)
    if "id" in fields:
        fields["id"] = _number_as_text(fields["id"])
    if "choices" in fields:
        fields |= _choice_fields(fields)
    fields["type"] = _type(fields.get("type"), fields.pop("multiSelect", None))
    header, prompt = _text("The header", fields.pop("header", "")), fields.get("prompt")
    if header and isinstance(prompt, str) and trim(prompt) not in ("", header):
        fields["prompt"] = f"{header}: {prompt}"
    return fields


def _add_missing_ids(questions: list[Json]) -> None:
    taken = [question.get("id") for question in questions]
    for number, question in enumerate(questions, 1):
        if question.get("id", "") == "":
            question["id"] = f"q{number}"
            while question["id"] in taken:
                question["id"] += "_"


def _type(given: object, several: object) -> object:
    kind = _TYPES.get(_plain(given), given) if isinstance(given, str) else given
    if several is None:
        return kind
    if not isinstance(several, bool):
        raise InvalidArgument(f"multiSelect must be true or false, not {quoted(several)}.")
    if several and kind in (None, "choice", "multi"):
        return "multi"
    if several or kind == "multi":
        raise InvalidArgument(
            f"A question's type {quoted(given)} contradicts its multiSelect. Give only the type."
        )
    return kind


def _choice_fields(fields: Json) -> Json:
    options = _decoded("choices", fields["choices"])
    if not isinstance(options, list):
        return {}
    pairs = [_option(option) for option in options]
    found: Json = {"choices": [choice for choice, _ in pairs]}
    if described := {choice: description for choice, description in pairs if description}:
        if "descriptions" in fields:
            raise InvalidArgument("A question describes its choices twice. Drop descriptions.")
        found["descriptions"] = described
    if pairs and (default := fields.get("default")) is not None:
        is_list = isinstance(default, list)
        found["default"] = [*map(_number_as_text, default)] if is_list else _number_as_text(default)
    return found


def _option(option: object) -> tuple[object, str]:
    """Return a choice and its description."""
    if not isinstance(option, dict):
        return _number_as_text(option), ""
    fields = _renamed("A choice", option, _OPTION_FIELDS)
    value, label, description = (
        _text(f"A choice's {name}", fields.pop(name, ""))
        for name in ("value", "label", "description")
    )
    if fields:
        raise InvalidArgument(
            f"A choice has the unknown field {quoted(next(iter(fields)))}. Use: label, description."
        )
    if not value and not label:
        raise InvalidArgument(f"The choice {quoted(option)} needs a label.")
    if value in ("", label):
        return label, description
    # The model expects the value back, and the person must still read the label.
    return value, ": ".join(filter(None, (label, description)))


def _renamed(which: str, given: Json, aliases: dict[str, str]) -> Json:
    """Return the fields under our names, without those that are null."""
    fields: Json = {}
    spelt: dict[str, str] = {}
    for key, value in given.items():
        if value is None:
            continue
        name = aliases.get(_plain(key), key)
        if fields.setdefault(name, value) != value:
            raise InvalidArgument(
                f"{which} has both {quoted(spelt[name])} and {quoted(key)}, which differ. Keep one."
            )
        spelt[name] = key
    return fields


def _decoded(what: str, value: object) -> object:
    """Parse text that holds JSON. Broken JSON is refused, or a person would be shown it."""
    while isinstance(value, str) and _STARTS_LIKE_JSON.match(value):
        try:
            value = loads_strict(value)
        except ValueError as fault:
            raise InvalidArgument(
                f"The text given as {what} is not valid JSON ({fault}). Send JSON, not a string."
            ) from None
    return value


def _text(what: str, value: object) -> str:
    if not isinstance(text := _number_as_text(value), str):
        raise InvalidArgument(f"{what} must be a string, not {quoted(value)}.")
    return trim(text)


def _number_as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).lower()
