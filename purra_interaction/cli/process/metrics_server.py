"""Serving metrics beside a worker, as its options and the environment say."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.log import log
from purra_interaction.cli.process.sign_in import People, given_token, sign_in_of
from purra_interaction.cli.process.web_server import HOST, check_extra
from purra_interaction.cli.process.worker import logging_to_stderr
from purra_interaction.errors import InvalidArgument

if TYPE_CHECKING:  # it needs the `web` extra, which a worker does not
    from purra_interaction.web.sign_in.settings import SignIn

MetricsPort = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="Serve /metrics here. 0 takes any free port."),
]
MetricsHost = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help=f"Where to listen for that. Else {HOST}.")
]


def metrics_sign_in(port: MetricsPort, host: MetricsHost, people: People) -> "SignIn | None":
    """None if no metrics are wanted. Call it before creating a database."""
    if port is None:
        if host is not None or people:
            raise InvalidArgument("--metrics-host and --people need --metrics-port too.")
        return None
    import purra_interaction.integrations.prometheus  # noqa: F401 - fails if its extra is missing

    check_extra()
    if not (people or given_token()):  # a token made here would change at every restart
        raise InvalidArgument(
            "Metrics need a token. Set PURRA_TOKEN, or give --people, as for `purra serve`."
        )
    return sign_in_of("metrics", people)


@contextmanager
def serving_metrics(
    store: ClarificationStore, sign_in: "SignIn | None", port: MetricsPort, host: MetricsHost
) -> Iterator[None]:
    if sign_in is None or port is None:
        yield
        return
    from purra_interaction.web.server import metrics_app, serving

    host = HOST if host is None else host
    with serving(metrics_app(store, sign_in), host, port, "--metrics-") as port:
        with logging_to_stderr():
            log.info("Metrics: http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
        yield
