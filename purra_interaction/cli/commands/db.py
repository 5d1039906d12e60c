"""Upkeep of the database."""

import anyio

from purra_interaction.cli.invocation import Invocation, name_of
from purra_interaction.storage.migrate import REVISIONS


def upgrade(cli: Invocation) -> None:
    """Create the database, or bring it to this release's schema."""
    store = cli.open(create=True)
    anyio.run(store.__aenter__)
    name, schema = name_of(store), REVISIONS[-1]
    cli.show({"db": name, "schema": schema}, lambda: [f"{name} is up to date (schema {schema})."])
