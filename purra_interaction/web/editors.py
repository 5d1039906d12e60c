"""A control for each argument of a call, chosen by the tool's schema, and how its text is read.

Only reading happens here. Whether the tool takes a value is for the store to say.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from purra_interaction.base.decimal_schema import is_decimal_text
from purra_interaction.base.jsontext import Json, dumps, loads_strict
from purra_interaction.domain.questions.dates import check_year, read_date
from purra_interaction.domain.questions.numbers import read_decimal, read_integer, read_number
from purra_interaction.domain.questions.text import Unreadable, quoted, trim
from purra_interaction.domain.types.requests import Call
from purra_interaction.errors import InvalidAnswer
from purra_interaction.presentation import formatting

Kind = Literal["choice", "integer", "number", "decimal", "date", "line", "text", "lines", "json"]

# Characters. A longer form could exceed the limit on a body once it is encoded.
_MOST_EDITABLE = 500_000
_LINE = 60  # characters that fit in a control of one line
_MOST_DEPTH = 5  # of references and unions, in a schema that may refer to itself
_MOST_ALTERNATIVES = 50
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_HINTS = {
    "integer": "a whole number",
    "number": "a number",
    "decimal": "a number",
    "date": "a date",
    "lines": "one on each line",
    "json": "JSON",
}


@dataclass(frozen=True, slots=True)
class Editor:
    """The control for one argument. It first holds `text`. An option is its JSON and its label."""

    control: str
    argument: str
    kind: Kind
    text: str
    options: tuple[tuple[str, str], ...] = ()
    blank_is_null: bool = False
    description: str = ""

    @property
    def hint(self) -> str:
        hints = _HINTS.get(self.kind), "blank for none" if self.blank_is_null else None
        return ", or ".join(filter(None, hints))

    def read(self, text: str) -> object:
        """What the text means, or raise `Unreadable`."""
        if self.blank_is_null and not trim(text):
            return None
        match self.kind:
            case "integer":
                return read_integer(text)
            case "number":
                return read_number(text)
            case "decimal":
                return read_decimal(text)
            case "date":
                check_year(day := read_date(text))
                return day
            case "line" | "text":
                return _without_stray_ends(text, self.text)
            case "lines":
                return list(filter(None, map(trim, text.split("\n"))))
        try:
            return loads_strict(text)
        except ValueError:
            raise Unreadable('is not JSON, such as 12, true, "text" or {"a": [1, 2]}') from None


def editors_for(call: Call, schema: Json) -> list[Editor]:
    """None at all, if the arguments are too long for a form."""
    properties = schema.get("properties", {})
    found = [
        _editor(f"a{number}", name, value, properties.get(name), schema)
        for number, (name, value) in enumerate(call.arguments.items())
    ]
    return found if sum(len(editor.text) for editor in found) <= _MOST_EDITABLE else []


def changed(editors: Sequence[Editor], form: Mapping[str, str]) -> list[tuple[Editor, str]]:
    """Those whose text was changed, with that text. The rest keep their exact values."""
    sent = ((editor, form.get(editor.control, editor.text)) for editor in editors)
    return [(editor, text) for editor, text in sent if text != editor.text]


def edits(editors: Sequence[Editor], form: Mapping[str, str]) -> Json:
    found, problems = {}, {}
    for editor, text in changed(editors, form):
        try:
            found[editor.argument] = editor.read(text)
        except Unreadable as fault:
            needs = f"needs a value ({editor.hint})"
            problems[editor.argument] = f"{quoted(text)} {fault}" if trim(text) else needs
    if problems:
        raise InvalidAnswer(problems)
    return found


def _without_stray_ends(text: str, before: str) -> str:
    """Drop blanks added at either end, which nobody can see. Several lines keep their indents."""
    if "\n" not in before and before == trim(before):
        return trim(text)
    lead = min(len(each) - len(each.lstrip("\n")) for each in (text, before))
    trail = min(len(each) - len(each.rstrip("\n")) for each in (text, before))
    return "\n" * lead + inner + "\n" * trail if (inner := text.strip("\n")) else ""


def _editor(control: str, argument: str, value: object, schema: object, root: Json) -> Editor:
    readable = formatting.json_text(value)
    as_json = Editor(
        control,
        argument,
        "json",
        readable if _is_plain(readable) else json.dumps(value),
        description=str(schema.get("description", "")) if isinstance(schema, dict) else "",
    )
    alternatives = _alternatives(schema, root)
    nullable = any(each.get("type") == "null" for each in alternatives)
    alternatives = [each for each in alternatives if each.get("type") != "null"]
    if alternatives == [{}]:  # anything goes, so the value's own type is the best guide
        alternatives = [{"type": _TYPES.get(type(value))}]

    listed = [_listed(each) for each in alternatives]
    if listed and all(listed):
        values = [each for some in listed for each in some] + [None] * nullable + [value]
        options = {json.dumps(each): _option_label(each) for each in values}
        return replace(as_json, kind="choice", text=json.dumps(value), options=(*options.items(),))
    kind = _kind(alternatives, value, root)
    if (text := _text(kind, value)) is None:
        return as_json
    if kind == "text" and len(text) <= _LINE and "\n" not in text:
        kind = "line"
    return replace(as_json, kind=kind, text=text, blank_is_null=nullable and kind != "lines")


def _kind(alternatives: list[Json], value: object, root: Json) -> Kind:
    types = {str(each.get("type")) for each in alternatives if not is_decimal_text(each)}
    if types == {"number"} and any(map(is_decimal_text, alternatives)):
        return "decimal"
    if types == {"integer"}:
        return "integer"
    if types in ({"number"}, {"integer", "number"}):
        return "number"
    if types == {"string"}:
        return "date" if all(each.get("format") == "date" for each in alternatives) else "text"
    if types == {"array"}:
        items = [item for each in alternatives for item in _alternatives(each.get("items"), root)]
        return "lines" if all(item.get("type") == "string" for item in items) else "json"
    return "text" if isinstance(value, str) else "json"


def _text(kind: Kind, value: object) -> str | None:
    """The value as this kind of control holds it. None if it could not come back unchanged."""
    if kind == "json":
        return None
    if value is None:
        return ""
    if kind == "lines":
        fits = isinstance(value, list) and all(map(_is_a_line, value))
        return "\n".join(value) if fits and isinstance(value, list) else None
    text = dumps(value) if type(value) in (int, float) and kind != "text" else value
    return str(text) if _is_plain(text) and (kind == "text" or "\n" not in str(text)) else None


def _is_plain(value: object) -> bool:
    """Whether it is text that a form control would send back unchanged."""
    return isinstance(value, str) and formatting.visible(value) == value


def _is_a_line(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and value == trim(value) != ""


def _listed(schema: Json) -> list[Any]:
    """Every value that the schema allows, or none if it does not list them."""
    if "const" in schema:
        return [schema["const"]]
    if isinstance(schema.get("enum"), list):
        return list(schema["enum"])
    return [True, False] if schema.get("type") == "boolean" else []


def _option_label(value: object) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if value is None:
        return "(none)"
    return value if isinstance(value, str) and trim(value) else formatting.json_text(value)


def _alternatives(schema: object, root: Json, depth: int = 0) -> list[Json]:
    """Schemas of one type each, of which a value meets one. What is not understood is `{}`."""
    if not isinstance(schema, dict) or depth > _MOST_DEPTH:
        return [{}]
    parts = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(reference := schema.get("$ref"), str):
        target: object = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        parts = [target]
    elif isinstance(schema.get("type"), list):
        parts = [schema | {"type": name} for name in schema["type"]]
    if not isinstance(parts, list):
        return [schema if schema.keys() & {"type", "enum", "const"} else {}]
    found: list[Json] = []
    for part in parts:
        if len(found := found + _alternatives(part, root, depth + 1)) > _MOST_ALTERNATIVES:
            return [{}]
    return found
