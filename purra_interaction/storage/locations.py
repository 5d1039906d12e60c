"""From a path or a URL to a database."""

import os
from collections.abc import Callable
from pathlib import Path

from purra_interaction.domain.times import system_time
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage.database import Database
from purra_interaction.storage.sqlite import SqliteDatabase

Location = str | os.PathLike[str]


def sqlite_path(location: Location) -> Path:
    text = os.fspath(location).removeprefix("sqlite:///")
    if "://" in text:
        scheme = text.partition("://")[0]
        raise InvalidArgument(f"A {scheme}:// URL is not a SQLite file. Give the file's path.")
    if text in ("", ":memory:") or "\0" in text:
        raise InvalidArgument(
            f"{text!r} is not a file, so it cannot outlive a process. Give a path."
        )
    return Path(text).expanduser()


def open_database(location: Location, clock: Callable[[], int] = system_time) -> Database:
    return SqliteDatabase(sqlite_path(location), clock, create=True)
