"""JSON as we store and accept it: compact, strict, and safe for any Python string."""

import hashlib
import json
import math
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from pydantic_core import PydanticSerializationError, from_json, to_json

Json = dict[str, Any]

_strict = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
_sorted = json.JSONEncoder(sort_keys=True).encode


def dumps(value: object) -> str:
    """Encode plain JSON, in key order. The result is valid UTF-8 and holds no NUL."""
    try:
        return to_json(value).decode()  # five times as fast as the json module
    except (PydanticSerializationError, UnicodeError):  # a lone surrogate
        return dumps_strict(value)


def loads(text: str) -> Any:
    """Read what `dumps` wrote."""
    try:
        return from_json(text)
    except ValueError:  # a lone surrogate, or damage
        return json.loads(text)


def dumps_strict(value: object) -> str:
    """Encode a value from outside. One that is not plain JSON is a TypeError or a ValueError."""
    return encodable(_strict(value))


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry, as JSON does."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def paired(text: str) -> str:
    """Join the halves of each surrogate pair, as JSON does. A model may stream them apart."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def digest(value: object) -> str:
    """A fingerprint of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(_sorted(value).encode()).hexdigest()[:32]


def loads_strict(text: str | bytes, read_float: Callable[[str], float] | None = None) -> Any:
    """Parse JSON from outside. NaN, infinities and repeated keys are a ValueError."""
    try:
        return json.loads(
            text,
            parse_constant=_refuse,
            parse_float=read_float or _finite,
            object_pairs_hook=_unique,
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class LongNumber(float):
    """A number that a float may have rounded. `text` is how it was written."""

    text: str


def loads_exact(text: str) -> Any:
    """As `loads_strict`, but a long number keeps its digits, in case it is meant as a decimal."""
    return loads_strict(text, _keeping_digits)


def _keeping_digits(token: str) -> float:
    number = _finite(token)
    if len(token) <= sys.float_info.dig and "e-" not in token.lower():
        return number
    long = LongNumber(number)
    long.text = token
    return long


def _refuse(token: str) -> NoReturn:
    raise ValueError(f"{token} is not a finite number")


def _finite(token: str) -> float:
    number = float(token)
    return number if math.isfinite(number) else _refuse(token)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice")
        found[key] = value
    return found
