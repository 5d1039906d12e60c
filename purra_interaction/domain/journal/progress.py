"""What has happened to a request while it waits: votes, escalations and reminders.

The fold keeps this for each pending request. The request's row keeps a copy of the same entries,
so that it can be shown and voted on with no journal.
"""

from dataclasses import dataclass, field

from purra_interaction.base.jsontext import digest, dumps, loads
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import codec
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.types.approvals import Vote

Step = e.Voted | e.Escalated | e.Reminded


@dataclass(slots=True)
class Progress:
    steps: list[tuple[Step, int]] = field(default_factory=list)  # each with its time

    def add(self, entry: Step, at: int) -> None:
        if isinstance(entry, e.Reminded):  # only the latest matters, and they never stop coming
            self.steps = [step for step in self.steps if not isinstance(step[0], e.Reminded)]
        self.steps.append((entry, at))

    @property
    def cast(self) -> list[tuple[e.Decided, int]]:
        """Every vote, with those that an edit has voided."""
        return [(entry, at) for entry, at in self.steps if isinstance(entry, e.Voted)]

    @property
    def escalated_to(self) -> tuple[str, ...]:
        return tuple(entry.to for entry, _ in self.steps if isinstance(entry, e.Escalated))

    @property
    def reminded_at(self) -> int | None:
        return next((at for entry, at in self.steps if isinstance(entry, e.Reminded)), None)

    def encode(self) -> str | None:
        return (
            dumps([[*codec.encode(entry), at] for entry, at in self.steps]) if self.steps else None
        )

    @classmethod
    def decode(cls, text: str | None) -> "Progress":
        progress = cls()
        for tag, version, body, at in loads(text) if text else ():
            entry = codec.decode(tag, version, body)
            assert isinstance(entry, Step)
            progress.add(entry, at)
        return progress


def standing(cast: list[tuple[e.Decided, int]]) -> tuple[list[Vote], int]:
    """The votes for the latest arguments, one a person, and how many were cast before those."""
    votes: dict[str, Vote] = {}
    voided, current = 0, None
    for number, (entry, at) in enumerate(cast):
        arguments, by = entry.decision.get("arguments"), entry.by or ""
        if digest(arguments) != digest(current):
            votes, voided, current = {}, number, arguments
        roles, any_seat = tuple(entry.roles or ()), tuple(entry.any_seat or ())
        votes[by] = Vote(by=by, at=moment(at), roles=roles, any_seat=any_seat, arguments=arguments)
    return list(votes.values()), voided


def is_vote(decision: dict[str, object]) -> bool:
    """Whether it lets a call run, and so needs the whole policy."""
    return decision["verb"] == "approve" or decision.get("outcome") == "retry"
