"""Signing in with a token, knowing who sent a request, and signing out."""

from typing import Annotated
from urllib.parse import quote

import anyio
from anyio import to_thread
from fastapi import APIRouter, Depends, Query
from starlette.requests import Request
from starlette.responses import Response

from purra_interaction.admin.sessions import Proof, Sessions
from purra_interaction.api.store import ClarificationStore
from purra_interaction.domain.types.people import Person
from purra_interaction.web.pages.posted import TheForm
from purra_interaction.web.paths import is_api, redirect
from purra_interaction.web.rendering import page
from purra_interaction.web.sign_in.guesses import Guesses
from purra_interaction.web.sign_in.settings import SignIn

router = APIRouter()


class Authenticator:
    def __init__(self, store: ClarificationStore, settings: SignIn) -> None:
        self.settings, self._guesses = settings, Guesses()
        self._sessions = Sessions(store, settings.session_key, settings.session_seconds)

    async def authenticate(self, request: Request) -> Person | None:
        """A bearer token opens everything. A session opens pages, but not the API."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return await self.check_token(self.settings.proof_of(bearer.strip()))
        secret = request.cookies.get(_cookie(request))
        if not secret or is_api(request):
            return None
        proof = await self._sessions.find(secret)
        return await self.person_of(proof) if proof else None

    async def person_of(self, proof: Proof) -> Person | None:
        return await to_thread.run_sync(self.settings.person_of, proof)

    async def check_token(self, proof: Proof) -> Person | None:
        """As `person_of`, but slow to refuse when someone is guessing."""
        if (person := await self.person_of(proof)) is None:
            await anyio.sleep(self._guesses.wait_for(proof))
        return person

    async def start_session(self, request: Request, proof: Proof, target: str) -> Response:
        """Sign the browser in, and send it to `target`, a path and query that are URL-encoded."""
        await self._end_any(request)
        # One slash, then nothing that a browser could take for the start of another host.
        response = redirect(request, "/" + quote(target.lstrip("/"), "/?&=%+", errors="replace"))
        secret, secure = await self._sessions.start(proof), request.url.scheme == "https"
        response.set_cookie(_cookie(request), secret, httponly=True, secure=secure)
        return response

    async def end_session(self, request: Request) -> Response:
        await self._end_any(request)
        response = redirect(request, "/sign-in")
        response.delete_cookie(_cookie(request))
        return response

    async def _end_any(self, request: Request) -> None:
        if secret := request.cookies.get(_cookie(request)):
            await self._sessions.end(secret)


def _cookie(request: Request) -> str:
    return f"purra_{request.url.port or 'session'}"  # a browser sends it to every port of a host


async def _authenticator(request: Request) -> Authenticator:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator


TheAuthenticator = Annotated[Authenticator, Depends(_authenticator)]


@router.get("/sign-in")
async def sign_in_by_link(
    request: Request,
    auth: TheAuthenticator,
    token: str = "",
    target: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    return await _sign_in(request, auth, token, target)


@router.post("/sign-in")
async def sign_in(request: Request, auth: TheAuthenticator, form: TheForm) -> Response:
    return await _sign_in(request, auth, form.get("token", ""), form.get("next", "/"))


@router.post("/sign-out")
async def sign_out(request: Request, auth: TheAuthenticator) -> Response:
    return await auth.end_session(request)


async def _sign_in(request: Request, auth: Authenticator, token: str, target: str) -> Response:
    proof = auth.settings.proof_of(token.strip())
    if token.strip() and await auth.check_token(proof):
        return await auth.start_session(request, proof, target)
    return page(request, "sign_in.html", 401, path=target, wrong=bool(token))
