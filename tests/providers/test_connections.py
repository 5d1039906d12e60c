"""Connections are used again, and none outlives its event loop."""

import asyncio
import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import suppress
from unittest.mock import AsyncMock

import anyio
import httpx2
import pytest

from purra_interaction.errors import ModelError
from purra_interaction.providers import connections
from tests.providers.helpers import request
from tests.providers.strict_server import Events, Fail, Say


@pytest.mark.anyio
async def test_cancelling_the_call_hangs_up(server, api):
    server.script = [Say("Thinking aloud", fault="hold")]
    spoke = anyio.Event()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.model(api).reply, request(on_text=lambda text: spoke.set()))
        await spoke.wait()
        assert await anyio.to_thread.run_sync(server.holding.wait, 10)
        tasks.cancel_scope.cancel()
    # Blocks the loop on purpose: nothing may be left for it to do.
    assert server.disconnected.wait(10)


def test_cancelling_an_asyncio_task_hangs_up(server, api):
    async def main():
        task = asyncio.create_task(server.model(api).reply(request()))
        assert await asyncio.to_thread(server.holding.wait, 10)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert server.disconnected.wait(10)

    server.script = [Say("Thinking aloud", fault="hold")]
    asyncio.run(main())


@pytest.mark.parametrize("step", ["Done", Say("So", fault="error"), Fail(400)])
def test_a_loop_leaves_no_connection_open(server, api, step, anyio_backend):
    server.script = [step]
    with suppress(ModelError):
        anyio.run(server.model(api).reply, request(), backend=anyio_backend)
    assert server.opened == 1 and server.wait_until_idle()


@pytest.mark.anyio
async def test_calls_share_a_connection_and_each_reads_its_key(server, api, monkeypatch):
    server.script = ["One", "Two"]
    model = server.model(api, api_key=None)
    for key in ("first-key", "second-key"):
        monkeypatch.setenv("OPENAI_API_KEY", key)
        monkeypatch.setenv("ANTHROPIC_API_KEY", key)
        await model.reply(request())
        assert key in str(server.requests[-1].headers)
    assert server.opened == 1


@pytest.mark.anyio
async def test_a_call_closes_other_connections_that_have_long_been_idle(server, monkeypatch):
    server.script = ["One", Say("Two", fault="drop")]
    await server.model("anthropic").reply(request())
    monkeypatch.setattr(connections, "monotonic", lambda: time.monotonic() + 31)
    with pytest.raises(ModelError):
        await server.model("openai-chat").reply(request())
    assert await anyio.to_thread.run_sync(server.wait_until_idle)


@pytest.mark.anyio
async def test_a_proxy_that_is_set_between_calls_is_used(server, monkeypatch):
    server.script = ["Direct"]
    model = server.model("openai-chat")
    await model.reply(request())
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setattr("openai.AsyncOpenAI._sleep_for_retry", AsyncMock())
        with pytest.raises(ModelError):
            await model.reply(request())
    assert len(server.requests) == 1


@pytest.mark.anyio
async def test_later_calls_start_no_thread(server, api, monkeypatch):
    server.script = ["One", "Two"]
    await server.model(api).reply(request())
    for sdk in ("openai", "anthropic"):
        monkeypatch.setattr(f"{sdk}._base_client.asyncify", None)
    assert (await server.model(api).reply(request())).text == "Two"


@pytest.mark.anyio
async def test_an_sdk_may_change_its_private_attribute_for_the_platform(server, monkeypatch):
    def set_once(client, value):
        assert not hasattr(client, "_client"), "only the SDK sets it, as it makes the client"

    changed = property(lambda client: "Linux", set_once)
    monkeypatch.setattr("openai.AsyncOpenAI._platform", changed, raising=False)
    server.script = ["One", "Two"]
    assert [(await server.model("openai").reply(request())).text for _ in "12"] == ["One", "Two"]


@pytest.mark.anyio
async def test_no_call_waits_for_a_free_connection(server):
    all_in_flight = threading.Barrier(110, timeout=30)
    server.script = lambda received: str(all_in_flight.wait())
    async with anyio.create_task_group() as tasks:
        for _ in range(all_in_flight.parties):
            tasks.start_soon(server.model("openai-chat").reply, request())
    assert server.opened == all_in_flight.parties


@pytest.mark.anyio
@pytest.mark.parametrize("fault", ["hold", "drop"])
async def test_a_reply_stands_whatever_the_server_does_after_done(server, fault, monkeypatch):
    def stream(handler, *_):
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream")
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        handler._chunk('data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n')
        handler._chunk("data: [DONE]\n\ndata: garbage\n\n")
        handler.close_connection = fault == "drop"

    monkeypatch.setattr("tests.providers.strict_server._Handler._stream", stream)
    server.script = [Events([])]
    assert (await server.model("openai-chat").reply(request())).text == "Hi"


def test_a_forked_child_leaves_its_parents_connection_alone(server):
    program = """
        import os, sys, warnings
        from purra_interaction import Agent, Preset, open_store

        def call():
            store = open_store(f"{sys.argv[1]}/{os.getpid()}.db")
            Agent("openai-chat:test", Preset("a", "1"), store=store).sync.run("Go")
            store.sync.close()

        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        call()
        if os.fork():
            assert os.wait()[1] == 0
        call()
    """
    server.script = ["Parent", "Child", "Parent"]
    finished = subprocess.run(
        [sys.executable, "-W", "always", "-c", textwrap.dedent(program), os.environ["HOME"]],
        env=os.environ | server.env,
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert (len(server.requests), server.opened) == (3, 2)


def test_the_trust_store_is_loaded_once(server, api, monkeypatch):
    server.script = ["One", "Two"]
    anyio.run(server.model(api).reply, request())
    monkeypatch.setattr("httpcore2.default_ssl_context", None)
    with pytest.raises(TypeError):
        httpx2.create_ssl_context()
    anyio.run(server.model(api).reply, request())


def test_one_model_serves_many_loops_and_threads_without_a_warning(server):
    program = """
        import gc, sys
        from concurrent.futures import ThreadPoolExecutor
        import anyio
        from purra_interaction import UserMessage
        from purra_interaction.errors import ModelError
        from purra_interaction.providers import model_from_name
        from purra_interaction.runtime.model import ModelRequest

        models = [model_from_name("openai:test"), model_from_name("openai-chat:test")]
        assert "anthropic" not in sys.modules, "each adapter loads only its own SDK"
        models.append(model_from_name("anthropic:test"))

        async def call(model, fault):
            with anyio.CancelScope() as scope:
                on_text = lambda text: fault == "hold" and scope.cancel()
                try:
                    await model.reply(ModelRequest([UserMessage(f"<{fault}>")], on_text=on_text))
                    assert fault is None
                except ModelError as error:
                    assert error.retryable

        with ThreadPoolExecutor(4) as pool:
            calls = [
                pool.submit(anyio.run, call, model, fault, backend=backend)
                for model in models
                for fault in (None, "drop", "end", "error", "hold") * 2
                for backend in ("asyncio", "trio")
            ]
        for done in calls:
            done.result()
        gc.collect()
    """

    def script(received):
        faults = [f for f in ("drop", "end", "error", "hold") if f"<{f}>" in str(received.body)]
        return Say("Hello", fault=faults[0] if faults else None)

    server.script = script
    finished = subprocess.run(
        [sys.executable, "-W", "always", "-c", textwrap.dedent(program)],
        env=os.environ | server.env,
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert len(server.requests) == 60
