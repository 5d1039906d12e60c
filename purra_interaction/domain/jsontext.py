"""JSON as we store and accept it: compact, strict, and safe for any Python string."""

import hashlib
import json
import math
from typing import Any, NoReturn

Json = dict[str, Any]

_readable = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def dumps(value: object) -> str:
    """Encode in key order. The result is valid UTF-8 and holds no NUL."""
    return encodable(_readable(value))


def encodable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry, as JSON does."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def digest(value: object) -> str:
    """A fingerprint of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def loads_strict(text: str) -> Any:
    """Parse JSON from outside. NaN, infinities and repeated keys are a ValueError."""
    try:
        return json.loads(
            text, parse_constant=_refuse, parse_float=_finite, object_pairs_hook=_unique
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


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
