"""The token command."""

import secrets

from purra_interaction.admin.people import hash_token
from purra_interaction.cli.invocation import Invocation


def token(cli: Invocation) -> None:
    """Make one person's token for `serve --people`.

    It prints the token, which is kept nowhere, and the line to put in their table in the people
    file. That line has only a hash of it.
    """
    made = f"purra_{secrets.token_urlsafe(32)}"
    hashed = hash_token(made)
    lines = [
        "Give them this token. It is not shown again:",
        f"  {made}",
        "Put this line in their table in the people file, such as [people.alice]:",
        f'  token = "{hashed}"',
    ]
    cli.show({"token": made, "hash": hashed}, lambda: lines)
