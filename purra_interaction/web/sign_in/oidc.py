"""Signing in by OpenID Connect. Authlib does the protocol: state, nonce, PKCE and signatures."""

import hmac
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from fastapi import FastAPI, Query
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from purra_interaction.admin.sessions import OpenIdAccount
from purra_interaction.base.limits import NAME_LENGTH
from purra_interaction.base.log import log
from purra_interaction.web.rendering import page
from purra_interaction.web.sign_in.routes import TheAuthenticator
from purra_interaction.web.sign_in.settings import Provider, SignIn

Claims = Mapping[str, Any]

_ATTEMPT_SECONDS = 900  # how long someone may take at the provider
_LONGEST_TARGET = 2400  # it waits in a cookie, and a browser drops one of over 4 KB
_TIMEOUT = 10  # seconds, for each request to the provider


def add_routes(app: FastAPI, provider: Provider) -> None:
    client = _client_of(provider)
    # This cookie only ties an attempt to the browser that began it. It signs nobody in.
    key = hmac.new(provider.client_secret.encode(), b"purra sign-in attempt", "sha256").hexdigest()
    app.add_middleware(SessionMiddleware, key, "purra_oidc", _ATTEMPT_SECONDS, "/sign-in/oidc")

    @app.get("/sign-in/oidc", include_in_schema=False)
    async def leave(
        request: Request, target: Annotated[str, Query(alias="next")] = "/"
    ) -> Response:
        target = target if len(json.dumps(target)) <= _LONGEST_TARGET else "/"
        back = str(request.url_for("come_back"))
        try:
            with _asking_provider():
                attempt = await client.create_authorization_url(back)
        except HTTPException as refusal:
            return _try_again(request, refusal, target)
        provider_page = attempt.pop("url")  # not needed again, and the cookie has little room
        await client.save_authorize_data(request, redirect_uri=back, target=target, **attempt)
        return RedirectResponse(provider_page, 303)

    @app.get("/sign-in/oidc/callback", include_in_schema=False)
    async def come_back(request: Request, auth: TheAuthenticator, state: str = "") -> Response:
        attempt = await client.framework.get_state_data(request.session, state)
        target = attempt["target"] if attempt else "/"
        try:
            if not attempt:
                raise HTTPException(400, "That sign-in is used up, too old, or another browser's.")
            with _asking_provider():
                account = account_of(await _claims(client, request), provider.roles_claim)
            if await auth.person_of(account) is None:
                raise HTTPException(403, _why_not(account, auth.settings))
        except HTTPException as refusal:
            return _try_again(request, refusal, target)
        return await auth.start_session(request, account, target)


def account_of(sources: Sequence[Claims], roles_claim: str | None) -> OpenIdAccount:
    """Read the ID token's claims, and then those of the UserInfo endpoint."""
    subject = sources[0]["sub"]
    if not _is_name(subject):
        raise ValueError("its `sub` claim is not a short string")
    # An address counts only if the very source that gives it says that it is verified.
    emails = (claims.get("email") for claims in sources if claims.get("email_verified") is True)
    roles = [role for claims in sources for role in _roles(claims, roles_claim)]
    return OpenIdAccount(subject, next(filter(_is_name, emails), None), tuple(sorted({*roles})))


def _roles(claims: Claims, name: str | None) -> list[str]:
    """A claim's own name may have dots, as a URL does. Otherwise dots lead into nested claims."""
    if name is None:
        return []
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return list(filter(_is_name, value if isinstance(value, list) else [value]))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= NAME_LENGTH


def _client_of(provider: Provider) -> StarletteOAuth2App:
    scope = " ".join(["openid", "email", "profile", *provider.scopes])
    client: StarletteOAuth2App = OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": _TIMEOUT},
    )
    return client


async def _claims(client: StarletteOAuth2App, request: Request) -> list[Claims]:
    token = await client.authorize_access_token(request)
    if "id_token" not in token:
        raise ValueError("it sent no ID token")
    sources: list[Claims] = [token["userinfo"]]
    # A strict provider leaves the address and the roles out of the ID token.
    if "userinfo_endpoint" in client.server_metadata:
        sources.append(await client.userinfo(token=token))
    return sources


@contextmanager
def _asking_provider() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, httpx2.HTTPError, ValueError) as error:
        log.warning("A sign-in by OpenID Connect failed: %r", error)
        if isinstance(error, AuthlibBaseError) and error.error == "access_denied":
            raise HTTPException(403, "The sign-in was declined at the provider.") from None
        detail = "The provider could not sign you in. The server's log has the cause."
        raise HTTPException(502, detail) from None


def _why_not(account: OpenIdAccount, settings: SignIn) -> str:
    if settings.people is None:
        return "The provider gives you no role. Ask whoever runs it for one."
    address = account.verified_email or "no verified address"
    return (
        f"You are not in this inbox's people file. Ask whoever runs it to add you: "
        f"you have the subject {account.subject} and {address}."
    )


def _try_again(request: Request, refusal: HTTPException, target: str) -> Response:
    return page(request, "sign_in.html", refusal.status_code, path=target, refusal=refusal.detail)
