"""Each adapter sends attachments in its API's own form."""

import json
from base64 import b64encode

import pytest

from purra_interaction import InvalidArgument, providers
from tests.providers.strict_server import Call, Say
from tests.support import make_agent
from tests.support.attachments import PDF, PNG, scan

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]

PARTS = {
    "openai": ("input_image", "input_file"),
    "openai-chat": ("image_url", "file"),
    "anthropic": ("image", "document"),
}
NAMES = {"openai": "gpt-5.4", "openai-chat": "test", "anthropic": "claude-sonnet-4-6"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.parametrize("through_pydantic_ai", [False, True])
async def test_those_of_a_prompt_and_of_each_result_are_sent(
    server, api, store, monkeypatch, through_pydantic_ai
):
    quiet = {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}
    for name, value in (server.env | quiet).items():
        monkeypatch.setenv(name, value)
    model = f"pydantic-ai:{api}:{NAMES[api]}" if through_pydantic_ai else server.model(api)
    server.script = [Say(calls=[Call("scan", {}, "a"), Call("scan", {}, "b")]), "Done"]
    result = await make_agent(store, model, scan).run(["Look", PNG, PDF])
    assert (result.output, server.refusals) == ("Done", [])
    sent = json.dumps(server.requests[1].body)
    for attachment, part in zip((PNG, PDF), PARTS[api], strict=True):
        assert sent.count(b64encode(attachment.data).decode()) == 3
        assert sent.count(f'"type": "{part}"') == 3


async def test_an_adapter_can_be_told_that_its_model_reads_only_text(server, store):
    model = providers.OpenAIChat("test", base_url=server.base_url("openai"), media_types=[])
    with pytest.raises(InvalidArgument, match="It takes only text"):
        await make_agent(store, model).submit(["Look", PNG])
