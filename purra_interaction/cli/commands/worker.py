"""The worker command."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import anyio
import typer

from purra_interaction.api.store import ALL_SCOPES
from purra_interaction.api.worker import Worker
from purra_interaction.cli.apps import load_agent
from purra_interaction.cli.invocation import Invocation, name_of
from purra_interaction.cli.working import Shift, logging_to_stderr
from purra_interaction.domain import typed_durations
from purra_interaction.domain.times import seconds
from purra_interaction.errors import InvalidArgument

_ENDINGS = {
    "idle": "Nothing is left to execute.",
    "drained": "Stopped.",
    "handed_back": "Stopped, without waiting for running calls.",
}


def worker(
    cli: Invocation,
    apps: Annotated[
        list[str], typer.Argument(metavar="APP...", help="module:agent or file.py:agent.")
    ],
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing is left to execute.")
    ] = False,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many runs execute at once.")
    ] = 16,
    grace: Annotated[
        str, typer.Option(metavar="TIME", help="How long running calls get after a signal.")
    ] = "30s",
) -> None:
    """Execute the agents' runs as they become ready.

    It serves every scope unless --scope is given. SIGTERM or Ctrl-C lets running calls finish,
    and a second one hands the runs back at once.
    """
    patience = seconds("--grace", typed_durations.seconds("--grace", grace)) or 0
    agents = [load_agent(app) for app in apps]
    own = {name_of(agent.store): agent.store for agent in agents if agent.store}
    if len(own) > 1 and cli.location is None:
        raise InvalidArgument(
            f"The agents use different databases ({', '.join(own)}). "
            "Start a worker for each, or name one with --db."
        )
    store = cli.open(create=True, like=next(iter(own.values()), None), scope=ALL_SCOPES)
    shift = Shift(Worker(agents, store, concurrency), until_idle, patience)
    anyio.run(store.__aenter__)  # a bad database is one line of error, before any of the log
    scope = "every scope" if cli.scope is None else f"the scope {cli.scope}"
    with logging_to_stderr(), redirect_stdout(sys.stderr):
        ending = shift.work(f"Serving {scope} of {name_of(store)}")
    cli.show({"ended": ending}, lambda: [_ENDINGS[ending]])
