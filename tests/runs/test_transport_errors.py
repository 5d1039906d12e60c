"""A gated call whose request may have arrived is for a person to reconcile."""

import socket
import urllib.request

import aiohttp
import httpx
import httpx2
import pytest
import requests

from purra_interaction import UserInputRequired, tool
from tests.support import Script, call, make_agent
from tests.support.bank import bank

pytestmark = pytest.mark.on("sqlite")


def timeout_for(url):
    return 0.05 if url.endswith("/silent") else 30


def with_httpx(url):
    httpx.post(url, timeout=timeout_for(url), trust_env=False, verify=False).raise_for_status()


async def with_httpx2(url):
    timeout = httpx2.Timeout(30, read=timeout_for(url))
    async with httpx2.AsyncClient(timeout=timeout, trust_env=False, verify=False) as client:
        (await client.post(url)).raise_for_status()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=timeout_for(url)).raise_for_status()


def with_urllib(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, b"", timeout_for(url)) as response:
        response.read()


async def with_aiohttp(url):
    timeout = aiohttp.ClientTimeout(sock_read=timeout_for(url))
    async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as session:
        await (await session.post(url)).read()


def with_an_sdk(url):
    try:
        return with_urllib(url)
    except Exception as error:
        last = error
    raise RuntimeError("Gave up") from last


CLIENTS = [with_httpx, with_httpx2, with_requests, with_urllib, with_aiohttp, with_an_sdk]


@pytest.fixture(scope="module")
def url():
    with bank() as url:
        yield url


@pytest.fixture
def refusing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def outcome(store, client, url, risk="high", **options):
    model = Script(call("pay", url=url), "Done")
    pay = tool(name="pay", risk=risk, **options)(lambda url: client(url))
    run = make_agent(store, model, pay).sync.submit("Go")
    while True:
        try:
            run.sync.result()
        except UserInputRequired as pause:
            if pause.requests[0].kind != "approval":
                return pause.requests[0].kind
            store.sync.approve(pause.request_id)
        else:
            assert not model.results[0].content.startswith("Not run")
            return "error" if model.results[0].is_error else "ok"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_failure_after_sending_is_reconciled(store, url, client):
    faults = ["silent", "reset", "closed", "cut"]
    found = {fault: outcome(store, client, f"{url}/{fault}") for fault in faults}
    assert found == dict.fromkeys(faults, "reconcile")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_status_or_a_refused_connection_is_a_plain_error(store, url, refusing, client):
    found = [outcome(store, client, each) for each in (f"{url}/ok", f"{url}/declined", refusing)]
    assert found == ["ok", "error", "error"]


@pytest.mark.parametrize("client", [with_httpx, with_requests, with_urllib])
def test_a_connect_timeout_is_a_plain_error(store, client):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        host, port = full.getsockname()
        with socket.create_connection((host, port)):
            assert outcome(store, client, f"http://{host}:{port}/silent") == "error"


def test_a_pool_timeout_is_a_plain_error(store, url):
    def with_a_full_pool(url):
        limits = httpx.Limits(max_connections=1)
        with httpx.Client(limits=limits, trust_env=False) as client, client.stream("POST", url):
            client.post(url, timeout=0.01)

    assert outcome(store, with_a_full_pool, f"{url}/ok") == "error"


def test_a_refused_retry_does_not_hide_the_try_that_was_sent(store, url, refusing):
    def with_a_retry(url):
        try:
            with_httpx(url)
        except httpx.TransportError:
            with_httpx(refusing)

    assert outcome(store, with_a_retry, f"{url}/reset") == "reconcile"


@pytest.mark.parametrize("options", [{"risk": "low"}, {"idempotent": True}])
def test_a_tool_that_is_not_gated_or_is_idempotent_gets_a_plain_error(store, url, options):
    assert outcome(store, with_httpx, f"{url}/reset", **options) == "error"
