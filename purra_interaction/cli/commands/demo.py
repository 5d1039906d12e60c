"""The demo command."""

from typing import Annotated

import typer

from purra_interaction.cli.invocation import Invocation
from purra_interaction.errors import InvalidArgument


def demo(
    cli: Invocation,
    web: Annotated[bool, typer.Option("--web", help="Open a web inbox with work in it.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="With --web. 0 takes any free port.")
    ] = 0,
) -> None:
    """Take a tour. It needs no API key.

    The model is scripted; the processes and the database are real. The database is a temporary
    one unless --db is given: PURRA_DB is ignored.
    """
    if port and not web:
        raise InvalidArgument("--port is for the web inbox. Add --web.")
    if web:
        from purra_interaction.cli.demo.web import open_inbox

        open_inbox(cli, port)
    else:
        from purra_interaction.cli.demo.tour import tour

        tour(cli)
