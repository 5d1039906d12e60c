"""The kinds of store."""

from collections.abc import Callable
from datetime import datetime

from purra_interaction.api.store import AllScopes, ClarificationStore
from purra_interaction.domain.times import Duration, instant, system_time
from purra_interaction.storage.locations import Location, sqlite_path
from purra_interaction.storage.sqlite import SqliteDatabase

Now = Callable[[], datetime]


class SqliteClarification(ClarificationStore):
    """A store in one SQLite file on a local disk, which any number of processes may share.

    Args:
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
        now = system_time if clock is None else lambda: instant(clock())
        super().__init__(SqliteDatabase(sqlite_path(path), now, create), scope, lease)


def open_store(
    location: Location,
    scope: str | AllScopes = "default",
    lease: Duration = 30,
    *,
    create: bool = True,
    clock: Now | None = None,
) -> ClarificationStore:
    """The store for a path or a URL. It connects and migrates on first use."""
    return SqliteClarification(location, scope, lease, create=create, clock=clock)
