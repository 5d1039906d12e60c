"""Brings a database to today's schema. Alembic is imported only when there is work for it."""

import threading
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from purra_interaction.errors import StorageError

VERSION_TABLE = "purra_alembic_version"  # not Alembic's default: the application may use that
REVISIONS = ("0001",)  # oldest first

# Alembic keeps its state in module globals, so it is not thread-safe even across databases.
_alembic = threading.Lock()


def stored_version(connection: Any) -> str | None:
    rows = connection.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchall()
    return str(rows[0][0]) if rows else None


def is_behind(found: str | None, database: str, create: bool) -> bool:
    if found is None and not create:
        raise StorageError(
            f"{database} is not a purra database. "
            "Check its name, or add the tables with `purra db upgrade`."
        )
    refuse_newer(found, database)
    return found != REVISIONS[-1]


def refuse_newer(found: str | None, database: str) -> None:
    if found is not None and found not in REVISIONS:
        raise StorageError(
            f"{database} has schema {found!r}, which is newer than this release's "
            f"{REVISIONS[-1]!r}. Upgrade purra-interaction."
        )


def scripts() -> Path:
    """The wheel's copy of the migrations, or the repository's in an editable install."""
    package = Path(__file__).parents[2]
    shipped = package / "_migrations"
    return shipped if shipped.is_dir() else package.parent / "migrations"


def upgrade(connection: sa.Connection) -> None:
    """Migrate in the caller's transaction, which must exclude every other process."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts()).replace("%", "%%"))
    with _alembic:
        try:
            command.upgrade(config, "head")
        except CommandError as error:  # the scripts are missing
            raise StorageError(f"Cannot migrate: {error}. Reinstall purra-interaction.") from error
