"""Interactions that Slack posts over HTTP, signed."""

import json
from collections.abc import Awaitable, Callable, MutableMapping
from functools import partial
from typing import Any
from urllib.parse import parse_qs

from slack_sdk.signature import SignatureVerifier

from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.base.limits import PAYLOAD_BYTES
from purra_interaction.integrations.slack import payloads
from purra_interaction.integrations.slack.interactions import Interactions

_Event = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Event]]
_Send = Callable[[_Event], Awaitable[None]]


class Endpoint:
    """An ASGI app that needs no web framework. It reads nothing that Slack has not signed."""

    def __init__(self, interactions: Interactions, signing_secret: str) -> None:
        self._interactions, self._verifier = interactions, SignatureVerifier(signing_secret)

    async def __call__(self, scope: _Event, receive: _Receive, send: _Send) -> None:
        if scope["type"] == "http":
            await self._serve(scope, receive, send)

    async def _serve(self, scope: _Event, receive: _Receive, send: _Send) -> None:
        if scope["method"] != "POST":
            return await _respond(send, 405, {"error": "Slack posts its interactions here."})
        if (body := await _body(receive)) is None:
            return await _respond(send, 413, {"error": "The body is too large."})
        headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]}
        if not self._is_signed(body, headers):
            fault = "The signature is wrong or over 5 minutes old. Check the secret and the clock."
            return await _respond(send, 401, {"error": fault})
        try:
            sent = payloads.read(json.loads(parse_qs(body.decode())["payload"][0]))
        except (KeyError, ValueError, RecursionError):
            return await _respond(send, 400, {"error": "This is not a Slack interaction."})
        return await self._interactions.handle(sent, partial(_respond, send, 200))

    def _is_signed(self, body: bytes, headers: dict[str, str]) -> bool:
        try:
            return self._verifier.is_valid_request(body, headers)
        except OverflowError:  # a timestamp that is too large for a float
            return False


async def _body(receive: _Receive) -> bytes | None:
    """None if it is too large."""
    body = bytearray()
    while len(body) <= PAYLOAD_BYTES:
        event = await receive()
        body += event.get("body", b"")
        if not event.get("more_body"):
            break
    return bytes(body) if len(body) <= PAYLOAD_BYTES else None


async def _respond(send: _Send, status: int, content: Json | None) -> None:
    body = b"" if content is None else dumps(content).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
