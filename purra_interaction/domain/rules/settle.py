"""The one rule by which `answer`, `approve`, `deny` and `reconcile` settle a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from purra_interaction.base import limits
from purra_interaction.base.json_schema import schema_faults
from purra_interaction.base.jsontext import Json, digest, dumps
from purra_interaction.domain.journal.entries import Decided, Entry, Settled, StatusMoved
from purra_interaction.domain.journal.progress import is_vote
from purra_interaction.domain.questions.answers import normalise_answers
from purra_interaction.domain.rules import eligibility, votes
from purra_interaction.domain.rules.control import wakes
from purra_interaction.domain.types.approvals import restricts
from purra_interaction.domain.types.budgets import extension_of
from purra_interaction.domain.types.people import Person, name_of
from purra_interaction.domain.types.requests import Call, Outcome, Request, SpentBudget
from purra_interaction.domain.types.states import VERBS, RunStatus, Verb
from purra_interaction.errors import (
    Conflict,
    IdempotencyConflict,
    InvalidAnswer,
    InvalidArgument,
    RequestClosed,
    RevisionConflict,
    WrongRequestKind,
)

# What a settlement says, in its stored form, or why it cannot be accepted. The error is held as a
# value because it is raised last: a request that is closed says so, whatever it was sent.
CheckedDecision = Json | InvalidAnswer

_SHORT_ANSWER = 100  # characters


@dataclass(frozen=True, slots=True)
class Settlement:
    """One call of a settling method. With no `key`, a repeat is known by its equal payload."""

    verb: Verb
    payload: Json
    key: str | None
    revision: int | None
    by: Person | None
    # The revision at which the person read the arguments. Unlike `revision`, it still holds after
    # someone else's vote, though not after their edit.
    seen: int | None = None

    def __post_init__(self) -> None:
        limits.check_revision(self.seen)
        limits.check_revision(self.revision)
        if self.key is not None:
            object.__setattr__(self, "key", limits.check_name("key", self.key))

    @property
    def is_edit(self) -> bool:
        return self.verb == "approve" and self.payload.get("arguments") is not None

    @property
    def is_slow_to_check(self) -> bool:
        """Whether `decision_of` may take long over the input, and so must not run under a lock."""
        if self.verb == "answer":
            return not _are_short(self.payload.get("answers"))
        return self.is_edit


def _are_short(answers: object) -> bool:
    if type(answers) is not dict or len(answers) > limits.QUESTIONS:
        return False
    return all(
        type(each) is bool or (type(each) is str and len(each) <= _SHORT_ANSWER)
        for each in (*answers, *answers.values())
    )


class Earlier(NamedTuple):
    """What people have said to a request so far, and its call's arguments before any edit."""

    entries: Sequence[Decided]
    arguments: Json | None


def settle(
    request: Request, earlier: Earlier, settlement: Settlement, decision: CheckedDecision, now: int
) -> Decided | None:
    """The entry to store, or None if this repeats an earlier one. Otherwise it raises."""
    if _repeats(request, earlier, settlement, decision):
        return None
    if request.state != "waiting":
        how = (
            "is already settled"
            if request.decision and request.state != "cancelled"
            else request.state
        )
        raise RequestClosed(
            f"Request {request.id} no longer waits ({how}). List what is pending to see what does."
        )
    if settlement.verb not in VERBS[request.kind]:
        raise WrongRequestKind(
            f"Request {request.id} is of kind {request.kind}: "
            f"use {' or '.join(VERBS[request.kind])}, not {settlement.verb}."
        )
    person, voting = settlement.by, is_vote({**settlement.payload, "verb": settlement.verb})
    eligibility.check(request, person, "vote" if voting else "decide")
    if voting and settlement.seen is not None and settlement.seen < request.arguments_revision:
        raise RevisionConflict(
            f"The arguments of request {request.id} have been edited since you read them. "
            "Read it again before you decide."
        )
    if settlement.revision not in (None, request.revision):
        raise RevisionConflict(
            f"Request {request.id} is at revision {request.revision}, not {settlement.revision}. "
            "Read it again before you decide."
        )
    if isinstance(decision, InvalidAnswer):
        raise decision
    key = settlement.key or digest([request.id, decision])[:16]
    run = "" if request.run_id in (None, request.root_run_id) else str(request.run_id)
    entry = Settled(request.id, decision, key, name_of(person), run=run)
    if person and restricts(request.approval):
        return votes.cast(request, earlier.arguments, entry, person, now)
    return entry


def _repeats(
    request: Request, earlier: Earlier, settlement: Settlement, decision: CheckedDecision
) -> bool:
    """Raises if the key was used for something else. Under a policy, keys are each person's own."""
    entries, key = earlier.entries, settlement.key
    if restricted := restricts(request.approval):
        if eligibility.obstacle(request, settlement.by, "decide"):
            return False  # sharing a voter's name does not make the vote theirs
        entries = votes.own_entries(entries, settlement.by)
    for entry in entries:
        if key == entry.key or (key is None and isinstance(entry, Settled)):
            if not isinstance(decision, InvalidAnswer) and _same(
                decision, entry, earlier, restricted
            ):
                return True
            if key is not None:
                raise IdempotencyConflict(
                    f"The key {key!r} already settled request {request.id} in another way. "
                    "That decision stands: read the request to see it."
                )
    if isinstance(decision, InvalidAnswer) or not restricted:
        return False
    return settlement.verb in VERBS[request.kind] and votes.stands(request, settlement.by, decision)


