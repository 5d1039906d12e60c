"""The kinds of store."""

from collections.abc import Callable
from datetime import datetime

from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.times import Duration, instant
from purra_interaction.domain.types.people import AllScopes
from purra_interaction.storage.engine import open
from purra_interaction.storage.engine.open import Location

Now = Callable[[], datetime]


class SqliteClarification(ClarificationStore):
    """A store in one SQLite file on a local disk, which any number of processes may share.

    Args:
        path: The file, or `sqlite:///path`. It is opened and migrated on first use.
        scope: The tenant's namespace, or `ALL_SCOPES`.
        lease: How long a frozen executor keeps its run. One that dies gives it up at once.
        create: False refuses a database that does not exist, instead of creating it.
        clock: For tests: a `purra_interaction.testing.Clock`.
    """

    def __init__(
        self,
        path: Location,
        scope: str | AllScopes = "default",
        lease: Duration = 30,
        *,
        create: bool = True,
        clock: Now | None = None,
    ) -> None:
        super().__init__(open.open_sqlite(path, _ticking(clock), create), scope, lease)


class PostgresClarification(ClarificationStore):
    """A store in PostgreSQL, for workers on many machines. It needs the extra `postgres`.

    Args:
        url: `postgresql://user:password@host/name`, with any of libpq's options.
        scope: The tenant's namespace, or `ALL_SCOPES`.
        lease: How long an executor that has died or frozen keeps its run.
        schema: Holds the tables, and is created if it is missing. The URL may give it instead,
            as `?schema=`. By default, the first on the role's search path.
        pool_size: The most connections for reading and writing. One more listens.
        create: False refuses a database that lacks the tables, instead of adding them.
        clock: For tests: a `purra_interaction.testing.Clock`, instead of the server's.
    """

    def __init__(
        self,
        url: str,
        scope: str | AllScopes = "default",
        lease: Duration = 30,
        schema: str | None = None,
        *,
        pool_size: int = open.POOL_SIZE,
        create: bool = True,
        clock: Now | None = None,
    ) -> None:
        database = open.open_postgres(url, _ticking(clock), create, schema, pool_size)
        super().__init__(database, scope, lease)


def open_store(
    path_or_url: Location,
    scope: str | AllScopes = "default",
    lease: Duration = 30,
    *,
    create: bool = True,
    clock: Now | None = None,
) -> ClarificationStore:
    """A `PostgresClarification` for a `postgresql://` URL, and otherwise a `SqliteClarification`.

    Like them, it connects and migrates on first use.
    """
    if open.is_postgres(path_or_url):
        return PostgresClarification(str(path_or_url), scope, lease, create=create, clock=clock)
    return SqliteClarification(path_or_url, scope, lease, create=create, clock=clock)


def _ticking(clock: Now | None) -> open.Now | None:
    return None if clock is None else lambda: instant(clock())
