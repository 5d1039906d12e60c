"""The JSON Schema of a tool's arguments: what the model sees, and what an edit must satisfy."""

import json

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from purra_interaction.base.decimal_schema import DIGITS, PATTERN
from purra_interaction.base.jsontext import Json, dumps


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the name, and costs tokens

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Json:
        """An edit is checked against this alone, and pydantic's allows any digits or text."""
        found = super().decimal_schema(schema)
        for choice in found.get("anyOf", ()):
            if choice.get("type") == "string":
                choice.setdefault("pattern", PATTERN)
            else:
                choice |= {DIGITS[name]: limit for name, limit in schema.items() if name in DIGITS}
        return found


class _MarkingDefaults(_Schema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        return {"default": None} | super().default_schema(schema)


def shown_schema(arguments: type[BaseModel], notes: dict[str, list[str]]) -> Json:
    """`notes` are added to each parameter's description."""
    schema = _closed(arguments.model_json_schema(schema_generator=_Schema))
    del schema["title"]
    for name, part in schema["properties"].items():
        if texts := dict.fromkeys(filter(None, [part.get("description"), *notes.get(name, ())])):
            part["description"] = "\n".join(texts)
    return schema


def reading_schema(arguments: type[BaseModel]) -> Json:
    """For `read_leniently`, which must also know of the defaults that a factory makes."""
    return _closed(arguments.model_json_schema(schema_generator=_MarkingDefaults))


def same_types(one: Json, other: Json) -> bool:
    """Whether two schemas agree, but for descriptions and for saying that objects are closed."""

    def bare(part: Json) -> Json:
        if isinstance(part.get("description"), str):
            del part["description"]
        if part.get("additionalProperties") is False:
            del part["additionalProperties"]
        return part

    first, second = (json.loads(dumps(schema), object_hook=bare) for schema in (one, other))
    return bool(first == second)


def _closed(schema: Json) -> Json:
    for part in schema.get("$defs", {}).values():
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema
