"""A `Decimal` in a JSON Schema: a union of a number and a string of digits.

JSON Schema puts limits only on the number, and has no keywords for digits. A decimal is stored as
the string, so its limits are checked here, by pydantic as the tool would check them.
"""

from decimal import Decimal
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, core_schema

from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.base.schema_words import past_limit

PATTERN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
# By pydantic's name for each limit, its keyword. Those for digits are our own.
DIGITS = {"max_digits": "maxDigits", "decimal_places": "decimalPlaces"}
_BOUNDS = {
    "le": "maximum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "gt": "exclusiveMinimum",
    "multiple_of": "multipleOf",
}
_KEYWORDS = DIGITS | _BOUNDS | {"whole_digits": "wholeDigits"}


def is_decimal_text(schema: object) -> bool:
    return isinstance(schema, dict) and schema.get("pattern") == PATTERN


def decimal_fault(value: str | float, number: Json) -> str | None:
    """What is wrong with a decimal, by the limits in `number`, the schema of its other form."""
    limits: dict[str, Any] = {name: number[key] for name, key in DIGITS.items() if key in number}
    limits |= {name: Decimal(str(number[key])) for name, key in _BOUNDS.items() if key in number}
    try:
        SchemaValidator(core_schema.decimal_schema(**limits)).validate_python(value)
    except ValidationError as error:
        for name, limit in error.errors()[0].get("ctx", {}).items():
            return past_limit(value, _KEYWORDS[name], limit)
        return f"{dumps(value)} must be a number such as 1200.50"
    except ArithmeticError:
        return f"{dumps(value)} is too large or too small"
    return None
