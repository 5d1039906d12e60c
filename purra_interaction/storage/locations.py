"""From a path or a URL to a database."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from purra_interaction.domain.times import system_time
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage.database import Database
from purra_interaction.storage.sqlite import SqliteDatabase

Location = str | os.PathLike[str]

_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///([^?]*)")


def sqlite_path(location: Location) -> Path:
    text = os.fspath(location)
    if url := _SQLITE_URL.fullmatch(text):
        text = unquote(url[1])
    elif "://" in text:
        scheme = text.partition("://")[0]  # the rest may hold a password
        raise InvalidArgument(
            f"This {scheme}:// URL does not name a SQLite file. "
            "Give a path, or sqlite:///path with no options."
        )
    path = Path(os.path.expanduser(text))
    if text == ":memory:" or "\0" in text or not path.name:
        raise InvalidArgument(f"{text!r} does not name a file. Give a path, such as purra.db.")
    return path


def open_database(location: Location, clock: Callable[[], int] = system_time) -> Database:
    return SqliteDatabase(sqlite_path(location), clock, create=True)
