"""Where pydantic accepts an argument but changes its meaning.

It drops a field that a model does not know, reads a number as seconds since 1970, and makes a
decimal from a float that is already rounded. Each is found by comparing what was given with
what validation made of it, so a type's own validators and aliases are respected.
"""

import dataclasses
import re
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import ErrorDetails, SchemaValidator, ValidationError

from purra_interaction.base.jsontext import Json, LongNumber

_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
_MOMENTS = [  # a datetime is also a date, so it comes first
    (datetime, SchemaValidator({"type": "datetime"}), "2027-01-31T09:30:00Z"),
    (date, SchemaValidator({"type": "date"}), "2027-01-31"),
    (time, SchemaValidator({"type": "time"}), "09:30:00"),
]
_UNKNOWN_FIELD = ("extra_forbidden", "unexpected_keyword_argument")


def dropped_fields(faults: Iterable[ErrorDetails], given: Json, stored: Json) -> list[str]:
    """Of the faults found with extra fields forbidden, the fields that were not kept."""
    dropped = []
    for fault in faults:
        if fault["type"] not in _UNKNOWN_FIELD:
            continue
        before: Any = given
        after: Any = stored
        path, kept = [], True
        for step in fault["loc"]:
            if _has(before, step):  # or else it names a member of a union
                path.append(str(step))
                kept = kept and _has(after, step)
                before, after = before[step], after[step] if kept else None
        if not kept:
            dropped.append(".".join(path))
    return list(dict.fromkeys(dropped))


def dropped_by_a_union(given: Any, closed: Any, stored: Any, path: str = "") -> list[str]:
    """The fields that are kept only with extra fields forbidden, which gave `closed`.

    In `Filter | dict`, the model takes an object and drops a field that the dict would have kept.
    """
    if not isinstance(given, dict | list) or closed == stored:
        return []
    dropped = []
    for step in given if isinstance(given, dict) else range(len(given)):
        if _has(closed, step) and _has(stored, step):
            dropped += dropped_by_a_union(given[step], closed[step], stored[step], f"{path}{step}.")
        elif _has(closed, step):
            dropped.append(f"{path}{step}")
    return dropped


def _has(value: Any, step: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, dict) and step in value


def with_exact_numbers(given: Any, made: list[Any], path: str) -> Any:
    """`given`, with a long decimal as text. A number that was misread is a `ValueError`.

    `made` is what validation made of it: several candidates, if a set or an alias hides which.
    """
    made = [value.root if isinstance(value, RootModel) else value for value in made]
    made = [value for value in made if not isinstance(value, str | float | None)]
    if not made:
        return given
    if isinstance(given, list):
        ordered = [value for value in made if isinstance(value, list | tuple | deque)]
        members = [item for value in made if isinstance(value, set | frozenset) for item in value]
        members = [item for item in members if not isinstance(item, str | int | float)]
        return [
            with_exact_numbers(
                item, [*(row[n] for row in ordered if n < len(row)), *members], f"{path}.{n}"
            )
            for n, item in enumerate(given)
        ]
    if isinstance(given, dict):
        return _object_with_exact_numbers(given, [_fields(value) for value in made], path)
    if isinstance(given, int | float | str) and _NUMBER.fullmatch(str(given)):
        for value in made:
            given = _exact_number(given, value, path)
    return given


def _object_with_exact_numbers(given: Json, made: list[Mapping[Any, Any]], path: str) -> Json:
    # By text too, since the key "1" may have become 1, and "2027-01-31" a date.
    by_text = [{str(key): value for key, value in fields.items()} for fields in made]
    renamed = [value for fields in by_text for key, value in fields.items() if key not in given]
    moments = [key for fields in made for key in fields if isinstance(key, date | time)]
    by_number = any(isinstance(key, int | float | Decimal) for fields in made for key in fields)
    spelt: dict[Decimal, str] = {}
    exact = {}
    for name, item in given.items():
        if _NUMBER.fullmatch(name):
            if by_number and (first := spelt.setdefault(Decimal(name), name)) != name:
                raise ValueError(f"{path}: {first!r} and {name!r} are the same key. Keep one")
            with_exact_numbers(name, moments, f"{path}.{name}")
        found = [fields[name] for fields in by_text if name in fields]
        exact[name] = with_exact_numbers(item, found or renamed, f"{path}.{name}")
    return exact


def _fields(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, BaseModel):
        aliases = {name: field.alias for name, field in type(value).model_fields.items()}
        return {aliases.get(name) or name: item for name, item in value}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", ()), value, strict=False))
    return value if isinstance(value, Mapping) else {}


def _exact_number(given: Any, made: Any, path: str) -> Any:
    for kind, reader, example in _MOMENTS:
        if isinstance(made, kind):
            if _reads_as(reader, given, made):
                raise ValueError(f'{path}: {given!r} is a bare number. Write it like "{example}"')
            return given
    if isinstance(given, float) and isinstance(made, Decimal | int) and float(made) == given:
        if isinstance(given, LongNumber):
            return given.text if Decimal(given.text) != made else given
        if len(Decimal(repr(given)).normalize().as_tuple().digits) > sys.float_info.dig:
            raise ValueError(f"{path}: {given!r} may have been rounded. Send it as a string")
    return given


def _reads_as(reader: SchemaValidator, given: Any, made: Any) -> bool:
    try:
        return bool(reader.validate_python(given) == made)
    except ValidationError:
        return False
