"""The HTTP clients that keep connections open from one model call to the next.

A connection belongs to the event loop that opened it, so each loop has its own client. To close it
in time, the client lives in an async generator: asyncio and trio both finish every open generator
just before their loop ends.
"""

import asyncio
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple

import anyio
import anyio.lowlevel
import httpx2

from purra_interaction.concurrency.shared_loop import SharedLoop

# No cap on connections: the caller decides how many calls are in flight.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)


class _Key(NamedTuple):
    pid: int  # a forked child must neither use nor close its parent's connections
    loop: object
    client_class: Any
    proxies: frozenset[tuple[str, str]]  # a client reads these only when it is made


_clients: dict[_Key, tuple[httpx2.AsyncClient, AsyncIterator[httpx2.AsyncClient]]] = {}


async def shared_client(client_class: type[httpx2.AsyncClient]) -> httpx2.AsyncClient:
    """This event loop's client of that class. It holds no key, and `aclose` leaves it open."""
    loop = anyio.lowlevel.current_token().native_token
    key = _Key(os.getpid(), loop, client_class, frozenset(urllib.request.getproxies().items()))
    if key not in _clients:
        _forget_closed_loops()
        lifetime = _open_until_the_loop_ends(key)
        _clients[key] = await anext(lifetime), lifetime  # no other task runs during this await
        if endless := SharedLoop.of_this_thread():
            endless.kept_open.append(_clients[key])
    return _clients[key][0]


async def _open_until_the_loop_ends(key: _Key) -> AsyncIterator[httpx2.AsyncClient]:
    client = _left_open(key.client_class)(
        verify=_ssl_context(),
        limits=_LIMITS,
        # A cookie set for one API key must not be sent with another.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )
    try:
        yield client
    finally:
        if key.pid == os.getpid():
            _clients.pop(key, None)
            with anyio.CancelScope(shield=True):
                await key.client_class.aclose(client)


@cache
def _left_open(client_class: Any) -> Any:
    class LeftOpen(client_class):  # type: ignore[misc]
        async def aclose(self) -> None:
            """Do nothing. An SDK's client calls this as it closes, after each model call."""

    return LeftOpen


def _forget_closed_loops() -> None:
    """A loop that is closed by hand finishes no generators. Let its sockets be collected."""
    for key in _clients.copy():
        if isinstance(key.loop, asyncio.AbstractEventLoop) and key.loop.is_closed():
            _clients.pop(key, None)


@cache
def _ssl_context() -> ssl.SSLContext:
    # Loading the trust store costs far more than all the rest of a client.
    return httpx2.create_ssl_context()
