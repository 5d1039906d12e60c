"""Sets in a tool's arguments. JSON holds one as a list, in an order that varies between processes.

The order of any other list is part of what a person approves, so only sets are treated this way.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from purra_interaction.base.jsontext import Json

_IS_SET = "x-set"  # not `uniqueItems`, which a list may declare too


class _MarkingSets(GenerateJsonSchema):
    def set_schema(self, schema: Any) -> Json:
        return super().set_schema(schema) | {_IS_SET: True}

    def frozenset_schema(self, schema: Any) -> Json:
        return super().frozenset_schema(schema) | {_IS_SET: True}


class SetOrder:
    def __init__(self, arguments: type[BaseModel]) -> None:
        self._schema = arguments.model_json_schema(schema_generator=_MarkingSets)

    def as_given(self, validated: Json, given: Json) -> Json:
        """Take an argument as given wherever validation has changed only the order of its sets."""
        kept = {}
        for name, value in validated.items():
            schemas = [self._schema["properties"].get(name, {})]
            same = name in given and self._key(given[name], schemas) == self._key(value, schemas)
            kept[name] = given[name] if same else value
        return kept

    def _key(self, value: object, schemas: list[Json]) -> str:
        """Text that is the same for two values that differ only in the order of their sets."""
        choices = list(self._choices(schemas))
        if isinstance(value, dict):
            pairs = ((name, self._key(item, _of(choices, name))) for name, item in value.items())
            return "{" + ",".join(f"{name!r}:{key}" for name, key in sorted(pairs)) + "}"
        if not isinstance(value, list):
            return repr(value)
        arrays = [choice for choice in choices if choice.get("type") == "array"]
        items = [self._key(item, _at(arrays, index)) for index, item in enumerate(value)]
        is_set = arrays and all(_IS_SET in array for array in arrays)
        return f"[{','.join(sorted(items) if is_set else items)}]"

    def _choices(self, schemas: list[Json]) -> Iterator[Json]:
        for schema in schemas:
            if isinstance(schema, dict):  # not True or False
                named = self._schema.get("$defs", {}).get(schema.get("$ref", "").split("/")[-1])
                yield schema
                yield from self._choices(
                    [named, *schema.get("anyOf", ()), *schema.get("oneOf", ())]
                )


def _of(objects: list[Json], name: str) -> list[Any]:
    named = [o.get("properties", {}).get(name, o.get("additionalProperties")) for o in objects]
    # A dict whose keys must match a pattern has the schema of its values under that pattern.
    return named + [value for o in objects for value in o.get("patternProperties", {}).values()]


def _at(arrays: list[Json], index: int) -> list[Any]:
    return [(a.get("prefixItems", [])[index:] or [a.get("items")])[0] for a in arrays]
