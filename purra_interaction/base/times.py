"""Time. Inside, an instant is whole microseconds since 1970; users see aware UTC datetimes."""

import time
from datetime import UTC, datetime, timedelta
from typing import overload

from purra_interaction.errors import InvalidArgument

Duration = timedelta | float

SECOND = 1_000_000
NEVER = 253_000_000_000 * SECOND  # an instant late in the year 9987
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LONGEST = timedelta(days=365 * 200).total_seconds()


def system_time() -> int:
    return time.time_ns() // 1000


def instant(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


@overload
def moment(at: int) -> datetime: ...
@overload
def moment(at: int | None) -> datetime | None: ...
def moment(at: int | None) -> datetime | None:
    return None if at is None else _EPOCH + timedelta(microseconds=at)


@overload
def span(what: str, duration: Duration) -> int: ...
@overload
def span(what: str, duration: Duration | None) -> int | None: ...
def span(what: str, duration: Duration | None) -> int | None:
    """A user's duration in microseconds."""
    if duration is None:
        return None
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if type(seconds) is bool or not isinstance(seconds, int | float) or not 0 <= seconds < LONGEST:
        raise InvalidArgument(
            f"`{what}` must be a timedelta or seconds, from 0 to 200 years, not {duration!r}."
        )
    return round(seconds * SECOND)


def seconds(what: str, duration: Duration | None) -> float | None:
    return None if duration is None else span(what, duration) / SECOND


def given_instant(what: str, when: datetime | None) -> int | None:
    """A user's time in microseconds since 1970."""
    if when is None:
        return None
    if not isinstance(when, datetime) or when.utcoffset() is None:
        raise InvalidArgument(
            f"`{what}` must be a datetime with a time zone, not {when!r}. Add tzinfo=."
        )
    return instant(when)
