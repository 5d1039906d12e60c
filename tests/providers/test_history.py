"""Whatever was stored, the provider takes it back."""

from dataclasses import replace

import pytest

from purra_interaction.domain.types.messages import Reply, ToolCall, ToolResult, UserMessage
from tests.providers import wire_anthropic, wire_chat, wire_responses
from tests.providers.helpers import PROMPT, after, request
from tests.providers.strict_server import APIS, Call, Say

pytestmark = pytest.mark.anyio


def round_of(arguments="{}", call_id="a", name="deploy", result="ok"):
    call = ToolCall(name, arguments, call_id)
    return [Reply(calls=[call]), ToolResult(call_id, name, result, is_error=True)]


HISTORIES = {
    "consecutive prompts": [UserMessage("And quickly")],
    "a prompt after results": [*round_of(), UserMessage("Stop that")],
    "blank replies": [Reply(""), UserMessage("Hello?"), Reply(" \n"), UserMessage("Hello?")],
    "a blank prompt": [Reply("Yes?"), UserMessage(" ")],
    "an empty result": round_of(result=""),
    "arguments as a dict": round_of({"env": "prod"}),
    "no arguments": round_of(""),
    "cut-off arguments": round_of('{"env": "pr'),
    "arguments that are no object": round_of("[1]"),
    "arguments that are not finite": round_of('{"n": 1e999}'),
    "arguments nested too deeply": round_of('{"a":' * 600 + "1" + "}" * 600),
    "a made-up name": round_of(name="multi_tool_use.parallel 是"),
    "no name": round_of(name=""),
    "foreign ids": [*round_of(call_id="functions.f:0"), *round_of(call_id="x" * 300)],
    "an id from an earlier run": [*round_of(), *round_of()],
    "lone surrogates": [
        Reply("\ud800"),
        UserMessage("\udfff\0"),
        *round_of('{"\\ud800": "\ud800"}', call_id="\ud800", result="\ud800"),
    ],
}


@pytest.mark.parametrize("name", HISTORIES)
@pytest.mark.parametrize(
    ("api", "model"), [*((a, "test") for a in APIS), ("openai-chat", "mistral")]
)
async def test_an_awkward_history_is_accepted_and_sent_the_same_way_each_time(
    server, api, model, name
):
    server.script = ["One", "Two"]
    for _ in range(2):
        await server.model(api, model).reply(request(PROMPT, *HISTORIES[name]))
    first, second = server.requests
    assert first.body == second.body
    assert len(first.results) == sum(isinstance(m, ToolResult) for m in HISTORIES[name])


async def test_reasoning_goes_back_unchanged_and_in_order_under_replaced_ids(server, api):
    calls = [Call("deploy", {"env": "a"}, ""), Call("deploy", {"env": "b"}, "")]
    server.script = [Say("Deploying.", calls, reasoning=True), "Done"]
    reply = await server.model(api).reply(request())
    renamed = [replace(call, id=f"ourownid{n}") for n, call in enumerate(reply.calls)]
    await server.model(api).reply(after(replace(reply, calls=renamed)))

    body = server.requests[1].body
    if api == "anthropic":
        *thoughts, _, first, second = body["messages"][1]["content"]
        assert thoughts == wire_anthropic.reasoning(body, body["messages"][:1])
        assert (first["id"], second["input"]) == ("ourownid0", {"env": "b"})
    elif api == "openai":
        *thoughts, message, first, second = body["input"][1:-2]
        assert thoughts == wire_responses.reasoning(body)
        assert message["phase"] == "commentary"
        assert (first["call_id"], second["arguments"]) == ("ourownid0", '{"env": "b"}')
    else:
        message = body["messages"][2]
        first, second = message["tool_calls"]
        assert message["reasoning_content"] == wire_chat.THOUGHT
        assert (first["id"], second["extra_content"]) == ("ourownid0", wire_chat.signature(body, 1))


async def test_signed_reasoning_stays_valid_as_an_awkward_history_grows(server, api):
    server.script = lambda received: Say(" ", [Call("deploy", "")], reasoning=True)
    messages = [PROMPT]
    for more in HISTORIES.values():
        reply = await server.model(api).reply(request(*messages))
        messages += [reply, ToolResult(reply.calls[0].id, "deploy", ""), *more]
    assert server.refusals == []


@pytest.mark.parametrize("other", APIS)
async def test_another_model_takes_over_a_reply_whose_opaque_parts_were_stripped(
    server, api, other
):
    server.script = [Say("Deploying.", [Call("deploy")], reasoning=True), "Done"]
    reply = await server.model(api).reply(request())
    await server.model(other, "other").reply(after(replace(reply, opaque=None)))
    assert "Deploying." in str(server.requests[1].body)
