"""Settling a request whose policy says who may: each person casts a vote of their own."""

from collections.abc import Sequence
from dataclasses import replace

from purra_interaction.base.jsontext import Json, digest
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.progress import is_vote
from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.types.approvals import Vote, empty_seats
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request


def own_entries(earlier: Sequence[e.Decided], person: Person | None) -> list[e.Decided]:
    """What this person has said before. Only that can make a later call of theirs a repeat."""
    return [entry for entry in earlier if person and entry.by == person.name]


def stands(request: Request, person: Person | None, decision: Json) -> bool:
    """Whether the person's vote for these very arguments is counted already."""
    own = next((vote for vote in request.votes if person and vote.by == person.name), None)
    if not (own and person and is_vote(decision)):
        return False
    same = digest(decision.get("arguments", own.arguments)) == digest(own.arguments)
    return same and not eligibility.can_act(request, person)


def cast(
    request: Request, original: Json | None, entry: e.Settled, person: Person, now: int
) -> e.Decided:
    """The entry as it is stored: a `Voted`, if it is a vote and the policy needs more.

    `original` holds the call's arguments from before any edit.
    """
    policy = request.approval
    assert policy
    named = {*(policy.roles or ()), *(step.to for step in policy.escalate)}
    roles, any_seat = sorted(named & set(person.roles)), eligibility.any_seat(request, person)
    entry = replace(entry, roles=roles or None, any_seat=any_seat or None)
    if not is_vote(entry.decision):
        return entry
    current = request.votes[0].arguments if request.votes else None
    arguments = entry.decision.get("arguments", current)
    if digest(arguments) == digest(original):  # edited back
        arguments = None
    decision = {name: value for name, value in entry.decision.items() if name != "arguments"}
    entry.decision = decision if arguments is None else decision | {"arguments": arguments}
    others = request.votes if digest(arguments) == digest(current) else ()
    own = Vote(by=person.name, at=moment(now), roles=tuple(roles), any_seat=tuple(any_seat))
    if not empty_seats(policy, [*(vote for vote in others if vote.by != person.name), own]):
        return entry
    return e.Voted(
        entry.request,
        entry.decision,
        entry.key,
        entry.by,
        entry.roles,
        entry.any_seat,
        run=entry.run,
    )
