"""How long an HTTP server asks to be left alone."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from purra_interaction.base.times import LONGEST


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds, or None if no header says so in a valid way. Names are looked up in lowercase."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / per_second) < LONGEST:
                return seconds
    if until := _date(headers.get("retry-after", "")):
        # Measured on the server's clock if it gave one, since ours may differ.
        now = _date(headers.get("date", "")) or datetime.now(UTC)
        return min(max((until - now).total_seconds(), 0), LONGEST)
    return None


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
