"""Opens the database that a path or a URL names."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from purra_interaction.base.limits import check_count
from purra_interaction.base.times import system_time
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.sqlite.database import SqliteDatabase

Location = str | os.PathLike[str]
Now = Callable[[], int]

POOL_SIZE = 8

_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///([^?]*)")
_POSTGRES_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)


def is_postgres(location: Location) -> bool:
    return isinstance(location, str) and _POSTGRES_URL.match(location) is not None


def open_database(location: Location) -> Database:
    return open_postgres(str(location)) if is_postgres(location) else open_sqlite(location)


def open_sqlite(location: Location, clock: Now | None = None, create: bool = True) -> Database:
    return SqliteDatabase(_sqlite_path(location), clock or system_time, create)


def open_postgres(
    url: str,
    clock: Now | None = None,
    create: bool = True,
    schema: str | None = None,
    pool_size: int = POOL_SIZE,
) -> Database:
    if not is_postgres(url):
        raise InvalidArgument("A PostgreSQL URL must begin with postgresql://.")
    if check_count("pool_size", pool_size) < 2:
        raise InvalidArgument("`pool_size` must be at least 2: one to read and one to write.")
    with needing("postgres", "PostgreSQL"):
        from purra_interaction.storage.engine.postgres.address import Address
        from purra_interaction.storage.engine.postgres.database import PostgresDatabase
    return PostgresDatabase(Address(url, schema), pool_size, clock, create)


def _sqlite_path(location: Location) -> Path:
    text = os.fspath(location)
    if url := _SQLITE_URL.fullmatch(text):
        text = unquote(url[1])
    elif re.search(r"://|^\w[\w+]*:/?[^/]*:.*@|^[^/]*:[^/]*@|\bpassword\s*=", text):
        # The error leaves the URL out, since it may hold a password.
        raise InvalidArgument(
            "This URL does not name a SQLite file. Give a path, sqlite:///path with no options, "
            "or for PostgreSQL postgresql://user:password@host/name."
        )
    path = Path(os.path.expanduser(text))
    if text == ":memory:" or "\0" in text or not path.name:
        raise InvalidArgument(f"{text!r} does not name a file. Give a path, such as purra.db.")
    return path
