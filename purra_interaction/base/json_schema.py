"""Checking values against a JSON Schema, for a process that lacks the tool's code."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from purra_interaction.base.jsontext import Json

# Keywords by which a schema may allow names that its `properties` lack.
_OPENINGS = {"additionalProperties", "patternProperties", "unevaluatedProperties", "$ref"}
_OPENINGS |= {"allOf", "anyOf", "oneOf", "if", "dependentRequired", "dependentSchemas"}


def schema_faults(arguments: Json, schema: Json) -> set[tuple[str, str]]:
    """Each fault's place and message. What cannot be checked here is left to the tool."""
    # Slow to import, and rarely needed.
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    def lenient(keyword: str) -> Callable[..., Iterator[Any]]:
        def check(*given: Any) -> Iterator[Any]:
            with suppress(re.error, Unresolvable):  # a pattern in another dialect; a remote $ref
                yield from Draft202012Validator.VALIDATORS[keyword](*given)

        return check

    # A server drops a name that it does not know, so a mistyped `dry_run` would be a real run.
    if "properties" in schema and not _OPENINGS & schema.keys():
        known = dict.fromkeys(schema.get("required", ()), True) | schema["properties"]
        schema = schema | {"properties": known, "additionalProperties": False}
    keywords = {keyword: lenient(keyword) for keyword in ("pattern", "patternProperties", "$ref")}
    kind = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    # An empty registry, so that a schema's $ref can never cause a download.
    validator = kind(schema, registry=Registry(), format_checker=FormatChecker())
    return {
        (".".join(map(str, fault.absolute_path)) or "arguments", fault.message[:300])
        for fault in validator.iter_errors(arguments)
    }
