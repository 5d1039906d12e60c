"""Looking at runs: runs and log."""

from functools import partial
from typing import Annotated

import typer

from purra_interaction.cli import lookups
from purra_interaction.cli.invocation import Invocation, name_of
from purra_interaction.cli.options import AnyId
from purra_interaction.cli.terminal import tell
from purra_interaction.cli.views.events import Timeline
from purra_interaction.cli.views.runs import run_table
from purra_interaction.domain.requests import public
from purra_interaction.domain.transitions import RunStatus


def list_runs(
    cli: Invocation,
    status: Annotated[RunStatus | None, typer.Option(help="Only these.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The newest N.")] = None,
) -> None:
    """List runs, oldest first."""
    store = cli.open()
    runs, more = lookups.collect(partial(store.sync.list_runs, status, newest_first=True), limit)
    runs.reverse()
    cli.show(public(runs), lambda: run_table(runs) if runs else [])
    if more:
        tell("There are older runs. Leave out --limit to see them all.")
    if not runs:
        cli.advise(f"No {'matching ' if status or cli.scope else ''}runs in {name_of(store)}.")


def log(
    cli: Invocation,
    id: AnyId,
    full: Annotated[bool, typer.Option("--full", help="Do not cut long texts short.")] = False,
) -> None:
    """Show what a run did, and who decided what, when and why."""
    store = cli.open()
    events = lookups.run_events(store, lookups.run_id_of(store, id))
    timeline = Timeline(full)
    cli.show(
        [event.to_json() for event in events],
        lambda: (line for event in events for line in timeline.lines(event)),
    )
