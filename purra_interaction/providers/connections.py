"""The clients that keep connections open from one model call to the next.

A call borrows a client and has it to itself. One client for all would go through every connection
in its pool twice a call, which costs more than the call once dozens are in flight.

A connection belongs to the event loop that opened it, so each loop has its own clients. To close
them in time, they live in an async generator: asyncio and trio both finish every open generator
just before their loop ends.
"""

import asyncio
import os
import ssl
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from time import monotonic
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel
import httpx2

from purra_interaction.concurrency.shared_loop import SharedLoop

_KEEP_IDLE = 30  # seconds
_PROXY_VARIABLES = [
    case(f"{name}_proxy")
    for name in ("http", "https", "all", "no")
    for case in (str.lower, str.upper)
]

_Client = AbstractAsyncContextManager[Any]
C = TypeVar("C", bound=_Client)


class Borrowed(Generic[C]):
    """An idle client of this loop and `kind`, or else a new one from `make`, already entered."""

    def __init__(self, kind: Hashable, make: Callable[[], C]) -> None:
        self._kind, self._make = kind, make

    async def __aenter__(self) -> C:
        self._clients = await _clients_of_this_loop()
        self._client: C = await self._clients.take(self._kind, self._make)
        return self._client

    async def __aexit__(self, *_: object) -> None:
        self._clients.give_back(self._kind, self._client)


def http_client(client_class: Any, base_url: str | None) -> Borrowed[httpx2.AsyncClient]:
    """A client of an SDK's own class. It holds no key, and `aclose` leaves it open."""

    def make() -> httpx2.AsyncClient:
        client: httpx2.AsyncClient = _left_open(client_class)(
            verify=_ssl_context(),
            limits=httpx2.Limits(keepalive_expiry=_KEEP_IDLE),
            # A cookie set for one API key must not be sent with another.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        return client

    proxies = map(os.environ.get, _PROXY_VARIABLES)  # a client reads these only when it is made
    return Borrowed((client_class, base_url, *proxies), make)


class _Clients:
    """Those of one event loop."""

    def __init__(self) -> None:
        self._open: dict[int, _Client] = {}
        self._idle: dict[Hashable, deque[tuple[float, Any]]] = {}  # since when; the oldest first

    async def take(self, kind: Hashable, make: Callable[[], _Client]) -> Any:
        for unused in self._long_idle():
            await self._close(unused)
        if idle := self._idle.get(kind):
            return idle.pop()[1]
        client = make()
        await client.__aenter__()
        self._open[id(client)] = client
        return client

    def give_back(self, kind: Hashable, client: _Client) -> None:
        self._idle.setdefault(kind, deque()).append((monotonic(), client))

    async def close(self) -> None:
        for client in list(self._open.values()):
            await self._close(client)

    def _long_idle(self) -> list[_Client]:
        found, limit = [], monotonic() - _KEEP_IDLE
        for kind, idle in list(self._idle.items()):
            while idle and idle[0][0] < limit:
                found.append(idle.popleft()[1])
            if not idle:
                del self._idle[kind]
        return found

    async def _close(self, client: _Client) -> None:
        with anyio.CancelScope(shield=True):
            await client.__aexit__(None, None, None)
        self._open.pop(id(client), None)


# By process and loop: a forked child must neither use nor close its parent's connections.
_by_loop: dict[tuple[int, object], tuple[_Clients, AsyncIterator[_Clients]]] = {}


async def _clients_of_this_loop() -> _Clients:
    key = os.getpid(), anyio.lowlevel.current_token().native_token
    if key not in _by_loop:
        _forget_closed_loops()
        lifetime = _open_until_the_loop_ends(*key)
        _by_loop[key] = await anext(lifetime), lifetime  # no other task runs during this await
        if endless := SharedLoop.of_this_thread():
            endless.kept_open.append(_by_loop[key])
    return _by_loop[key][0]


async def _open_until_the_loop_ends(pid: int, loop: object) -> AsyncIterator[_Clients]:
    clients = _Clients()
    try:
        yield clients
    finally:
        if pid == os.getpid():
            _by_loop.pop((pid, loop), None)
            await clients.close()


def _forget_closed_loops() -> None:
    """A loop that is closed by hand finishes no generators. Let its sockets be collected."""
    for pid, loop in _by_loop.copy():
        if isinstance(loop, asyncio.AbstractEventLoop) and loop.is_closed():
            _by_loop.pop((pid, loop), None)


@cache
def _left_open(client_class: Any) -> Any:
    class LeftOpen(client_class):  # type: ignore[misc]
        async def aclose(self) -> None:
            """Do nothing. An SDK's client calls this as it closes, after each model call."""

    return LeftOpen


@cache
def _ssl_context() -> ssl.SSLContext:
    # Loading the trust store costs far more than all the rest of a client.
    return httpx2.create_ssl_context()
