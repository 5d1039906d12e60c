"""Arguments and options that several commands take."""

import getpass
import os
from typing import Annotated

import typer

from purra_interaction.cli.input.files import typed_text
from purra_interaction.domain.types.people import Person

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
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who you are. Else the OS user.")]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="ROLE", help="A role that you hold. May be repeated."),
]


def acting(by: str | None, roles: list[str] | None) -> Person:
    """Whoever --by and --role name. Nothing checks that: they can write the database anyway."""
    return Person(person(by), roles=[typed_text("--role", role) for role in roles or ()])


def person(by: str | None) -> str:
    if by is not None:
        return typed_text("--by", by)
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
