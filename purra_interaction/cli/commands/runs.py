"""Looking at runs: runs and log."""

import json
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated

import anyio
import typer

from purra_interaction.admin.inspect import feed_of, name_of, resolve
from purra_interaction.api.run import Run
from purra_interaction.cli import exits, hints, lookups
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import AnyId, Labels, Search, Since, Until, matching
from purra_interaction.cli.output.events import EventFormatter
from purra_interaction.cli.output.runs import run_table
from purra_interaction.cli.output.terminal import say, tell
from purra_interaction.domain.types.events import Event, StatusChanged
from purra_interaction.domain.types.states import ENDED, RunStatus
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument

_POLL_EVERY = 0.1  # seconds


def list_runs(
    cli: Invocation,
    status: Annotated[RunStatus | None, typer.Option(help="Only these.")] = None,
    parent: Annotated[
        str | None, typer.Option(metavar="RUN", help="This run's children, instead of root runs.")
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the turns of this conversation.")
    ] = None,
    blocked: Annotated[
        bool, typer.Option("--blocked", help="Only those that no worker can continue.")
    ] = False,
    preset: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this agent's, of any revision.")
    ] = None,
    labels: Labels = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The newest N.")] = None,
) -> None:
    """List runs, oldest first."""
    if parent is not None and conversation is not None:
        raise InvalidArgument("A child is no turn of a conversation. Drop one of the two options.")
    match = matching(labels, search, since, until)
    store = cli.open()
    parent = None if parent is None else resolve(store, parent, "run")
    page = partial(
        store.sync.list_runs,
        status,
        conversation=conversation,
        parent=parent,
        blocked=blocked or None,
        preset=preset,
        newest_first=True,
        **match,
    )
    runs, more = lookups.collect(page, limit)
    runs.reverse()
    cli.show(to_json(runs), lambda: run_table(runs) if runs else [])
    if any(run.blocked for run in runs):
        cli.advise(f"No worker can continue a blocked run. To see why: {cli.hint('show', 'RUN')}")
    if more:
        tell("There are older runs. Leave out --limit to see them all.")
    if not runs:
        narrowed = (
            status
            or parent
            or conversation
            or blocked
            or preset
            or any(match.values())
            or cli.scope
        )
        cli.advise(f"No {'matching ' if narrowed else ''}runs in {name_of(store)}.")


def log(
    cli: Invocation,
    id: AnyId,
    full: Annotated[bool, typer.Option("--full", help="Do not cut long texts short.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on showing events until the run has ended.")
    ] = False,
) -> int:
    """Show what a run did, and who decided what, when and why."""
    store = cli.open()
    run, formatter = store.sync.get_run(lookups.root_of(store, id).id), EventFormatter(full)
    if follow:
        try:
            _follow(run, _json_line if cli.json else formatter.lines)
        except KeyboardInterrupt:
            return exits.INTERRUPTED
    else:
        events = run.sync.events()
        cli.show(
            [event.to_json() for event in events],
            lambda: (line for event in events for line in formatter.lines(event)),
        )
        if (info := run.sync.info()).blocked:
            cli.advise(*hints.to_unblock(cli, info))
    return exits.DONE


def _follow(root: Run, lines: Callable[[Event], Iterable[str]]) -> None:
    # `watch` ends when the run waits, and each new call of it would read the whole journal again.
    feed, ended = feed_of(root), False
    while True:
        for event in anyio.run(feed.read):
            if not say(*lines(event)):
                return
            if isinstance(event, StatusChanged) and event.run_id == root.id:
                ended = event.status in ENDED
        if ended:
            return
        time.sleep(_POLL_EVERY)


def _json_line(event: Event) -> list[str]:
    return [json.dumps(event.to_json())]
