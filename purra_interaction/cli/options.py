"""Arguments and options that several commands take."""

import getpass
import os
from datetime import datetime
from typing import Annotated, TypedDict

import typer

from purra_interaction.cli.input.files import typed_text
from purra_interaction.domain.types.people import ALL_SCOPES, Person
from purra_interaction.domain.types.requests import Risk
from purra_interaction.domain.types.states import RequestKind
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import parsing

RequestId = Annotated[str, typer.Argument(metavar="ID", help="A request's id, or its start.")]
RequestIds = Annotated[
    list[str] | None, typer.Argument(metavar="ID", help="Requests' ids, or their starts.")
]
AnyIds = Annotated[
    list[str] | None, typer.Argument(metavar="ID", help="Requests' or runs' ids, or their starts.")
]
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

Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="Only with this label. May be repeated."),
]
Search = Annotated[
    list[str] | None,
    typer.Option(metavar="WORDS", help="Only with all these words, in any case. May be repeated."),
]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Only from then on: 2030-12-25, 2030-12-25T18:00Z or 7d."),
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", help="Only before then. Written as for --since.")
]
OfKind = Annotated[RequestKind | None, typer.Option(help="Only this kind.")]
OfRisk = Annotated[Risk | None, typer.Option(help="Only calls of this risk.")]
Yes = Annotated[bool, typer.Option("--yes", help="Act on what a filter matches without asking.")]


class Matching(TypedDict):
    """The keyword arguments that every list of the store takes."""

    labels: dict[str, str] | None
    search: str | None
    since: datetime | None
    until: datetime | None


def matching(
    labels: list[str] | None, search: list[str] | None, since: str | None, until: str | None
) -> Matching:
    return {
        "labels": labels_of(labels),
        "search": typed_text("--search", " ".join(search)) if search else None,
        "since": parsing.moment("--since", since),
        "until": parsing.moment("--until", until),
    }


def labels_of(pairs: list[str] | None) -> dict[str, str] | None:
    return parsing.labels("--label", (typed_text("--label", pair) for pair in pairs or ())) or None


def once(option: str, given: list[str] | None, fix: str) -> str | None:
    """An option is declared as a list so as to refuse a repeat. Otherwise the last would win."""
    if given and given[1:]:
        raise InvalidArgument(f"Give {option} once. {fix}")
    return typed_text(option, given[0]) if given else None


def acting(by: str | None, roles: list[str] | None) -> Person:
    """Whoever --by and --role name. Nothing checks that: they can write the database anyway."""
    return Person(person(by), ALL_SCOPES, [typed_text("--role", role) for role in roles or ()])


def person(by: str | None) -> str:
    if by is not None:
        return typed_text("--by", by)
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
