"""Standing permissions: listing and revoking them."""

from typing import Annotated, Literal

import typer

from purra_interaction.admin.inspect import name_of, resolve
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import By, person
from purra_interaction.cli.output.tables import hanging, table
from purra_interaction.domain.types.requests import Grant
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import formatting


def grants(
    cli: Invocation,
    verb: Annotated[
        Literal["revoke"] | None, typer.Argument(metavar="ACTION", help="Remove a grant.")
    ] = None,
    id: Annotated[
        str | None, typer.Argument(metavar="ID", help="A grant's id, or its start.")
    ] = None,
    by: By = None,
) -> None:
    """List the tools that are always allowed, or revoke a grant.

    `approve --remember always` makes one, and `grants revoke ID` removes it.
    """
    if verb and id is None:
        raise InvalidArgument(f"Say which grant to revoke. To list them: {cli.hint('grants')}")
    store = cli.open()
    if id is not None:
        grant = store.sync.revoke(resolve(store, id, "grant"), by=person(by))
        what = f"{grant.tool} of {grant.preset_id} needs approval again in the scope {grant.scope}"
        cli.show(to_json(grant), lambda: hanging(f"{grant.id} ", f"revoked: {what}"))
        return
    found = store.sync.grants()
    cli.show(to_json(found), lambda: _table(found) if found else [])
    if not found:
        cli.advise(f"No {'matching ' if cli.scope else ''}grants in {name_of(store)}.")


def _table(found: list[Grant]) -> list[str]:
    rows = [
        {
            "ID": grant.id,
            "AGE": formatting.age(grant.created_at),
            "BY": grant.granted_by or "",
            "SCOPE": grant.scope,
            "AGENT": grant.preset_id,
            "TOOL": grant.tool,
        }
        for grant in found
    ]
    return table(rows, elastic=("BY", "SCOPE", "AGENT", "TOOL"))
