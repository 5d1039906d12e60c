import socket
import traceback
from unittest.mock import AsyncMock

import pytest

from purra_interaction.errors import ModelError
from purra_interaction.providers import OpenAIChat, model_from_name
from tests.providers.helpers import request
from tests.providers.strict_server import KEY, Call, Events, Fail, Say

pytestmark = pytest.mark.anyio


async def failure_of(model):
    with pytest.raises(ModelError) as caught:
        await model.reply(request())
    assert "\n" not in str(caught.value)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return caught.value


@pytest.mark.parametrize("fault", ["drop", "end", "error"])
async def test_a_stream_that_breaks_off_is_retryable(server, api, fault):
    server.script = [Say("Deploying.", [Call("deploy", {"env": "prod"})], fault=fault)]
    assert (await failure_of(server.model(api))).retryable
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Fail(401, f"Incorrect key:\n{KEY}"), "_API_KEY"),
        (Fail(404, "No such model"), "model's name"),
        (Fail(400, "Unknown parameter"), "options"),
        (Fail(400, "prompt is too long: 9 tokens > 8 maximum"), "larger window"),
        (Fail(400, "Too much", "context_length_exceeded"), "larger window"),
        (Fail(429, "Slow down"), "quota"),
        (Fail(500, "Oops"), "Wait"),
    ],
)
async def test_an_api_error_names_the_cause_and_the_fix(server, api, failure, advice):
    server.script = lambda received: failure
    error = await failure_of(server.model(api))
    assert failure.message.splitlines()[0] in str(error)
    assert advice in str(error)
    assert not error.retryable


async def test_an_event_that_is_no_object_is_retryable(server, api):
    server.script = [Events(["garbage"])]
    assert (await failure_of(server.model(api))).retryable


async def test_an_error_with_the_status_200_keeps_its_cause(server, api):
    server.script = [Fail(200, "Your credit balance is too low")]
    error = await failure_of(server.model(api))
    assert error.kind == "quota" and "too low" in str(error)


@pytest.mark.parametrize(
    ("media_type", "body", "kind", "said"),
    [
        ("text/html", b"", "other", "base URL"),
        ("application/json", b"", "other", "base URL"),
        ("application/json", b"[]", "other", "base URL"),
        ("application/json", b'[{"error": {"code": 401, "message": "Who?"}}]', "auth", "Who?"),
    ],
)
async def test_a_reply_that_is_no_stream_is_not_taken_for_an_outage(
    server, api, monkeypatch, media_type, body, kind, said
):
    def page(handler, *_):
        handler.send_response(200)
        handler.send_header("Content-Type", media_type)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)

    monkeypatch.setattr("tests.providers.strict_server._Handler._stream", page)
    server.script = [Events([])]
    error = await failure_of(server.model(api))
    assert (error.kind, error.retryable) == (kind, False) and said in str(error)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("prefix", ["openai", "anthropic", "pydantic-ai:openai"])
async def test_a_url_with_no_scheme_is_not_taken_for_an_outage(server, prefix, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value.removeprefix("http://"))
    for client in ("openai.AsyncOpenAI", "anthropic.AsyncAnthropic"):
        monkeypatch.setattr(f"{client}._sleep_for_retry", AsyncMock())
    error = await failure_of(model_from_name(f"{prefix}:test"))
    assert error.kind == "other" and "http://" in str(error)


async def test_a_passing_overload_is_retried_by_the_sdk(server, api):
    server.script = [Fail(529), Fail(429), "Done"]
    assert (await server.model(api).reply(request())).text == "Done"


@pytest.mark.parametrize(
    ("api", "step"),
    [
        ("anthropic", Say("So", stop="context")),
        ("openai", Events([{"type": "error", "code": "context_length_exceeded", "message": KEY}])),
    ],
)
async def test_a_context_window_that_fills_during_the_stream_is_not_retried(server, api, step):
    server.script = [step]
    error = await failure_of(server.model(api))
    assert "context window" in str(error)
    assert not error.retryable


async def test_a_response_that_failed_for_good_is_not_retried(server):
    response = {"error": {"code": "invalid_prompt", "message": "Flagged"}}
    server.script = [Events([{"type": "response.failed", "response": response}])]
    error = await failure_of(server.model("openai"))
    assert "Flagged" in str(error)
    assert not error.retryable


@pytest.mark.parametrize("prefix", ["openai", "anthropic"])
async def test_a_missing_key_fails_the_call_and_names_the_variable(server, prefix):
    model = model_from_name(f"{prefix}:test")
    assert f"Set {prefix.upper()}_API_KEY" in str(await failure_of(model))
    assert server.requests == []


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_server_that_is_down_is_named_without_its_password(anyio_backend):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        error = await failure_of(OpenAIChat("test", base_url=f"http://me:{KEY}@{address}/v1"))
    assert f"could not be reached at {address}" in str(error)
