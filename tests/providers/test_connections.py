"""No socket outlives its call, whatever the event loop or thread."""

import asyncio
import os
import subprocess
import sys
import textwrap
from contextlib import suppress

import anyio
import httpx2
import pytest

from purra_interaction.errors import ModelError
from tests.providers.helpers import request
from tests.providers.strict_server import Fail, Say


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


@pytest.mark.anyio
@pytest.mark.parametrize("step", ["Done", Say("So", fault="error"), Fail(400)])
async def test_a_call_leaves_no_connection_open(server, api, step):
    server.script = [step]
    with suppress(ModelError):
        await server.model(api).reply(request())
    assert server.wait_until_idle()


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
