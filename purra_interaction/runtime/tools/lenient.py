"""Reading a model's arguments by their declared types, where they can mean only one thing.

A value is changed only if no alternative of its schema allows its JSON type, so one that is
valid never changes. Nothing is refused here: the caller validates what comes back.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from purra_interaction.base.jsontext import Json, loads_exact

_TYPES = {
    "null": type(None),
    "boolean": bool,
    "integer": int,
    "number": int | float,
    "string": str,
    "array": list,
    "object": dict,
}


def read_leniently(arguments: Json, schema: Json) -> Json:
    """The arguments with three slips mended at any depth. Neither input is modified.

    JSON text becomes the list or object that it spells, a whole number becomes a string, and a
    `null` is left out where a default applies.
    """
    try:
        return _read_object(arguments, _alternatives([schema], schema), schema, top=True)
    except RecursionError:
        return arguments


def _read(value: Any, schemas: list[Any], root: Json) -> Any:
    choices = _alternatives(schemas, root)
    if not _allowing(value, choices):
        value = _converted(value, choices)
    choices = _allowing(value, choices)
    if choices and isinstance(value, dict):
        return _read_object(value, choices, root)
    if choices and isinstance(value, list):
        return [_read(item, [_item(c, n) for c in choices], root) for n, item in enumerate(value)]
    return value


def _converted(value: Any, choices: list[Json]) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            decoded = loads_exact(value)
            if isinstance(decoded, list | dict) and _allowing(decoded, choices):
                return decoded
    # Not a fraction, as 3.1 may have been written 3.10. Not for a format, such as a date.
    if type(value) is int and any("format" not in c for c in _allowing("", choices)):
        could_be_boolean = value in (0, 1) and _allowing(True, choices)
        return value if could_be_boolean else str(value)
    return value


def _read_object(value: Json, choices: list[Json], root: Json, top: bool = False) -> Json:
    read = {}
    for name, item in value.items():
        schemas = [_property(choice, name) for choice in choices]
        bad_null = item is None and not _allowing(None, _alternatives(schemas, root))
        if not (bad_null and _has_default(name, choices, top)):
            read[name] = _read(item, schemas, root)
    return read


def _has_default(name: str, objects: list[Json], top: bool) -> bool:
    """A parameter need only be optional. In a field without a default, null may mean "clear"."""
    owners = [o for o in objects if isinstance(_keyword(o, "properties", dict).get(name), dict)]
    return bool(owners) and all(
        name not in _keyword(o, "required", list) and (top or "default" in o["properties"][name])
        for o in owners
    )


# Reading a schema. It may come from a server, so what is not understood allows anything.


def _alternatives(schemas: list[Any], root: Json) -> list[Json]:
    """Plain schemas, of which every valid value satisfies at least one."""
    followed: set[str] = set()

    def expand(schema: Any) -> Iterator[Json]:
        if not isinstance(schema, dict):
            yield from () if schema is False else ({},)
        elif reference := _keyword(schema, "$ref", str):
            if reference not in followed:
                followed.add(reference)
                yield from expand(_target(reference, root))
        elif parts := _parts(schema):
            for part in parts:
                yield from expand(part)
        else:
            yield schema
        if isinstance(schema, dict) and schema.get("nullable") is True:  # as OpenAPI writes it
            yield {"type": "null"}

    return [choice for schema in schemas for choice in expand(schema)]


def _parts(schema: Json) -> Any:
    if schema.keys() & {"properties", "items"}:
        return []
    either = _keyword(schema, "anyOf", list) or _keyword(schema, "oneOf", list)
    parts = either or _keyword(schema, "allOf", list)[:1]
    inherited = {"type": schema["type"]} if "type" in schema else {}
    return [inherited | part if isinstance(part, dict) else part for part in parts]


def _target(reference: str, root: Any) -> Any:
    start, *steps = reference.split("/")
    for step in steps:
        name = step.replace("~1", "/").replace("~0", "~")
        root = root.get(name) if isinstance(root, dict) else None
    return root if start == "#" else None


def _allowing(value: Any, choices: list[Json]) -> list[Json]:
    return [choice for choice in choices if _allows_type(choice, value)]


def _allows_type(schema: Json, value: Any) -> bool:
    if "type" not in schema:
        listed = _keyword(schema, "enum", list)
        return not listed or value in listed or type(value) in map(type, listed)
    names = _keyword(schema, "type", list) or [schema["type"]]
    if isinstance(value, bool):  # which Python counts as an int
        return "boolean" in names
    kinds: list[Any] = [_TYPES.get(str(name), object) for name in names]
    return isinstance(value, tuple(kinds))


def _property(schema: Json, name: str) -> Any:
    if name in (properties := _keyword(schema, "properties", dict)):
        return properties[name]
    if patterns := _keyword(schema, "patternProperties", dict):  # any of them may match
        return {"anyOf": [*patterns.values(), schema.get("additionalProperties")]}
    return schema.get("additionalProperties")


def _item(schema: Json, index: int) -> Any:
    by_position = _keyword(schema, "prefixItems", list) or _keyword(schema, "items", list)
    return by_position[index] if index < len(by_position) else schema.get("items")


def _keyword(schema: Json, name: str, kind: type) -> Any:
    value = schema.get(name)
    return value if isinstance(value, kind) else kind()
