"""The serve command."""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Annotated

import anyio
import typer

from purra_interaction.api.store import ClarificationStore
from purra_interaction.api.worker import Worker
from purra_interaction.cli.apps import load_agent
from purra_interaction.cli.commands.worker import open_for
from purra_interaction.cli.invocation import Invocation, name_of
from purra_interaction.cli.leaving import LONGEST_SLEEP
from purra_interaction.cli.options import By, person
from purra_interaction.cli.working import Shift, logging_to_stderr
from purra_interaction.errors import InvalidArgument

HOST, PORT, GRACE = "127.0.0.1", 8400, 30.0
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # and a way to reach it from here


def serve(
    cli: Invocation,
    apps: Annotated[
        list[str] | None,
        typer.Argument(metavar="[APP]...", help="Also run a worker for these agents."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = PORT,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name that people reach it by. Repeatable."),
    ] = None,
    by: By = None,
) -> None:
    """Serve the web inbox and the HTTP API.

    Every visitor needs the token: PURRA_TOKEN, or else one that is made and printed. With no APP
    it only stores decisions, and the runs wait for a worker.
    """
    agents = [load_agent(app) for app in apps or ()]
    check_extra()
    store = open_for(cli, agents) if agents else cli.open()
    anyio.run(store.__aenter__)
    worker = Worker(agents, store) if agents else None
    with listening(cli, store, host, port, allow_host or (), person(by)):
        work(worker, store)


def check_extra() -> None:
    """Before a database is created for nothing."""
    import purra_interaction.web  # noqa: F401


@contextmanager
def listening(
    cli: Invocation, store: ClarificationStore, host: str, port: int, names: Sequence[str], by: str
) -> Iterator[str]:
    """Serve during the block. It prints, and yields, the link that leads in."""
    from purra_interaction.web.server import serving, token_app

    if not host:
        raise InvalidArgument("--host is empty. For every interface, give 0.0.0.0.")
    given = os.environ.get("PURRA_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    here = _EVERYWHERE.get(host, host)
    here = f"[{here}]" if ":" in here else here
    with serving(token_app(store, token, by, [here, *names]), host, port) as port:
        url = f"http://{here}:{port}/"
        link = url if given else f"{url}sign-in?token={token}"
        lines = [f"Inbox: {link}", f"Token: {'as in PURRA_TOKEN' if given else token}"]
        cli.show({"url": url, "token": None if given else token}, lambda: lines)
        if not here.startswith(("127.", "[::1]", "localhost")) or host in _EVERYWHERE:
            cli.advise("Other machines can reach this, over plain HTTP. Put a TLS proxy before it.")
        yield link


def work(worker: Worker | None, store: ClarificationStore) -> None:
    """Until SIGTERM or Ctrl-C."""
    with logging_to_stderr(), redirect_stdout(sys.stderr):
        if worker:
            Shift(worker, False, GRACE).work(f"Executing the runs of {name_of(store)}")
            return
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            while True:
                threading.Event().wait(LONGEST_SLEEP)
        signal.signal(signal.SIGTERM, before)
