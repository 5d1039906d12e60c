"""The web inbox as a process: its token, its link, and waiting for its end."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from purra_interaction.api.store import ClarificationStore
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.process.worker import logging_to_stderr
from purra_interaction.concurrency.shared_loop import LONGEST_SLEEP
from purra_interaction.errors import InvalidArgument

HOST = "127.0.0.1"
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # each wildcard address, and its loopback


def check_extra() -> None:
    """Fail if the `web` extra is missing. Call it before creating a database."""
    import purra_interaction.web  # noqa: F401


@contextmanager
def listening(
    cli: Invocation, store: ClarificationStore, host: str, port: int, names: Sequence[str], by: str
) -> Iterator[str]:
    """Serve during the block. It prints and yields the link to the inbox."""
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


def wait_for_signal() -> None:
    """Block until SIGTERM or Ctrl-C. This is for a server with no worker to handle the signals."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with logging_to_stderr(), suppress(KeyboardInterrupt):
        while True:
            threading.Event().wait(LONGEST_SLEEP)
    signal.signal(signal.SIGTERM, before)
