"""Names, keys, options and token limits."""

import pytest

from purra_interaction.errors import InvalidArgument
from purra_interaction.providers import model_from_name
from tests.providers.helpers import request
from tests.providers.strict_server import KEY

pytestmark = pytest.mark.anyio

LIMIT = {"openai": "max_output_tokens", "openai-chat": "max_tokens", "anthropic": "max_tokens"}


async def sent(server, model, **fields):
    server.script = ["Done"]
    await model.reply(request(**fields))
    return server.requests[-1]


async def test_a_named_model_reads_the_environment_at_the_call(server, api, monkeypatch):
    model = model_from_name(f"{api}:llama3:8b")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    received = await sent(server, model)
    assert (model.name, received.api) == (f"{api}:llama3:8b", api)
    assert received.body["model"] == "llama3:8b"
    assert KEY in str(received.headers)


@pytest.mark.parametrize("spec", ["gpt", "gemini:pro", "openai:", "openai", ""])
def test_a_bad_name_lists_the_prefixes(spec):
    with pytest.raises(InvalidArgument, match=r"openai:.*openai-chat:.*anthropic:.*<provider>:"):
        model_from_name(spec)


async def test_a_compatible_server_needs_no_key(server):
    await sent(server, server.model("openai-chat", api_key=None))


async def test_options_are_added_to_the_request(server, api):
    options = {"temperature": 0, "tools": [{"type": "search"}], "extra_headers": {"X-Beta": "on"}}
    received = await sent(server, server.model(api, options=options))
    assert received.body["temperature"] == 0
    assert "deploy" in str(received.body["tools"][0])
    assert received.body["tools"][1] == {"type": "search"}
    assert received.headers["x-beta"] == "on"
    assert "extra_headers" not in received.body


async def test_an_option_of_none_leaves_the_field_out(server):
    received = await sent(server, server.model("openai-chat", options={"stream_options": None}))
    assert "stream_options" not in received.body


@pytest.mark.parametrize("options", [{"stream": False}, {"seed": object()}])
def test_options_that_cannot_work_are_refused_at_once(server, api, options):
    with pytest.raises(InvalidArgument):
        server.model(api, options=options)


async def test_absent_tools_and_instructions_are_not_sent(server, api):
    received = await sent(server, server.model(api), tools=[], instructions="")
    assert "tools" not in received.body
    assert "system" not in str(received.body)


async def test_openai_is_told_to_store_nothing(server):
    assert (await sent(server, server.model("openai"))).body["store"] is False


@pytest.mark.parametrize(("left", "expected"), [(100, 100), (10**6, 9000), (None, 9000)])
async def test_the_lower_of_the_budget_and_the_option_limits_a_reply(server, api, left, expected):
    model = server.model(api, options={LIMIT[api]: 9000})
    assert (await sent(server, model, max_output_tokens=left)).body[LIMIT[api]] == expected


@pytest.mark.parametrize(
    ("api", "left", "expected"),
    [
        ("anthropic", None, 8192),
        ("anthropic", 10**6, 8192),
        ("openai", None, None),
        ("openai", 1, 16),
        ("openai-chat", None, None),
        ("openai-chat", 10**6, 8192),
    ],
)
async def test_the_limit_stays_within_what_the_api_takes(server, api, left, expected):
    received = await sent(server, server.model(api), max_output_tokens=left)
    assert received.body.get(LIMIT[api]) == expected


async def test_an_option_chooses_the_name_of_the_limit(server):
    model = server.model("openai-chat", options={"max_completion_tokens": 500})
    body = (await sent(server, model, max_output_tokens=50)).body
    assert (body["max_completion_tokens"], body.get("max_tokens")) == (50, None)


@pytest.mark.parametrize(("left", "expected"), [(None, 18_192), (2000, 2000), (10, 1025)])
async def test_a_thinking_budget_shrinks_to_fit_the_limit(server, left, expected):
    options = {"thinking": {"type": "enabled", "budget_tokens": 10_000}}
    received = await sent(
        server, server.model("anthropic", options=options), max_output_tokens=left
    )
    assert received.body["max_tokens"] == expected
