"""Checking values against a JSON Schema that came with someone else's tool."""

import json

from purra_interaction.base.json_schema import schema_faults
from purra_interaction.base.jsontext import Json, encodable


def faults(values: Json, schema: Json) -> str:
    """What is wrong with the values, by the rules that also check a person's edit."""
    text = json.dumps(values, ensure_ascii=False)
    if encodable(text) != text:
        return "a string holds a lone surrogate, which cannot be sent"
    return "; ".join(
        f"{name}: {fault}" for name, fault in sorted(schema_faults(values, schema))[:10]
    )
