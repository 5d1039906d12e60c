"""Checking values against a JSON Schema, for a process that lacks the tool's code.

The values come from a person or a model, so no check may take more than linear time.
`jsonschema_rs` is imported where it is used, since most processes never need it.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any
from urllib.parse import unquote

from pydantic_core import SchemaError, SchemaValidator, core_schema

from purra_interaction.base.decimal_schema import decimal_fault, is_decimal_text
from purra_interaction.base.jsontext import Json, digest, dumps
from purra_interaction.base.schema_formats import FORMATS, FORMATS_FOR_PEOPLE, Formats
from purra_interaction.base.schema_words import in_plain_words

# Keywords by which a schema may allow names that its `properties` lack.
_OPENINGS = {"additionalProperties", "patternProperties", "unevaluatedProperties", "$ref"}
_OPENINGS |= {"allOf", "anyOf", "oneOf", "if", "dependentRequired", "dependentSchemas"}

_DRAFTS_WITHOUT_IF = {f"http://json-schema.org/draft-0{n}/schema" for n in (4, 6)}
_DRAFTS = _DRAFTS_WITHOUT_IF | {
    "http://json-schema.org/draft-07/schema",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
}

# A union that refers to itself takes time exponential in a value's depth, so one check follows
# only this many references. `_MAY_FOLLOW` is a keyword of our own, which counts them.
_MAX_REFERENCES = 2000
_MAY_FOLLOW = "x-purra-may-follow"
_DECIMAL = "x-purra-decimal"  # our keyword for the limits of a `Decimal`, in either of its forms
# Faults that a valid value can have once a reference is no longer followed.
_NEED_EVERY_REFERENCE = {"anyOf", "oneOf", "not", "contains"}
_NEED_EVERY_REFERENCE |= {"maxContains", "unevaluatedItems", "unevaluatedProperties"}


def schema_flaw(schema: Json) -> str | None:
    """What is wrong with a schema that fits neither draft 2020-12 nor the one it declares."""
    return _flaw(_with_draft_chosen(schema))


def _flaw(schema: Json) -> str | None:
    import jsonschema_rs

    try:
        jsonschema_rs.meta.validate(_checkable(schema, guard_references=False))
    except jsonschema_rs.ValidationError as error:
        if error.kind.name != "format":  # such as a pattern in another dialect
            return f"at {'.'.join(map(str, ['$', *error.instance_path]))}, {error.message[:200]}"
    except ValueError as error:
        return str(error)[:200]
    return None


def schema_faults(arguments: Json, schema: Json, for_people: bool = False) -> set[tuple[str, str]]:
    """Each fault's place and message. What cannot be checked here is left to the tool."""
    references = count()

    class MayFollow(_Keyword):
        def validate(self, instance: Any) -> None:
            if next(references) >= _MAX_REFERENCES:
                raise ValueError

    schema = _checkable(_closed(_with_draft_chosen(schema)))
    keywords = {"pattern": _Pattern, "uniqueItems": _UniqueItems, _MAY_FOLLOW: MayFollow}
    keywords[_DECIMAL] = _Decimal
    try:
        validator = _compile(schema, keywords, FORMATS_FOR_PEOPLE if for_people else FORMATS)
    except ValueError:  # the names can still be checked
        names: Json = {name: {} for name in schema.get("properties", ())}
        closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        validator = _compile({"properties": names, "additionalProperties": not closed})
    try:
        faults = list(validator.iter_errors(_without_surrogates(arguments)))
    except ValueError as error:  # nested too deeply
        return {("arguments", str(error))}
    if next(references) > _MAX_REFERENCES:
        faults = [fault for fault in faults if fault.kind.name not in _NEED_EVERY_REFERENCE]
    worded = [(fault, fault.message) for fault in faults]
    if for_people:
        worded = [pair for fault in faults for pair in in_plain_words(fault)]
    return {
        (".".join(map(str, fault.instance_path)) or "arguments", _shortened(message))
        for fault, message in worded
    }


def _compile(
    schema: Json, keywords: dict[str, Any] | None = None, formats: Formats | None = None
) -> Any:
    import jsonschema_rs

    return jsonschema_rs.validator_for(
        schema,
        keywords=keywords,
        offline=True,  # a schema must never cause a download
        pattern_options=jsonschema_rs.RegexOptions(),  # the engine that does not backtrack
        validate_formats=True,
        formats=formats,
    )


def _shortened(message: str) -> str:
    """A message starts with the value and ends with what is wrong, so both ends are kept."""
    return message if len(message) <= 300 else f"{message[:147]}...{message[-150:]}"


