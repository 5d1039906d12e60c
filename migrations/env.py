"""Runs the migrations on the library's connection, or on one of its own for the alembic command."""

import os
from contextlib import closing
from typing import Literal

import sqlalchemy as sa
from alembic import context
from alembic.util import CommandError

from purra_interaction.errors import PurraError
from purra_interaction.storage.engine.migrate import VERSION_TABLE
from purra_interaction.storage.engine.open import open_database
from purra_interaction.storage.tables import AnyText, declare_for_postgres, metadata


def ours(name: str | None, kind: str, parents: object) -> bool:
    return kind != "table" or name in metadata.tables


def render(kind: str, item: object, generating: object) -> str | Literal[False]:
    """Write our column type as a plain one: a migration must not import code that may change."""
    return "sa.Text()" if isinstance(item, AnyText) else False


def migrate(connection: sa.Connection) -> None:
    declare_for_postgres()
    context.configure(
        connection,
        target_metadata=metadata,
        version_table=VERSION_TABLE,
        include_name=ours,
        render_item=render,
        render_as_batch=True,
    )
    context.run_migrations()


def migrate_for_the_command() -> None:
    if context.is_offline_mode():
        raise CommandError("--sql is not supported: a migration must hold the write lock.")
    location = (
        context.get_x_argument(as_dictionary=True).get("db")
        or os.environ.get("PURRA_DB")
        or context.config.get_main_option("sqlalchemy.url", "purra.db")
    )
    try:
        with closing(open_database(location)) as database, database.migration() as connection:
            migrate(connection)
    except PurraError as error:
        raise CommandError(str(error)) from error  # which Alembic prints with no traceback


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    migrate_for_the_command()
