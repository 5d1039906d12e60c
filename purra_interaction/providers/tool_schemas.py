"""A tool's schema in the form that providers accept: a plain object at the root.

Only what the model is shown changes. A call is still checked against the tool's own schema.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.domain.types.messages import ToolSpec

_COMBINATIONS = ("allOf", "anyOf", "oneOf")


def with_plain_root(tool: ToolSpec) -> ToolSpec:
    """List the properties of the root's alternatives, and move their rule to the description."""
    root = tool.parameters
    rules = {key: root[key] for key in (*_COMBINATIONS, "not", "enum", "const") if key in root}
    schema = {key: value for key, value in root.items() if key not in rules} | {"type": "object"}
    if not rules:
        return replace(tool, parameters=schema)
    forms: dict[str, list[Any]] = {}
    for part in _parts(rules, root, set()):
        for name, form in part.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    schema["properties"] = merged | root.get("properties", {})
    note = f"The arguments must also match this JSON Schema: {dumps(rules)}"
    return replace(tool, description=f"{tool.description}\n\n{note}".lstrip(), parameters=schema)


def _parts(schema: Any, root: Json, followed: set[str]) -> Iterator[Json]:
    """The schema, and each one that it combines or refers to among the root's definitions."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key in _COMBINATIONS:
        for part in schema.get(key, ()):
            yield from _parts(part, root, followed)
    reference = schema.get("$ref", "")
    match reference.split("/"):
        case ["#", "$defs" | "definitions" as section, name] if reference not in followed:
            followed.add(reference)
            yield from _parts(root.get(section, {}).get(name), root, followed)
