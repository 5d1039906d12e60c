"""Brings a database to this release's schema, and decides whether a newer schema can be used.

The version table has one row: the schema's revision, and the oldest revision whose code may use
the database. A migration that only adds leaves the second as it is, so older processes work on.
"""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from purra_interaction.errors import NewerData, StorageError

VERSION_TABLE = "purra_alembic_version"  # not Alembic's default: the application may use that
REVISIONS = ("0001", "0002")  # oldest first
SHUT_OUT = ("0001",)  # the revisions whose code cannot use this release's schema

# Alembic keeps its state in module globals, so it is not thread-safe even across databases.
_alembic = threading.Lock()


class Version(NamedTuple):
    revision: str | None = None  # None if the database has none of our tables
    oldest_revision: str | None = None  # None before 0002


def stored_version(connection: Any) -> Version:
    # Not by name, since schema 0001 has only the first column.
    rows = connection.execute(f"SELECT * FROM {VERSION_TABLE}").fetchall()
    return Version(*rows[0][:2]) if rows else Version()


def is_behind(found: Version, database: str, create: bool) -> bool:
    """Whether the database needs migrating. Raises if this release may not use it."""
    if found.revision is None and not create:
        raise StorageError(
            f"{database} is not a purra database. "
            "Check its name, or add the tables with `purra db upgrade`."
        )
    refuse_incompatible(found, database)
    return found.revision is None or is_older(found.revision)


def is_older(revision: str | None) -> bool:
    return revision in REVISIONS[:-1]


def is_newer(revision: str | None) -> bool:
    return revision is not None and revision not in REVISIONS


def refuse_incompatible(found: Version, database: str) -> None:
    """Refuse a newer schema, unless it records that this release can still work on it."""
    if found.oldest_revision not in REVISIONS:
        refuse_newer(found, database)


def refuse_newer(found: Version, database: str) -> None:
    """Refuse any newer schema. This is for work that must know every table and column."""
    if is_newer(found.revision):
        raise NewerData(
            f"{database} has schema {found.revision!r}, which is newer than this release's "
            f"{REVISIONS[-1]!r}. Upgrade purra-interaction."
        )


def refuse_while_executing(
    connection: Any, database: str, now: int, is_dead: Callable[[str], bool] = lambda owner: False
) -> None:
    """Refuse to migrate under a live lease whose holder could then not store its call's result.

    Call it with every writer locked out, so that no lease can be claimed before the migration.
    """
    leases = connection.execute(
        "SELECT id, owner, runnable_at FROM purra_runs"
        " WHERE runnable_at IS NOT NULL AND owner IS NOT NULL ORDER BY num"
    ).fetchall()
    live = [run for run, owner, until in leases if until > now and not is_dead(owner)]
    if live:
        more = f" and {len(live) - 1} more" if live[1:] else ""
        raise StorageError(
            f"Cannot upgrade {database} yet: an older release is executing {live[0]}{more}, and "
            "could not store the results afterwards. Nothing was changed. Stop that release's "
            "workers with SIGTERM, and try again. If one has died, wait for its lease to lapse."
        )


def scripts() -> Path:
    """The wheel's copy of the migrations, or the repository's in an editable install."""
    package = Path(__file__).parents[2]
    shipped = package / "_migrations"
    return shipped if shipped.is_dir() else package.parent / "migrations"


def upgrade(connection: sa.Connection) -> None:
    """Migrate in the caller's transaction, which must exclude every other process."""
    from alembic import command  # here, as it is slow to import and seldom needed
    from alembic.config import Config
    from alembic.runtime.migration import MigrationContext
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts()).replace("%", "%%"))
    with _alembic:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        if is_newer(context.get_current_revision()):
            return  # for example, a newer release migrated it while this one waited for the lock
        try:
            command.upgrade(config, "head")
        except CommandError as error:  # the scripts are missing
            raise StorageError(f"Cannot migrate: {error}. Reinstall purra-interaction.") from error
