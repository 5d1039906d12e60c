"""Checking values against a server's JSON Schemas."""

import json

from jsonschema import Draft202012Validator, FormatChecker, SchemaError

from purra_interaction.base.json_schema import schema_faults
from purra_interaction.base.jsontext import Json, encodable


def flaw(schema: Json) -> str | None:
    """Why values cannot be checked against the schema, if they cannot."""
    try:
        # With no formats, or a pattern in another dialect than Python's would be refused.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except SchemaError as error:
        return f"at {error.json_path}, {error.message[:200]}"
    return None


def faults(values: Json, schema: Json) -> str:
    """What is wrong with the values, by the rules that also check a person's edit."""
    text = json.dumps(values, ensure_ascii=False)
    if encodable(text) != text:
        return "a string holds a lone surrogate, which cannot be sent"
    return "; ".join(
        f"{name}: {fault}" for name, fault in sorted(schema_faults(values, schema))[:10]
    )