def _same(decision: Json, entry: Decided, earlier: Earlier, restricted: bool) -> bool:
    stored = entry.decision
    if restricted and decision["verb"] == "approve":  # a vote names arguments that it did not edit
        stored = {"arguments": earlier.arguments} | stored
        decision = {"arguments": stored["arguments"]} | decision
    return digest(decision) == digest(stored)


def decision_of(request: Request, settlement: Settlement, schema: Json) -> CheckedDecision:
    """Check and normalise a payload. `schema` is the tool's, and only an edit needs it.

    It needs no lock. Only a call's arguments can change meanwhile, which `Settlement.seen` detects.
    """
    try:
        return _decision(request, settlement, schema)
    except InvalidAnswer as fault:
        return fault


def _decision(request: Request, settlement: Settlement, schema: Json) -> Json:
    verb = settlement.verb
    given = {name: value for name, value in settlement.payload.items() if value is not None}
    if verb == "answer":
        if not isinstance(given.get("answers"), Mapping):
            raise InvalidAnswer({"answers": "give a mapping from question id to answer"})
        given["answers"] = normalise_answers(request.questions, given["answers"])
    elif verb == "deny":
        reason = limits.check_text("reason", given.get("reason", ""), limits.ANSWER_BYTES).strip()
        given = {"reason": reason} if reason else {}
    elif verb == "reconcile":
        given = _reconciliation(given.get("outcome"), given.get("result"))
    elif request.budget:
        given = _extension(request.budget, given)
    elif request.call:
        given = _approval(request.call, given, schema)
    return {"verb": verb, **given}


def _reconciliation(outcome: object, result: object) -> Json:
    if outcome not in get_args(Outcome):
        raise InvalidAnswer({"outcome": f"use done, retry or fail, not {outcome!r}"})
    if result is None:
        return {"outcome": outcome}
    if outcome == "retry":
        raise InvalidAnswer({"result": "a retry makes its own result; leave this out"})
    text = result if isinstance(result, str) else dumps(_json("result", result))
    return {"outcome": outcome, "result": limits.check_text("result", text)}


def _extension(budget: SpentBudget, given: Json) -> Json:
    if stray := given.keys() - {"extend"}:
        raise InvalidAnswer(dict.fromkeys(stray, "a budget request takes only `extend`"))
    try:
        extension = extension_of(given.get("extend", budget.limit or 1), budget.name, now=0)
    except InvalidArgument as error:
        raise InvalidAnswer({"extend": str(error)}) from None
    if "deadline" in extension or not extension.get(budget.name):
        raise InvalidAnswer({"extend": f"add more than 0 to {budget.name}, and give no deadline"})
    return {"extend": extension}


def _approval(call: Call, given: Json, schema: Json) -> Json:
    if "extend" in given:
        raise InvalidAnswer({"extend": "only a budget request takes it; leave it out"})
    if "remember" in given:
        if "arguments" in given:
            raise InvalidAnswer({"remember": "an edited call is approved once; leave this out"})
        if given["remember"] not in call.can_remember:
            allowed = " or ".join(map(repr, call.can_remember)) or "none"
            fault = f"{given['remember']!r} is not allowed for {call.name}; it accepts {allowed}"
            raise InvalidAnswer({"remember": fault})
    if "arguments" not in given:
        return given
    if not isinstance(given["arguments"], Mapping):
        raise InvalidAnswer({"arguments": "give an object with the arguments to change"})
    arguments = call.arguments | _json("arguments", dict(given["arguments"]))
    if digest(arguments) == digest(call.arguments):
        return {}
    # The tool itself accepted what was shown, so only what the edit adds to that is a fault.
    before, after = (
        schema_faults(each, schema, for_people=True) for each in (call.arguments, arguments)
    )
    if faults := after - before:
        raise InvalidAnswer(dict(sorted(faults)))
    return {"arguments": arguments}


def _json(name: str, value: object) -> Any:
    try:
        return limits.check_json(name, value)
    except InvalidArgument as error:
        raise InvalidAnswer({name: str(error)}) from None


def entries_for(entry: Decided, status: RunStatus, requests_waiting: int) -> list[Entry]:
    """All that a settlement appends to its tree. `requests_waiting` counts this one too."""
    woken = isinstance(entry, Settled) and wakes(status, requests_waiting - 1)
    return [entry, StatusMoved("ready")] if woken else [entry]


def changes_summary(request: Request) -> bool:
    """Whether settling it changes a run's budgets or uncertain calls, which needs the fold."""
    return request.kind in ("budget", "reconcile")


def check_answered(request: Request, revision: int | None) -> None:
    """Raise unless a question that has no run is ready to start one."""
    name = f"Request {request.id}"
    if request.state == "waiting":
        raise Conflict(f"{name} has no answer yet. Resume it once it is ready.")
    if request.state != "ready":
        raise RequestClosed(f"{name} is {request.state}, so nothing was submitted. Ask again.")
    if request.answers is None:
        raise RequestClosed(f"{name} was declined, so nothing was submitted. Cancel it.")
    if revision not in (None, request.revision):
        raise RevisionConflict(
            f"{name} is at revision {request.revision}, not {revision}. Read it again."
        )
