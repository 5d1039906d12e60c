"""Durations, times, labels and amounts for budgets, as people type them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from purra_interaction.domain.questions.numbers import read_integer, read_number
from purra_interaction.domain.questions.text import Unreadable, quoted
from purra_interaction.errors import InvalidArgument

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"\d+(?:\.\d+)?"
_PART = rf"({_NUMBER}) *([smhdw]) *"


def seconds(option: str, text: str, otherwise: str = "") -> float:
    plain = text.strip().lower()
    if re.fullmatch(_NUMBER, plain):
        return float(plain)
    if re.fullmatch(f"(?:{_PART})+", plain):
        return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, plain))
    raise InvalidArgument(
        f"{option} cannot be {quoted(text)}. Give a duration such as 90s, 1h30m or 2d{otherwise}."
    )


def age(option: str, text: str) -> float:
    """A duration that must have its unit, since 30 meant as days would be taken as seconds."""
    if re.fullmatch(_NUMBER, plain := text.strip()):
        raise InvalidArgument(f"{option} needs a unit, such as {plain}d for days or {plain}h.")
    if "M" in plain:
        raise InvalidArgument(f"{option} has no months. Give days, as 180d, or minutes, as 6m.")
    return seconds(option, text)


def deadline(option: str, text: str) -> datetime | float:
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text.strip())).tzinfo:
            return moment
    return seconds(option, text, ", or a time with its zone, such as 2030-12-25T18:00Z")


def moment(option: str, text: str | None) -> datetime | None:
    """A date, a date and time, or an age, which counts back from now. With no zone, it is UTC."""
    if text is None:
        return None
    with suppress(ValueError):
        given = datetime.fromisoformat(text.strip())
        return given if given.tzinfo else given.replace(tzinfo=UTC)
    if re.fullmatch(f"(?:{_PART})+", text.strip().lower()):
        with suppress(OverflowError):
            return datetime.now(UTC) - timedelta(seconds=age(option, text))
    raise InvalidArgument(
        f"{option} cannot be {quoted(text)}. Give a date such as 2030-12-25, "
        "a time such as 2030-12-25T18:00Z, or an age such as 7d."
    )


def labels(option: str, pairs: Iterable[str]) -> dict[str, str]:
    """From `NAME=VALUE` pairs, in the order given. A value may hold `=`."""
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise InvalidArgument(
                f"{option} cannot be {quoted(pair)}. Give NAME=VALUE, such as order=A7."
            )
        if found.setdefault(name, value) != value:
            raise InvalidArgument(
                f"{option} gives {quoted(name)} two values, and a label has one. Drop the other."
            )
    return found


def amount(budget: str, source: str, text: str) -> float:
    """A duration, dollars or a count, as the budget needs, read as an answer would be."""
    if budget == "max_active_time":
        return seconds(source, text)
    dollars = budget == "max_cost_usd"
    try:
        return read_number(text.strip().removeprefix("$")) if dollars else read_integer(text)
    except Unreadable as fault:
        allowed = "a number such as 12.5" if dollars else "a whole number such as 42"
        raise InvalidArgument(f"{source}: {quoted(text)} {fault} (allowed: {allowed})") from None
