"""How people sign in to `purra serve`, as its options and the environment say."""

import os
import re
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from purra_interaction.admin.people import PeopleFile
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing
from purra_interaction.presentation import parsing

if TYPE_CHECKING:  # it needs the `web` extra, which --help does not
    from purra_interaction.web.sign_in.settings import Provider, SignIn

SESSION = "12h"
_LONGEST_SESSION = 365 * 24 * 3600
_ISSUER = re.compile(
    r"(https://([\w.-]+|\[[\da-f:]+\])|http://(localhost|127\.0\.0\.1|\[::1\]))(:\d+)?(/[^\s?#]*)?"
)

People = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Who may sign in, with what roles, in TOML.")
]
OidcIssuer = Annotated[
    str | None, typer.Option(metavar="URL", help="Sign in through this OpenID provider.")
]
OidcClientId = Annotated[
    str | None,
    typer.Option(metavar="ID", help="This server's id there. Set PURRA_OIDC_CLIENT_SECRET too."),
]
OidcRolesClaim = Annotated[
    str | None, typer.Option(metavar="NAME", help="The claim that has roles, such as groups.")
]
OidcScope = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Another scope to ask the provider for. Repeatable."),
]
Session = Annotated[str, typer.Option(metavar="TIME", help="How long a sign-in lasts.")]


def given_token() -> str:
    return os.environ.get("PURRA_TOKEN", "").strip()


def sign_in_of(
    by: str, people: People = None, provider: "Provider | None" = None, session: Session = SESSION
) -> "SignIn":
    """A shared token is made only if there is no other way in."""
    from purra_interaction.web.sign_in.settings import Shared, SignIn

    seconds = parsing.age("--session", session)
    if not 0 < seconds <= _LONGEST_SESSION:
        raise InvalidArgument("--session must be above zero, and at most 365d. Try 12h.")
    if provider and not (people or provider.roles_claim):
        raise InvalidArgument(
            "This would let in everyone who has an account with the provider. "
            "Say who may come in, with --people or --oidc-roles-claim."
        )
    token = given_token() or (None if people or provider else secrets.token_urlsafe(24))
    shared = Shared(token, by) if token else None
    return SignIn(shared, PeopleFile(people) if people else None, provider, seconds)


def provider_of(
    issuer: OidcIssuer, client_id: OidcClientId, roles_claim: OidcRolesClaim, scopes: OidcScope
) -> "Provider | None":
    from purra_interaction.web.sign_in.settings import Provider

    if issuer is None and not (client_id or roles_claim or scopes):
        return None
    if not (issuer and client_id):
        raise InvalidArgument("OpenID Connect needs both --oidc-issuer and --oidc-client-id.")
    if not _ISSUER.fullmatch(issuer) or "/.well-known/" in issuer:
        raise InvalidArgument(
            "--oidc-issuer must be the provider's https:// URL, without /.well-known/..., "
            "as in https://id.example.com/realms/staff. Only loopback may use http://."
        )
    # The secret has no option, since other users of the machine can see a command's arguments.
    if not (secret := os.environ.get("PURRA_OIDC_CLIENT_SECRET", "").strip()):
        raise InvalidArgument("Set PURRA_OIDC_CLIENT_SECRET to the secret that the provider gave.")
    with needing("oidc", "Signing in by OpenID Connect"):
        import purra_interaction.web.sign_in.oidc  # noqa: F401
    return Provider(issuer, client_id, secret, roles_claim, tuple(scopes or ()))
