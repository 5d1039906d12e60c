"""Ids that a person can read aloud and type."""

import os
import re

# No i, l, o or u, which are misread. Thirty-two symbols, so that every byte maps evenly.
_SYMBOLS = b"0123456789abcdefghjkmnpqrstvwxyz" * 8
_SHAPE = re.compile(r"[0-9a-z_]{1,32}")


def new_id(prefix: str) -> str:
    return f"{prefix}_{_random(12)}"


def new_call_id() -> str:
    """Nine letters and digits: the one shape that every provider accepts."""
    return _random(9)


def could_be_id(text: object) -> bool:
    return isinstance(text, str) and _SHAPE.fullmatch(text) is not None


def is_run_id(id: str) -> bool:
    return id.startswith("run_")


def _random(length: int) -> str:
    return os.urandom(length).translate(_SYMBOLS).decode()
