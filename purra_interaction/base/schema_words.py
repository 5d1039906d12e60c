"""A JSON Schema's faults in the words of someone who has never seen the schema."""

import json
from collections.abc import Iterator
from typing import Any

# The library's `ValidationError`, which cannot be named without importing it.
Fault = Any

_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "an object",
    "string": "text",
}
_FORMATS = {
    "date": "a date such as 2026-12-25",
    "date-time": "a date and time such as 2026-12-25T18:00:00Z",
    "duration": "a duration such as PT1H30M",
    "email": "an email address",
    "time": "a time such as 18:00:00Z",
    "uri": "a full URL",
    "uuid": "a UUID",
}
LIMITS = {
    "maximum": "must be at most {}",
    "minimum": "must be at least {}",
    "exclusiveMaximum": "must be less than {}",
    "exclusiveMinimum": "must be more than {}",
    "multipleOf": "must be a multiple of {}",
    "maxDigits": "must have at most {} digit(s)",
    "decimalPlaces": "must have at most {} digit(s) after the point",
    "wholeDigits": "must have at most {} digit(s) before the point",
    "maxLength": "must have at most {} character(s)",
    "minLength": "must have at least {} character(s)",
    "maxItems": "must have at most {} item(s)",
    "minItems": "must have at least {} item(s)",
    "maxProperties": "must have at most {} field(s)",
    "minProperties": "must have at least {} field(s)",
}


def past_limit(value: object, keyword: str, limit: object) -> str:
    rule = LIMITS[keyword].replace("(s)", "" if limit == 1 else "s")
    return f"{_written(value)} {rule.format(str(limit).removesuffix('.0'))}"


def in_plain_words(fault: Fault) -> Iterator[tuple[Fault, str]]:
    """Each thing that is wrong. For a union, those of the alternative that came closest."""
    if fault.kind.name not in ("anyOf", "oneOf"):
        yield fault, _sentence(fault)
        return
    alternatives = fault.kind.context
    if not all(alternatives):
        yield fault, f"{_written(fault.instance)} could mean more than one thing to the tool"
    elif near := [faults for faults in alternatives if not _types_wanted(faults, fault)]:
        for inner in min(near, key=len):
            yield from in_plain_words(inner)
    else:
        wanted = [name for faults in alternatives for name in _types_wanted(faults, fault)]
        yield fault, f"{_written(fault.instance)} must be {_either(wanted)}"


def _types_wanted(faults: list[Fault], union: Fault) -> list[str]:
    """The types that an alternative takes, if the value is of none of them."""
    here = (fault for fault in faults if fault.instance_path == union.instance_path)
    return [name for fault in here if fault.kind.name == "type" for name in fault.kind.types]


def _sentence(fault: Fault) -> str:
    kind, value = fault.kind, _written(fault.instance)
    if type(kind).__name__.endswith("Custom"):  # one of our own keywords, which words its fault
        return str(fault.message)
    if kind.name in LIMITS:
        return past_limit(fault.instance, kind.name, kind.value)
    match kind.name:
        case "type":
            return f"{value} must be {_either(kind.types)}"
        case "enum":
            return f"{value} must be one of: {', '.join(map(_written, kind.options))}"
        case "const":
            return f"{value} must be {_written(kind.expected_value)}"
        case "format":
            return f"{value} must be {_FORMATS.get(kind.format, f'a valid {kind.format}')}"
        case "required":
            return f"{_written(kind.property)} is missing"
        case "additionalProperties" | "unevaluatedProperties":
            return f"the tool takes nothing named {', '.join(map(_written, kind.unexpected))}"
    return f"{value} is not something that the tool takes"


def _either(types: list[str]) -> str:
    return " or ".join(dict.fromkeys(_TYPES[name] for name in types))


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
