"""Controlling a run from any process: stop and continue."""

from typing import Annotated

import typer

from purra_interaction.cli import hints, lookups
from purra_interaction.cli.input.arguments import extensions_of
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import AnyId, By, person
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import BudgetExceeded, Conflict


def stop(cli: Invocation, id: AnyId, by: By = None) -> None:
    """Interrupt a run and its children, until `continue`.

    The model's text so far is kept. A call that is cut short waits for `reconcile`.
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
    id: AnyId,
    extend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[BUDGET=]N",
            help="Add to the budget that the run failed on, or to a named one. May be repeated.",
        ),
    ] = None,
    by: By = None,
) -> None:
    """Make a stopped or failed run ready again.

    It executes nothing: `resume` or a worker does that.
    """
    store = cli.open()
    before = lookups.root_of(store, id)
    run = store.sync.get_run(before.id)
    amounts = extensions_of(before, extend, lookups.budget_failed_on(run)) if extend else None
    run.sync.proceed(amounts, by=person(by))
    info = run.sync.info()
    already = "" if before.status in ("stopped", "failed") else "already "
    cli.show(to_json(info), lambda: [f"{run.id} is {already}{info.status}"])
    if before.error_code == BudgetExceeded.code and not extend:
        cli.advise("Its budget is still spent. Without --extend, it will not get further.")
    cli.advise(*hints.to_go_on(cli, store, run.id))
