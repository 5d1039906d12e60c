"""Arguments and options that several commands take."""

import getpass
import os
from typing import Annotated

import typer

from purra_interaction.cli.input.files import typed_text

RequestId = Annotated[str, typer.Argument(metavar="ID", help="A request's id, or its start.")]
AnyId = Annotated[str, typer.Argument(metavar="ID", help="A request's or run's id, or its start.")]
App = Annotated[str, typer.Argument(metavar="APP", help="module:agent or file.py:agent.")]
Concurrency = Annotated[
    int, typer.Option(min=1, metavar="N", help="How many runs the worker executes at once.")
]
Grace = Annotated[
    str, typer.Option(metavar="TIME", help="How long running calls get after a signal.")
]

Key = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="An idempotency key. By default it comes from the payload."),
]
Revision = Annotated[
    int | None, typer.Option(metavar="N", help="Refuse unless the request is at this revision.")
]
By = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who decides, for the log. Else the OS user.")
]


def person(by: str | None) -> str:
    if by is not None:
        return typed_text("--by", by)
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
