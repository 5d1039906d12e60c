"""What a run tree may spend.

Users write `Budgets`. The journal holds `StoredBudgets`: a plain number for each budget that is
set, with `max_active_time` in seconds and `deadline` as an instant.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, field_validator

from purra_interaction.base.times import LONGEST, Duration, instant, moment, seconds, span
from purra_interaction.errors import InvalidArgument

StoredBudgets = dict[str, Any]

_LARGEST = 2**63 - 1
_TIMESTAMP = 1e9  # as a duration, 31 years; as a Unix time, any day since 2001

Count = Annotated[int, Field(ge=0, le=_LARGEST, strict=True)]
Dollars = Annotated[float, Field(ge=0, le=_LARGEST, strict=True)]


class Budgets(BaseModel):
    """Limits for a run and all its children, across pauses and crashes. `None` is no limit.

    Attributes:
        max_generation_tokens: Output tokens.
        max_total_tokens: Input and output tokens.
        max_model_calls: Model calls, those lost in a crash included.
        max_tool_calls: Tool calls that started, `ask_user` included.
        max_requests: Questions and approvals put to people.
        max_active_time: Time spent executing. Waiting does not count.
        max_cost_usd: What the model calls cost. Every model in the tree needs a known price.
        deadline: An aware datetime, or a duration from submit. Waiting counts.
        on_exhausted: `"ask"` opens a `budget` request instead of failing. The deadline
            always fails the run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_generation_tokens: Count | None = None
    max_total_tokens: Count | None = None
    max_model_calls: Count | None = 100
    max_tool_calls: Count | None = None
    max_requests: Count | None = None
    max_active_time: timedelta | float | None = None
    max_cost_usd: Dollars | None = None
    deadline: timedelta | float | AwareDatetime | None = None
    on_exhausted: Literal["fail", "ask"] = "fail"

    @field_validator("max_active_time", "deadline", mode="before")
    @classmethod
    def _unmistakable(cls, value: object) -> object:
        """Refuse what pydantic would misread as a duration: `True`, "2030" or `time.time()`."""
        if isinstance(value, bool) or (isinstance(value, str) and value.strip().isdecimal()):
            raise ValueError(f"give a timedelta or a number of seconds, not {value!r}")
        if isinstance(value, int | float) and value > _TIMESTAMP:
            raise ValueError("a number is seconds, not a Unix time; give a datetime or a timedelta")
        return value

    if not TYPE_CHECKING:

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                fault = error.errors()[-1]
                cause = fault["msg"].removeprefix("Value error, ")
                name = next(iter(fault["loc"]), "has an unreadable name")
                raise InvalidArgument(f"The budget {name}: {cause}.") from None
            to_stored(self, now=0)


Extension = Budgets | Mapping[str, Any] | Duration


def to_stored(budgets: Budgets, now: int) -> StoredBudgets:
    limits = {name: value for name, value in budgets.__dict__.items() if value is not None}
    if budgets.max_active_time is not None:
        limits["max_active_time"] = seconds("max_active_time", budgets.max_active_time)
    if isinstance(budgets.deadline, datetime):
        limits["deadline"] = instant(budgets.deadline)
        try:
            moment(limits["deadline"])
        except OverflowError:  # it could be stored, and never read back
            raise InvalidArgument(
                "The budget deadline must fall in the years 1 to 9999 in UTC. For none, pass None."
            ) from None
    elif budgets.deadline is not None:
        limits["deadline"] = now + span("deadline", budgets.deadline)
    return limits


def from_stored(limits: StoredBudgets) -> Budgets:
    """The limits as users see them, with the deadline as a datetime."""
    shown = {"max_model_calls": None, **limits, "deadline": moment(limits.get("deadline"))}
    if "max_active_time" in limits:
        shown["max_active_time"] = timedelta(seconds=limits["max_active_time"])
    return Budgets(**shown)


def extension_of(extend: Extension, spent: str | None, now: int) -> StoredBudgets:
    """Amounts to add, by budget. A bare amount goes to the budget that is `spent`."""
    if not isinstance(extend, Budgets | Mapping):
        if spent is None:
            raise InvalidArgument(
                "No budget is spent, so name the one to extend: Budgets(max_model_calls=10)."
            )
        extend = {spent: extend}
    budgets = extend if isinstance(extend, Budgets) else Budgets(**extend)
    given = budgets.model_fields_set - {"on_exhausted"}
    return {name: value for name, value in to_stored(budgets, now).items() if name in given}


def extended(limits: StoredBudgets, extension: StoredBudgets) -> StoredBudgets:
    """A deadline is replaced. Any other budget grows, unless it had no limit."""
    grown = {}
    for name in extension.keys() & limits.keys():
        # The most that `Budgets` takes.
        most = LONGEST - 1 if name == "max_active_time" else _LARGEST
        grown[name] = min(round(limits[name] + extension[name], 10), most)
    if "deadline" in extension:
        grown["deadline"] = extension["deadline"]
    return limits | grown


@cache
def default_budgets() -> Budgets:
    """Made once, and not at import, which would slow every start."""
    return Budgets()
