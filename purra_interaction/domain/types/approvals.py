"""Who must approve a call, and who has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import Duration, span
from purra_interaction.domain.types.views import View
from purra_interaction.errors import InvalidArgument, LimitExceeded

MOST_APPROVERS = 50
_SUMMARY_BYTES = 4_000
_DURATIONS = ("expires_in", "remind_every", "valid_for")


class FaultyPolicy(InvalidArgument):
    """An `Approval` or an `Escalation` that could never work."""


@dataclass(frozen=True, slots=True)
class Escalation:
    """Once a request has waited `after`, the role `to` is told, and may fill any seat."""

    after: Duration
    to: str

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "after", _timedelta("after", self.after))
            limits.check_name("role in `to`", self.to)
        except (InvalidArgument, LimitExceeded) as error:
            raise FaultyPolicy(str(error)) from None


@dataclass(frozen=True, slots=True)
class Approval:
    """What a call needs before it runs. Give it as `needs_approval`, or return it from a rule.

    Attributes:
        roles: For each role, how many of its holders must agree. One person fills one seat.
        count: With no `roles`, how many different people must agree.
        not_requester: Whoever the run was `requested_by` may not approve.
        summary: One line for the approvers, shown above the arguments.
        expires_in: How long the request waits, instead of the agent's `request_timeout`.
        remind_every: How often `request.reminder` is sent while it waits.
        escalate: Who else may decide, after how long.
        valid_for: How long the approval lasts. A call that has not started by then is asked again.
    """

    roles: Mapping[str, int] | None = field(default=None, hash=False)
    count: int = 1
    not_requester: bool = False
    summary: str | None = None
    expires_in: Duration | None = None
    remind_every: Duration | None = None
    escalate: Sequence[Escalation] = ()
    valid_for: Duration | None = None

    def __post_init__(self) -> None:
        try:
            for name, value in self._checked().items():
                object.__setattr__(self, name, value)
        except (InvalidArgument, LimitExceeded) as error:
            raise FaultyPolicy(str(error)) from None

    def _checked(self) -> Json:
        roles, steps = self.roles, self.escalate
        if roles is not None and not (isinstance(roles, Mapping) and roles):
            raise InvalidArgument(f'`roles` must be like {{"finance": 1}}, not {roles!r}.')
        for role, count in (roles or {}).items():
            limits.check_count(f"roles[{limits.check_name('role', role)!r}]", count)
        if limits.check_count("count", self.count) != 1 and roles:
            raise InvalidArgument("Give `roles` or `count`, not both: each role has its own count.")
        if sum((roles or {"": self.count}).values()) > MOST_APPROVERS:
            raise InvalidArgument(f"An approval can need at most {MOST_APPROVERS} people.")
        if type(self.not_requester) is not bool:
            raise InvalidArgument(f"`not_requester` must be a bool, not {self.not_requester!r}.")
        if self.summary is not None:
            limits.check_text("summary", self.summary, _SUMMARY_BYTES)
        if not isinstance(steps, Sequence) or not all(isinstance(s, Escalation) for s in steps):
            raise InvalidArgument(f"`escalate` must be a list of Escalation, not {steps!r}.")
        given = (name for name in _DURATIONS if getattr(self, name) is not None)
        return {
            "roles": roles and dict(roles),
            "escalate": tuple(sorted(steps, key=lambda step: step.after)),
            **{name: _timedelta(name, getattr(self, name)) for name in given},
        }


class Vote(View):
    """One person's approval.

    Attributes:
        roles: Those of theirs that the policy names.
        any_seat: Those of them to which the request had been escalated when they voted.
        arguments: What they approved, if that is an edit of what the model asked for.
    """

    by: str
    at: datetime
    roles: tuple[str, ...] = ()
    any_seat: tuple[str, ...] = ()
    arguments: Json | None = None


def restricts(policy: Approval | None) -> bool:
    """Whether it matters who decides. If not, anyone may, and so may a grant."""
    return policy is not None and bool(policy.roles or policy.count > 1 or policy.not_requester)


def covers(policy: Approval | None, other: Approval | None) -> bool:
    """Whether `policy` has all the seats of `other`, and keeps the requester out if that does."""
    if other is None or not restricts(other):
        return True
    if policy is None or (other.not_requester and not policy.not_requester):
        return False
    seats = policy.roles or {"": policy.count}
    if not other.roles:
        return sum(seats.values()) >= other.count
    return all(seats.get(role, 0) >= count for role, count in other.roles.items())


def empty_seats(policy: Approval, votes: Sequence[Vote]) -> dict[str, int]:
    """How many more people are needed, by role. With no roles, under the empty name.

    Votes are matched to seats as a whole. To seat each as it came could give someone with two roles
    the only seat that a later voter can fill.
    """
    seats = [
        role for role, count in (policy.roles or {"": policy.count}).items() for _ in range(count)
    ]
    escalated = {step.to for step in policy.escalate}
    seated: dict[int, Vote] = {}

    def seat(vote: Vote, tried: set[int]) -> bool:
        for number, role in enumerate(seats):
            fits = not role or role in vote.roles or not escalated.isdisjoint(vote.any_seat)
            if fits and number not in tried:
                tried.add(number)
                if number not in seated or seat(seated[number], tried):
                    seated[number] = vote
                    return True
        return False

    for vote in votes:
        seat(vote, set())
    empty = [role for number, role in enumerate(seats) if number not in seated]
    return {role: empty.count(role) for role in empty}


def _timedelta(what: str, duration: Duration) -> timedelta:
    if not (microseconds := span(what, duration)):
        raise InvalidArgument(f"`{what}` must be above 0, not {duration!r}.")
    return timedelta(microseconds=microseconds)
