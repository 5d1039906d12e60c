"""Settling requests: answer, approve, deny, reconcile and cancel."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.inspect import resolve
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import is_run_id
from purra_interaction.base.jsontext import Json
from purra_interaction.cli import exits, hints, lookups
from purra_interaction.cli.commands.several import Selection, decide_several, refuse_for_several
from purra_interaction.cli.input.arguments import edit_of, extension_of, gather
from purra_interaction.cli.input.files import STDIN, typed_text
from purra_interaction.cli.input.prompts import ask_all
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import (
    AnyIds,
    By,
    Key,
    Labels,
    OfKind,
    OfRisk,
    RequestId,
    RequestIds,
    Revision,
    Roles,
    Search,
    Since,
    Until,
    Yes,
    acting,
    matching,
    once,
)
from purra_interaction.cli.output.approvals import deciders, vote_lines
from purra_interaction.cli.output.requests import context, settlement_text
from purra_interaction.cli.output.tables import fields, hanging
from purra_interaction.cli.output.terminal import is_terminal, one_line, tell
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Outcome, Remember, Request
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import Conflict, InvalidArgument, RequestClosed, RevisionConflict
from purra_interaction.presentation.formatting import call_text, clipped, decision_text


def answer(
    cli: Invocation,
    id: RequestId,
    pairs: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE", help="A question's id and its answer."),
    ] = None,
    file: Annotated[
        str | None, typer.Option(metavar="PATH", help="A JSON object of answers; - for stdin.")
    ] = None,
    key: Key = None,
    revision: Revision = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """Answer a request's questions.

    With no answers given, it prompts on a terminal, and otherwise reads JSON from stdin.
    Giving the same answers twice is harmless.
    """
    store, person = cli.open(), acting(by, roles)
    request = lookups.request_of(store, id)
    asks = request.state == "waiting" and request.kind == "question"
    if request.kind != "question":
        answers = {}  # the store will refuse, and name the right command
    elif pairs or file is not None:
        answers = gather(request.questions, pairs or [], file)
    elif is_terminal(sys.stdin):
        answers = _prompt(store, request, person) if asks else {}
    else:
        answers = gather(request.questions, [], STDIN)
    decide = partial(
        store.sync.answer, request.id, answers=answers, key=key, revision=revision, by=person
    )
    _settle(cli, store, request, person, decide)


def approve(
    cli: Invocation,
    ids: RequestIds = None,
    remember: Annotated[
        Remember | None,
        typer.Option(help="Also allow this tool's later calls: in this run, or always."),
    ] = None,
    arguments: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="An object of those to change. The rest stay as shown."),
    ] = None,
    extend: Annotated[
        str | None,
        typer.Option(metavar="N", help="How much to add to a budget. Else as much again."),
    ] = None,
    key: Key = None,
    revision: Revision = None,
    by: By = None,
    roles: Roles = None,
    labels: Labels = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    kind: OfKind = None,
    risk: OfRisk = None,
    yes: Yes = False,
) -> int:
    """Allow a call, or extend a budget.

    Look at it first with `show`. This only stores the decision: `resume` or a worker acts on it.
    If someone else has edited the arguments, give the --revision that you looked at.
    Several ids, or a filter, approve several. A filter shows what it matched, and asks first.
    """
    selection = Selection(ids or (), matching(labels, search, since, until), kind, risk, yes)
    person = acting(by, roles)
    edit = once("--arguments", arguments, "Put all the changes in one object.")
    if (id := selection.only_id) is None:
        refuse_for_several(
            {
                "--remember": remember,
                "--arguments": edit,
                "--extend": extend,
                "--revision": revision,
            }
        )
        return decide_several(cli, "approve", selection, person, key=key)
    store = cli.open()
    request = lookups.request_of(store, id)
    payload: Json = {
        "remember": remember,
        "arguments": None if edit is None else edit_of(request, "--arguments", edit),
        "extend": None if extend is None else extension_of(request, "--extend", extend),
    }
    if revision is None:
        decide = partial(_approve_unless_edited, store, request, payload, key, person)
    else:
        decide = partial(
            store.sync.approve, request.id, key=key, revision=revision, by=person, **payload
        )
    _settle(cli, store, request, person, decide)
    return exits.DONE


def deny(
    cli: Invocation,
    ids: RequestIds = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why. The model is told.")
    ] = None,
    key: Key = None,
    revision: Revision = None,
    by: By = None,
    roles: Roles = None,
    labels: Labels = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    kind: OfKind = None,
    risk: OfRisk = None,
    yes: Yes = False,
) -> int:
    """Decline a question, or refuse a call or an extension.

    Several ids, or a filter, deny several. A filter shows what it matched, and asks first.
    """
    selection = Selection(ids or (), matching(labels, search, since, until), kind, risk, yes)
    person, reason = acting(by, roles), reason and typed_text("--reason", reason)
    if (id := selection.only_id) is None:
        refuse_for_several({"--revision": revision})
        return decide_several(cli, "deny", selection, person, reason=reason, key=key)
    store = cli.open()
    request = lookups.request_of(store, id)
    decide = partial(
        store.sync.deny, request.id, reason=reason, key=key, revision=revision, by=person
    )
    _settle(cli, store, request, person, decide)
    return exits.DONE


def reconcile(
    cli: Invocation,
    id: RequestId,
    outcome: Annotated[
        Outcome,
        typer.Argument(metavar="OUTCOME", help="It took effect; run it again; give it up."),
    ],
    result: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the model is told, for done or fail.")
    ] = None,
    key: Key = None,
    revision: Revision = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """Say what became of a call that was cut short.

    Look first at whatever the call acts on: a retry of one that took effect does it twice.
    """
    store, person = cli.open(), acting(by, roles)
    request = lookups.request_of(store, id)
    result = typed_text("--result", result) if result else None
    decide = partial(
        store.sync.reconcile,
        request.id,
        outcome=outcome,
        result=result,
        key=key,
        revision=revision,
        by=person,
    )
    _settle(cli, store, request, person, decide)
    if request.call and request.call.may_be_running and outcome != "done":
        tell("Warning: the first attempt may still be running, and may yet take effect.")


def cancel(
    cli: Invocation,
    ids: AnyIds = None,
    by: By = None,
    roles: Roles = None,
    labels: Labels = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    kind: OfKind = None,
    risk: OfRisk = None,
    yes: Yes = False,
) -> int:
    """Cancel a run, or a request and its run, for good.

    Several ids, or a filter, cancel several. A filter shows the pending requests that it matched,
    and asks first.
    """
    selection = Selection(ids or (), matching(labels, search, since, until), kind, risk, yes)
    person = acting(by, roles)
    if (id := selection.only_id) is None:
        return decide_several(cli, "cancel", selection, person)
    store = cli.open()
    id = resolve(store, id, "request", "run")
    run_id = (_cancel_run if is_run_id(id) else _cancel_request)(cli, store, id, person)
    for call in lookups.run_info(store, run_id).uncertain_calls if run_id else ():
        tell(*hanging("May have had its effect: ", call_text(call.name, call.arguments)))
    return exits.DONE


def _approve_unless_edited(
    store: ClarificationStore, request: Request, payload: Json, key: str | None, person: Person
) -> Request:
    """Approve for someone who named no revision, and so may have seen only the first arguments."""
    try:
        return run_blocking(
            PersonView(store, person).settle, request, "approve", payload, None, key
        )
    except RevisionConflict:
        now = store.sync.get(request.id)
        if not (now.call and now.votes and now.state == "waiting"):
            raise
        raise RevisionConflict(
            f"{now.votes[0].by} has edited request {now.id}, so nothing was changed. "
            f"It is now {call_text(now.call.name, now.call.arguments)}. "
            f"To approve that, add --revision {now.revision}."
        ) from None


def _settle(
    cli: Invocation,
    store: ClarificationStore,
    before: Request,
    person: Person,
    decide: Callable[[], Request],
) -> None:
    """Store the decision, and print it with what comes next."""
    try:
        after = decide()
    except RequestClosed:
        # Someone whose denial comes too late needs to hear that the call was approved.
        now = store.sync.get(before.id)
        if now.decision is None or now.state in ("cancelled", "expired"):
            raise
        how = one_line(decision_text(now.decision, deciders(now), now.answers, now.call))
        raise RequestClosed(
            f"Request {now.id} no longer waits, so nothing was changed. It was {clipped(how, 400)}."
        ) from None
    if after.state == "waiting":
        cli.show(to_json(after), lambda: vote_lines(before, after, person.name))
        cli.advise(f"Nothing runs yet. Others can review it: {cli.hint('show', after.id)}")
        return
    if after.decision is None:  # a repeated vote, on a request that has ended since
        raise RequestClosed(f"Request {after.id} is {after.state}, so nothing was changed.")
    already = "already " if before.decision else ""
    cli.show(to_json(after), lambda: hanging(f"{after.id} ", already + settlement_text(after)))
    if after.root_run_id is None and after.state == "ready":
        cli.advise("It has no run. The application that asked takes it from here.")
    elif not cli.json:
        cli.advise(*hints.to_go_on(cli, store, after.root_run_id))


def _prompt(store: ClarificationStore, request: Request, person: Person) -> dict[str, object]:
    eligibility.check(request, person, "decide")  # before they type answers in vain
    tell(
        *fields([("Request", request.id), *context(request, lookups.events_behind(store, request))])
    )
    try:
        return ask_all(request.questions)
    except KeyboardInterrupt:
        tell("", "Interrupted. Nothing was changed.")
        raise
    except EOFError:
        tell("")
        raise InvalidArgument("The input ended early. Nothing was changed.") from None


def _cancel_run(cli: Invocation, store: ClarificationStore, id: str, by: Person) -> str:
    info = store.sync.get_run(id).sync.cancel(by=by)
    if info.status != "cancelled":
        raise Conflict(f"Run {id} has already {info.status}, so there is nothing to cancel.")
    cli.show(to_json(info), lambda: [f"{id} cancelled"])
    return id


def _cancel_request(cli: Invocation, store: ClarificationStore, id: str, by: Person) -> str | None:
    try:
        request = store.sync.cancel(id, by=by)
    except RequestClosed:
        request = store.sync.get(id)
        run_id = request.root_run_id
        fix = f" To cancel its run: {cli.hint('cancel', run_id)}" if run_id else ""
        raise RequestClosed(f"Request {id} is {request.state}, so not pending.{fix}") from None
    run_id = request.root_run_id
    ended = run_id and lookups.run_info(store, run_id).status == "cancelled"
    lines = [f"{id} {request.state}", *([f"{run_id} cancelled"] if ended else [])]
    cli.show(to_json(request), lambda: lines)
    return run_id
