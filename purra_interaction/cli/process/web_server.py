"""The web inbox as a process: its token, its link, and waiting for its end."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from purra_interaction.api.store import ClarificationStore
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.process.sign_in import given_token
from purra_interaction.cli.process.slack_app import Routes
from purra_interaction.cli.process.worker import logging_to_stderr
from purra_interaction.concurrency.shared_loop import LONGEST_SLEEP

if TYPE_CHECKING:
    from purra_interaction.web.sign_in.settings import SignIn

HOST = "127.0.0.1"
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # each wildcard address, and its loopback


def check_extra() -> None:
    """Fail if the `web` extra is missing. Call it before creating a database."""
    import purra_interaction.web  # noqa: F401


@contextmanager
def listening(
    cli: Invocation,
    store: ClarificationStore,
    host: str,
    port: int,
    names: Sequence[str],
    sign_in: "SignIn",
    signed_routes: Routes | None = None,
) -> Iterator[str]:
    """Serve during the block. It prints and yields the link to the inbox."""
    from purra_interaction.web.server import SignedRoutes, server_app, serving

    made = sign_in.shared.token if sign_in.shared and not given_token() else None
    here = _EVERYWHERE.get(host, host)
    here = f"[{here}]" if ":" in here else here
    app = server_app(store, sign_in, [here, *names])
    if signed_routes:
        app.add_middleware(SignedRoutes, signed_routes)
    with serving(app, host, port) as port:
        url = f"http://{here}:{port}/"
        link = f"{url}sign-in?token={made}" if made else url
        cli.show({"url": url, "token": made}, lambda: [f"Inbox: {link}", *_ways_in(sign_in, made)])
        if not here.startswith(("127.", "[::1]", "localhost")) or host in _EVERYWHERE:
            cli.advise("Other machines can reach this, over plain HTTP. Put a TLS proxy before it.")
        yield link


def _ways_in(sign_in: "SignIn", made: str | None) -> Iterator[str]:
    if sign_in.shared:
        yield f"Token: {made or 'as in PURRA_TOKEN'}"
    if sign_in.people:
        yield f"People: {sign_in.people.path}"
    if sign_in.provider:
        yield f"OpenID provider: {sign_in.provider.issuer}"


def wait_for_signal() -> None:
    """Block until SIGTERM or Ctrl-C. This is for a server with no worker to handle the signals."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with logging_to_stderr(), suppress(KeyboardInterrupt):
        while True:
            threading.Event().wait(LONGEST_SLEEP)
    signal.signal(signal.SIGTERM, before)
