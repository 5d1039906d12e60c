"""Dates as people type them. Nothing is guessed from a locale or from today's date."""

import re
from contextlib import suppress
from datetime import date

from purra_interaction.domain.questions.text import Unreadable, fold

# Not from `calendar`, whose names follow the locale of whichever process takes the answer.
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_CJK = re.compile(r"(\d+) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日号號일]?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:[\d:.,]+) ?(?:z|utc|[-+]\d\d(?::?\d\d)?)?")
_MIDNIGHT = re.compile(r"00:00(?::00(?:[.,]0+)?)?")
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:the|of)\b|[-/.,']")
_TOKEN = re.compile(r"\d+|[^\d ]+")
# A browser's date field sends 0026 when someone types 26, and 0202 when a digit is missing.
_FIRST_YEAR = 1000


def read_date(value: object) -> str:
    """Return the day that `value` means in ISO form, or raise `Unreadable`."""
    if isinstance(value, date):
        return date(value.year, value.month, value.day).isoformat()
    if not isinstance(value, str):
        raise Unreadable("is not a date")

    text = _without_midnight(fold(value))
    found = _CJK.fullmatch(text) or _COMPACT.fullmatch(text)
    tokens = list(found.groups()) if found else _TOKEN.findall(_FILLER.sub(" ", text))
    weekday = _position(tokens[0], _WEEKDAYS) if tokens else None

    days = set()
    for year, month, day in _readings(tokens[1:] if weekday else tokens):
        with suppress(ValueError):
            days.add(date(year, month, day))
    if not days:
        raise Unreadable("is not a day in the calendar")
    if len(days) > 1:
        spellings = " or ".join(map(str, sorted(days)))
        raise Unreadable(f"is ambiguous, as day or month may come first: write {spellings}")

    (only,) = days
    if weekday and weekday != only.isoweekday():
        raise Unreadable(
            f"names the wrong weekday: {only} is a {_WEEKDAYS[only.weekday()].title()}"
        )
    return only.isoformat()


def check_year(day: str) -> None:
    """Raise `Unreadable` if the year of this ISO date is plainly a slip."""
    if (year := date.fromisoformat(day).year) < _FIRST_YEAR:
        raise Unreadable(f"has the year {year:04}, which looks like a slip: write it in full")


def _without_midnight(text: str) -> str:
    """Programs write a day as its midnight. Any other time may be midnight in another zone."""
    if not (found := _TIMESTAMP.fullmatch(text)):
        return text
    if not _MIDNIGHT.fullmatch(found[2]):
        raise Unreadable("is not a date, as it has a time of day: write the day alone")
    return found[1]


def _readings(tokens: list[str]) -> list[tuple[int, int, int]]:
    """Every (year, month, day) that the tokens could stand for."""
    numbers = [token for token in tokens if token.isdecimal() and len(token) in (1, 2, 4)]
    months = [month for token in tokens if (month := _position(token, _MONTHS))]
    if len(numbers) + len(months) != len(tokens) or len(months) > 1 or len(tokens) not in (2, 3):
        raise Unreadable("is not a date")

    years = [int(number) for number in numbers if len(number) == 4]
    rest = [int(number) for number in numbers if len(number) < 4]
    if len(tokens) == 2:
        raise Unreadable("has no day" if years else "has no year")
    if not years:
        raise Unreadable("is ambiguous, as the year is cut short: write all four digits")
    if len(years) > 1:
        raise Unreadable("is not a date")

    (year,) = years
    if months:
        return [(year, months[0], rest[0])]
    first, second = rest
    if len(tokens[0]) == 4:
        return [(year, first, second)]
    return [(year, first, second), (year, second, first)]


def _position(word: str, names: tuple[str, ...]) -> int | None:
    """Count from 1 to the name that the word spells or abbreviates."""
    matches = (n for n, name in enumerate(names, 1) if len(word) >= 3 and name.startswith(word))
    return next(matches, None)
