"""Numbers as people type them. A number is stored exactly or refused."""

import re
from decimal import Decimal

from purra_interaction.domain.questions.text import Unreadable, fold

# Well inside what `json` can print and a float can hold, wherever the answer goes next.
_MAX_DIGITS = 300
_TOO_LARGE = 10**_MAX_DIGITS
_EXACT_FLOATS = 2**53

_PLAIN = re.compile(r"(\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,4})?")
_DECIMAL_COMMA = re.compile(r"\d+,\d+")
_THOUSANDS_OR_DECIMAL = re.compile(r"(\d+)([.,])(\d{3})")
_GROUPED = re.compile(
    r"(?P<whole>(?!0)\d{1,3}(?P<mark>[,. '_])\d{3}(?:(?P=mark)\d{3})*)"
    r"(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)
_LAKHS = re.compile(r"(?P<whole>(?!0)\d\d?(?:,\d\d)+,\d{3})(?:\.(?P<fraction>\d+))?")


def read_integer(value: object) -> int:
    """Return the whole number that `value` means, or raise `Unreadable`."""
    exact = _exact(value, whole=True)
    if exact != int(exact):
        raise Unreadable("has a fraction")
    if isinstance(value, float) and abs(value) >= _EXACT_FLOATS:
        raise Unreadable("is a float too large to be exact; send it as an integer or a string")
    return int(exact)


def read_number(value: object) -> int | float:
    """Return the number that `value` means. Whole ones are `int`, so "3" and 3.0 are one answer."""
    exact = _exact(value, whole=False)
    if isinstance(value, float) and abs(value) >= _EXACT_FLOATS:
        return float(value)
    if exact == int(exact):
        return int(exact)
    if Decimal(repr(float(exact))) != exact:
        raise Unreadable("cannot be stored exactly; round it to 15 digits")
    return float(exact)


def read_decimal(text: str) -> str:
    """Return the digits that `text` means, with none rounded away, or raise `Unreadable`."""
    return f"{_exact(text, whole=False):f}"


def _exact(value: object, *, whole: bool) -> Decimal | int:
    if isinstance(value, str):
        value = _parse(fold(value), whole=whole)
    elif isinstance(value, float):
        value = Decimal(repr(float(value)))
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        raise Unreadable("is not a number")
    if isinstance(value, Decimal) and not value.is_finite():
        raise Unreadable("is not a finite number")
    if not -_TOO_LARGE < value < _TOO_LARGE:
        raise Unreadable(f"has more than {_MAX_DIGITS} digits")
    return value


def _parse(text: str, *, whole: bool) -> Decimal:
    sign = "-" if text.startswith("-") else ""
    body = text[1:].lstrip() if text.startswith(("-", "+")) else text

    if len(body) <= _MAX_DIGITS and (found := _THOUSANDS_OR_DECIMAL.fullmatch(body)):
        head, mark, tail = found.groups()
        # Where a whole number is wanted, "1.000" is as likely a thousand as one.
        if int(head) and (mark == "," or whole):
            thousands = f"{sign}{int(head + tail)}"
            decimal = f"{sign}{int(head)}.{int(tail):03}".rstrip("0").rstrip(".")
            spelling = thousands if whole and int(tail) else f"{thousands} or {decimal}"
            raise Unreadable(
                f"is ambiguous, as {mark!r} may mark thousands or decimals: write {spelling}"
            )

    if _PLAIN.fullmatch(body):
        return Decimal(sign + body)
    if _DECIMAL_COMMA.fullmatch(body):
        return Decimal(sign + body.replace(",", "."))
    if found := _GROUPED.fullmatch(body) or _LAKHS.fullmatch(body):
        digits = re.sub(r"\D", "", found["whole"])
        return Decimal(f"{sign}{digits}.{found['fraction'] or ''}")
    raise Unreadable("is not a number")
