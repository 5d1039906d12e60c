"""Controlling a run from any process: stop and continue."""

from functools import partial
from typing import Annotated

import typer

from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.jsontext import Json
from purra_interaction.cli import exits, hints, lookups
from purra_interaction.cli.input.arguments import extensions_of
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import AnyId, AnyIds, By, person
from purra_interaction.cli.output.redact import masked
from purra_interaction.cli.output.terminal import one_line, say, tell
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import (
    BudgetExceeded,
    Conflict,
    ErrorKind,
    InvalidArgument,
    PurraError,
)


def stop(cli: Invocation, id: AnyId, by: By = None) -> None:
    """Interrupt a run and its children, until `continue`.

    The model's text so far is kept. A call that is cut short waits for `reconcile`, unless it is
    idempotent.
    """
    store = cli.open()
    run = store.sync.get_run(lookups.root_of(store, id).id)
    info = run.sync.stop(by=person(by))
    if info.status != "stopped":
        raise Conflict(f"Run {run.id} has ended ({info.status}), so there is nothing to stop.")
    cli.show(to_json(info), lambda: [f"{run.id} stopped"])
    cli.advise(*hints.to_go_on(cli, store, run.id))


def proceed(
    cli: Invocation,
    ids: AnyIds = None,
    error_kind: Annotated[
        ErrorKind | None,
        typer.Option(help="Instead of ids: every run that failed on this kind of model error."),
    ] = None,
    extend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[BUDGET=]N",
            help="Add to the budget that the run failed on, or to a named one. May be repeated.",
        ),
    ] = None,
    by: By = None,
) -> int:
    """Make stopped or failed runs ready again.

    It executes nothing: `resume` or a worker does that. Of several runs, one that is refused does
    not hold up the others, and the exit status is that of the first refusal.
    """
    if bool(ids) == bool(error_kind):
        raise InvalidArgument("Say which runs to continue: give either their ids or --error-kind.")
    store, name = cli.open(), person(by)
    if ids and len(ids) == 1:
        before = lookups.root_of(store, ids[0])
        info = _proceed(store, before, extend, name)
        cli.show(to_json(info), lambda: [_outcome(before, info)])
        if before.error_code == BudgetExceeded.code and not extend:
            cli.advise("Its budget is still spent. Without --extend, it will not get further.")
        cli.advise(*hints.to_go_on(cli, store, info.id))
        return exits.DONE
    if not ids:
        failed, _ = lookups.collect(partial(store.sync.list_runs, "failed"), None)
        ids = [run.id for run in failed if run.error_kind == error_kind]
    if not ids:
        cli.advise(f"No run has failed on an error of the kind {error_kind}.")
    return _proceed_each(cli, store, ids, extend, name)


def _proceed_each(
    cli: Invocation, store: ClarificationStore, ids: list[str], extend: list[str] | None, by: str
) -> int:
    outcomes: list[Json] = []
    continued: dict[str, RunInfo] = {}
    status = exits.DONE
    for id in ids:
        try:
            before = lookups.root_of(store, id)
            if before.id not in continued:  # two ids of one tree must not extend it twice
                continued[before.id] = _proceed(store, before, extend, by)
        except PurraError as error:
            message = masked(str(error), [id])
            tell(f"purra: {one_line(message)}")
            refusal = {"code": error.code, "message": message}
            outcomes.append({"id": masked(id, [id]), "run": None, "error": refusal})
            status = status or exits.status_of(error)
        else:
            outcomes.append({"id": id, "run": to_json(continued[before.id]), "error": None})
            if not cli.json:
                say(_outcome(before, continued[before.id]))
            if before.error_code == BudgetExceeded.code and not extend:
                cli.advise(f"The budget of {before.id} is still spent. It needs --extend.")
    cli.show(outcomes, list)
    return status


def _proceed(
    store: ClarificationStore, before: RunInfo, extend: list[str] | None, by: str
) -> RunInfo:
    run = store.sync.get_run(before.id)
    amounts = extensions_of(before, extend, lookups.budget_failed_on(run)) if extend else None
    run.sync.proceed(amounts, by=by)
    return run.sync.info()


def _outcome(before: RunInfo, after: RunInfo) -> str:
    already = "" if before.status in ("stopped", "failed") else "already "
    return f"{after.id} is {already}{after.status}"