# Preparing a schema


def _with_draft_chosen(schema: Json) -> Json:
    """Drop `$schema` if the rest is valid in 2020-12: servers often name a draft they ignore."""
    latest = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    return schema if latest == schema or _flaw(latest) else latest


def _closed(schema: Json) -> Json:
    """A server drops a name that it does not know, so a mistyped `dry_run` would be a real run."""
    if "properties" not in schema or _OPENINGS & schema.keys():
        return schema
    known = {name: {} for name in schema.get("required", ())} | schema["properties"]
    return schema | {"properties": known, "additionalProperties": False}


def _checkable(schema: Json, guard_references: bool = True) -> Json:
    """A copy without the parts for which the library would refuse the whole schema."""

    def mend(part: Json) -> Json:
        if isinstance(part.get("$schema"), str) and _draft(part) not in _DRAFTS:
            del part["$schema"]
        if isinstance(patterns := part.get("patternProperties"), dict):
            for pattern in [pattern for pattern in patterns if not _compiles(pattern)]:
                del patterns[pattern]
                part.pop("additionalProperties", None)
                part.pop("unevaluatedProperties", None)
        if isinstance(part.get("anyOf"), list):
            _mark_decimals(part["anyOf"])
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if isinstance(part.get(keyword), str) and isinstance(part.get("allOf", []), list):
                target = part.pop(keyword)
                if guard_references and _is_within(schema, target):
                    guarded = _guarded({keyword: target}, _draft(schema))
                    part["allOf"] = [*part.get("allOf", ()), guarded]
        return part

    mended: Json = _without_surrogates(schema, object_hook=mend)
    return mended


def _mark_decimals(union: list[Any]) -> None:
    """Give both forms of a `Decimal` its limits. Its string is then checked as a number."""
    numbers = [part for part in union if isinstance(part, dict) and part.get("type") == "number"]
    for text in filter(is_decimal_text, union if numbers else ()):
        del text["pattern"]
        text[_DECIMAL] = [number.copy() for number in numbers]
        for number in numbers:
            number[_DECIMAL] = [number.copy()]


def _draft(schema: Json) -> str:
    return str(schema.get("$schema")).removesuffix("#")


def _guarded(reference: Json, draft: str) -> Json:
    """A schema that applies the reference for as long as `_MAY_FOLLOW` allows."""
    if draft in _DRAFTS_WITHOUT_IF:  # the same meaning, with vaguer messages
        return {"anyOf": [{"not": {_MAY_FOLLOW: True}}, reference]}
    return {"if": {_MAY_FOLLOW: True}, "then": reference}


def _is_within(schema: Any, reference: str) -> bool:
    if not reference.startswith("#"):
        return False
    try:
        for step in unquote(reference).split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            schema = schema[int(name) if isinstance(schema, list) else name]
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _compiles(name_pattern: str) -> bool:
    with suppress(ValueError):
        _compile({"patternProperties": {name_pattern: {"type": "null"}}})
        return True
    return False


def _without_surrogates(value: Any, **hooks: Any) -> Any:
    """A copy with "?" for each lone surrogate, which the library cannot take."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"), **hooks)


# Keywords that we check ourselves


class _Keyword:
    def __init__(self, parent_schema: Json, value: Any, schema_path: object) -> None:
        self.value = value


class _Pattern(_Keyword):
    r"""Matched by pydantic, as a tool would. The library's own `\w` would refuse "é"."""

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not _matcher(self.value)(instance):
            raise ValueError(f'{dumps(instance)} does not match "{self.value}"')


@lru_cache(256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    try:
        strings = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(strings).isinstance_python
    except SchemaError:  # it needs backtracking, or is in another dialect
        return lambda text: True


class _Decimal(_Keyword):
    """Its value has the limits of each kind of number in the union, of which one must be met."""

    def validate(self, instance: Any) -> None:
        if type(instance) in (str, int, float):
            faults = [decimal_fault(instance, number) for number in self.value]
            if all(faults):
                raise ValueError(faults[0])


class _UniqueItems(_Keyword):
    """The library's own check compares every pair of integers that are too large for 64 bits."""

    def validate(self, instance: Any) -> None:
        if self.value and isinstance(instance, list):
            items = _with_whole_floats_as_ints(json.dumps(instance))
            if len(set(map(digest, items))) < len(items):
                raise ValueError(f"{dumps(instance)} has the same item twice")


_with_whole_floats_as_ints = partial(
    json.loads, parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n
)
