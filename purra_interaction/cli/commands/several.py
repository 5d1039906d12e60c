"""What approve, deny and cancel do when they are given several ids, or a filter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.batch import BatchVerb, Item, Outcome, decide_each
from purra_interaction.admin.inspect import name_of, resolve
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.jsontext import Json
from purra_interaction.cli import exits, lookups
from purra_interaction.cli.input import prompts
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import Matching
from purra_interaction.cli.output.approvals import vote_lines
from purra_interaction.cli.output.requests import request_preview, settlement_text
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import one_line, say, tell
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request, Risk
from purra_interaction.domain.types.states import PENDING, VERBS, RequestKind, RequestState
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument, NotFound
from purra_interaction.presentation.formatting import call_text, count

_FILTERS = "--label, --search, --since, --until, --kind or --risk"


@dataclass(frozen=True, slots=True)
class Selection:
    """Either ids or a filter. With neither it is refused, so that it never means everything."""

    ids: Sequence[str]
    match: Matching
    kind: RequestKind | None
    risk: Risk | None
    yes: bool

    def __post_init__(self) -> None:
        filtered = any(given is not None for given in (*self.match.values(), self.kind, self.risk))
        if self.ids and filtered:
            raise InvalidArgument("Give either ids or a filter, not both. Nothing was changed.")
        if not (self.ids or filtered):
            raise InvalidArgument(f"Say which: give an ID, several, or a filter ({_FILTERS}).")

    @property
    def only_id(self) -> str | None:
        return self.ids[0] if len(self.ids) == 1 else None


def refuse_for_several(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value is not None:
            raise InvalidArgument(f"{name} is for one request. Give one id, or leave it out.")


def decide_several(
    cli: Invocation,
    verb: BatchVerb,
    selection: Selection,
    person: Person,
    *,
    reason: str | None = None,
    key: str | None = None,
) -> int:
    """Print each outcome, and return the exit status of the first refusal."""
    store = cli.open()
    view = PersonView(store, person)
    if selection.ids:
        items = _named(store, verb, selection.ids)
    elif not (matched := _matched(store, verb, selection)):
        cli.show([], list)
        cli.advise(f"Nothing in {name_of(store)} matches that you could {verb}.")
        if verb == "cancel":
            cli.advise(f"A run with no pending request needs its id. See: {cli.hint('runs')}")
        return exits.DONE
    elif not (items := _confirmed(view, verb, matched, selection.yes)):
        cli.show([], list)
        tell("Nothing was changed.")
        return exits.FAILED
    outcomes: list[Outcome] = []

    def report(outcome: Outcome) -> None:
        outcomes.append(outcome)
        if outcome.error:
            tell(f"purra: {one_line(_refusal(outcome))}")
        elif not cli.json:
            say(*_lines(verb, outcome, person))

    try:
        run_blocking(decide_each, view, verb, items, reason=reason, key=key, report=report)
    except KeyboardInterrupt:
        cli.show([_json(outcome) for outcome in outcomes], list)
        tell("", f"Interrupted after {len(outcomes):,} of {len(items):,}. A repeat is harmless.")
        return exits.INTERRUPTED
    cli.show([_json(outcome) for outcome in outcomes], list)
    if verb == "cancel":
        _warn_of_uncertain_calls(store, outcomes)
    cli.advise(_summary(verb, outcomes))
    return next((exits.status_of(each.error) for each in outcomes if each.error), exits.DONE)


def _named(store: ClarificationStore, verb: BatchVerb, typed: Sequence[str]) -> list[Item]:
    """Every word must be an id, or `approve ID euros=100` would approve the unchanged call."""
    try:
        if verb == "cancel":
            ids = [resolve(store, word, "request", "run") for word in typed]
        else:
            ids = [lookups.request_id_of(store, word) for word in typed]
    except NotFound as error:
        raise NotFound(f"{error} Each argument must be an id, so nothing was changed.") from None
    return [Item(id) for id in dict.fromkeys(ids)]


def _matched(store: ClarificationStore, verb: BatchVerb, only: Selection) -> list[Request]:
    if verb != "cancel" and only.kind and verb not in VERBS[only.kind]:
        fits = " or ".join(VERBS[only.kind])
        raise InvalidArgument(f"A request of kind {only.kind} takes {fits}, not {verb}.")
    state: RequestState | None = None if verb == "cancel" else "waiting"
    page = partial(store.sync.list_pending, state, only.kind, risk=only.risk, **only.match)
    found, _ = lookups.collect(page, None)
    return [request for request in found if verb == "cancel" or verb in VERBS[request.kind]]


def _confirmed(
    view: PersonView, verb: BatchVerb, matched: Sequence[Request], yes: bool
) -> list[Item]:
    """Show what matched, and return it if the person agrees. It is not looked up again."""
    tasks = run_blocking(view.tasks, matched)
    for request in matched:
        tell(*request_preview(request, tasks.get(request.id)), "")
    if yes:  # nobody has read them, so another person's edit is refused as it is for an id
        return [Item(request.id) for request in matched]
    what = count(len(matched), "request")
    if verb == "cancel" and (runs := {request.root_run_id for request in matched} - {None}):
        what += f" and {count(len(runs), 'whole run')}"
    if not prompts.can_ask():
        raise InvalidArgument(
            f"This would {verb} {what}, and there is no terminal on which to ask. "
            "Nothing was changed. To go ahead, add --yes."
        )
    agreed = prompts.confirm(f"{verb.capitalize()} {what}?")
    return [Item(request.id, request.revision) for request in matched] if agreed else []


def _refusal(outcome: Outcome) -> str:
    message = str(outcome.error)
    return message if outcome.id in message else f"{outcome.id}: {message}"


def _lines(verb: BatchVerb, outcome: Outcome, person: Person) -> list[str]:
    before, after = outcome.before, outcome.request
    if before is None or after is None:
        return [f"{outcome.id} cancelled"]
    if verb == "cancel":
        if before.state not in PENDING:
            return [f"{after.id} was already {after.state}"]
        run = f", with {after.root_run_id}" if after.root_run_id else ""
        return [f"{after.id} cancelled{run}"]
    if after.state == "waiting":
        return vote_lines(before, after, person.name)
    return hanging(f"{after.id} ", ("already " if before.decision else "") + settlement_text(after))


def _json(outcome: Outcome) -> Json:
    error = outcome.error and {"code": outcome.error.code, "message": str(outcome.error)}
    request, run = to_json(outcome.request), to_json(outcome.run)
    return {"id": outcome.id, "request": request, "run": run, "error": error}


def _summary(verb: BatchVerb, outcomes: Sequence[Outcome]) -> str:
    refused = sum(each.error is not None for each in outcomes)
    waiting = sum(bool(each.request and each.request.state == "waiting") for each in outcomes)
    past = {"approve": "approved", "deny": "denied", "cancel": "cancelled"}[verb]
    counts = {
        past: len(outcomes) - refused - waiting,
        "still waiting for others": waiting,
        "refused": refused,
    }
    return ", ".join(f"{number:,} {what}" for what, number in counts.items() if number) + "."


def _warn_of_uncertain_calls(store: ClarificationStore, outcomes: Sequence[Outcome]) -> None:
    done = (each for each in outcomes if not each.error)
    runs = (each.request.root_run_id if each.request else each.id for each in done)
    for run_id in dict.fromkeys(filter(None, runs)):
        for call in lookups.run_info(store, run_id).uncertain_calls:
            lead = f"{run_id} may have had its effect: "
            tell(*hanging(lead, call_text(call.name, call.arguments)))
