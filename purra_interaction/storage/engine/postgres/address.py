"""Where a PostgreSQL database is, and how to name it without its password."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from purra_interaction.errors import (
    InvalidArgument,
    LimitExceeded,
    PurraError,
    StorageError,
    UnreadableData,
)

_SCHEMA = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,62}")
# The timeouts detect a server that disappears without closing the connection. A URL can override.
_DEFAULTS = {
    "application_name": "purra",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# Only these options are shown, since a later libpq may add one that holds a secret.
_SHOWN = ("host", "hostaddr", "port", "dbname", "user", "service")
_MISPLACED = re.compile(r"(password|secret|_key)\s*=", re.IGNORECASE)
_FIXES = {
    "23": "This is a bug in purra-interaction. Please report it.",
    "25006": "It is read-only. Connect to the primary.",
    "3F000": "Name a schema that this role may use, with `schema=`.",
    "42501": "Grant this role the rights to the purra tables and their schema.",
    "42P01": "If its tables were dropped, restore a backup.",
    "53100": "Free some disk space on the server, and try again.",
    "55P03": "Look for a transaction that holds its locks.",
}


class Address:
    """A libpq URL, which may also have the option `schema=`. `name` is safe to show."""

    def __init__(self, url: str, schema: str | None) -> None:
        credentials, _, place = url.partition("://")[2].rpartition("@")
        user, (base, _, query) = credentials.partition(":")[0], place.partition("?")
        # libpq would take part of such a password for the host, and quote it in its errors.
        if "@" in credentials or "/" in credentials or "?" in user:
            raise _malformed()
        if _MISPLACED.search(credentials) or not url.isprintable():
            raise _malformed()
        options = [option for option in query.split("&") if option]
        named = [unquote(o.removeprefix("schema=")) for o in options if o.startswith("schema=")]
        self.schema = _one_schema(named if schema is None else [*named, schema])
        rest = "&".join(option for option in options if not option.startswith("schema="))
        self._options = _parse(f"postgresql://{credentials}@{base}?{rest}")
        added = f"{'&' if query else '?'}schema={schema}" if schema and not named else ""
        self.url = url.rstrip("?") + added if added else url

        public = [o for o in options if unquote(o.partition("=")[0]) in _SHOWN]
        public += [f"schema={quote(self.schema)}"] if self.schema else []
        self.name = f"postgresql://{user}{'@' * bool(user)}{base}"
        self.name += "?" * bool(public) + "&".join(public)

    def connect(self) -> psycopg.Connection[Any]:
        # The driver must prepare nothing, as it cannot tell whether there is a transaction pooler.
        options: dict[str, Any] = {**_DEFAULTS, **self._options, "client_encoding": "utf8"}
        try:
            return psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        except UnicodeError:  # from the resolver, which the driver lets through
            raise psycopg.OperationalError("the host's name is not valid") from None

    def unusable(self, cause: str, fix: str) -> StorageError:
        return StorageError(f"Cannot use the database {self.name}: {cause}. {fix}")

    def translate(self, error: psycopg.Error) -> PurraError:
        state = error.sqlstate or ""
        if isinstance(error, psycopg.errors.ProgramLimitExceeded) and error.diag.constraint_name:
            return LimitExceeded(
                "The scope and the conversation or preset id are together too long for "
                "PostgreSQL to index. Use fewer control characters or lone surrogates in them."
            )
        # The first line only: the details can quote a whole row.
        cause = " ".join(str(error).partition("\n")[0].split())[:240].rstrip(".")
        if isinstance(error, psycopg.DataError):  # unlike an outage, this fails at every try
            # Not its own message, which may quote the value.
            return UnreadableData(
                f"{self.name} refused a value ({type(error).__name__}). Run `purra db check`. If "
                "that finds no damage, this is a bug in purra-interaction. Please report it."
            )
        if isinstance(error, psycopg.OperationalError) and not state:
            return self.unusable(cause, "Check that the server runs, and the URL and password.")
        fix = _FIXES.get(state) or _FIXES.get(state[:2], "See the server's log, and try again.")
        return self.unusable(cause, fix)


def _parse(url: str) -> dict[str, Any]:
    # The driver's error quotes the URL with its password, so ours must not be chained to it.
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        # After a mistyped separator, a password is part of a value that errors would quote.
        quoted = " ".join(str(value) for name, value in options.items() if "password" not in name)
        if not _MISPLACED.search(quoted) and re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
            return options
    raise _malformed()


def _malformed() -> InvalidArgument:
    return InvalidArgument(
        "The PostgreSQL URL is malformed, or has an unknown option. Write it as "
        "postgresql://user:password@host:5432/name, with any @ / % or space in a value "
        "percent-encoded."
    )


def _one_schema(names: list[str]) -> str | None:
    if not all(isinstance(name, str) and _SCHEMA.fullmatch(name) for name in names):
        # The error leaves the name out: in a mistyped URL it may include the password.
        raise InvalidArgument("That is no schema name. Use up to 63 letters, digits, `_` or `-`.")
    if len(set(names)) > 1:
        raise InvalidArgument(f"Both {names[0]!r} and {names[-1]!r} are given as schema. Drop one.")
    return names[0] if names else None
