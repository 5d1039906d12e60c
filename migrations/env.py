"""Runs the migrations on the library's connection, or on one of its own for the alembic command."""

import os
from typing import Literal

import sqlalchemy as sa
from alembic import context

from purra_interaction.storage.locations import open_database
from purra_interaction.storage.migrate import VERSION_TABLE
from purra_interaction.storage.tables import AnyText, metadata


def ours(name: str | None, kind: str, parents: object) -> bool:
    return kind != "table" or name in metadata.tables


def render(kind: str, item: object, generating: object) -> str | Literal[False]:
    """A migration must not import from the package, which goes on changing."""
    return "sa.Text()" if isinstance(item, AnyText) else False


def migrate(connection: sa.Connection) -> None:
    context.configure(
        connection,
        target_metadata=metadata,
        version_table=VERSION_TABLE,
        include_name=ours,
        render_item=render,
        render_as_batch=True,
    )
    context.run_migrations()


if connection := context.config.attributes.get("connection"):
    migrate(connection)
else:
    location = (
        context.get_x_argument(as_dictionary=True).get("db")
        or os.environ.get("PURRA_DB")
        or context.config.get_main_option("sqlalchemy.url", "purra.db")
    )
    with open_database(location).migration() as connection:
        migrate(connection)
