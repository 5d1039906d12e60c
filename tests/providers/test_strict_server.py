"""The other tests prove something only if the server refuses a bad history."""

import json
from contextlib import closing
from http.client import HTTPConnection

import anyio
import pytest

from tests.providers.helpers import after, request
from tests.providers.strict_server import WIRES, Call, Say


def turn(body):
    return body["messages"][1]["content"]


def chat_call(body):
    return body["messages"][2]["tool_calls"][0]


DAMAGE = {
    "anthropic": {
        "changed thinking": lambda b: turn(b)[0].update(thinking="Other"),
        "changed redacted thinking": lambda b: turn(b)[1].update(data="Other"),
        "lost empty thinking": lambda b: turn(b).pop(2),
        "reordered thinking": lambda b: turn(b).insert(0, turn(b).pop(1)),
        "changed system": lambda b: b.update(system="Other"),
        "changed tools": lambda b: b["tools"][0].update(description="Other"),
        "changed prompt": lambda b: b["messages"][0].update(content="Other"),
        "blank text": lambda b: turn(b)[3].update(text=" "),
        "lone surrogate": lambda b: turn(b)[3].update(text="\ud800"),
        "input that is no object": lambda b: turn(b)[4].update(input="{}"),
        "no result": lambda b: b["messages"].pop(),
        "text before the result": lambda b: b["messages"][2]["content"].insert(0, turn(b)[3]),
        "empty message": lambda b: b["messages"].append({"role": "user", "content": []}),
        "trailing reply": lambda b: b["messages"].append({"role": "assistant", "content": "So"}),
    },
    "openai": {
        "changed reasoning": lambda b: b["input"][1].update(encrypted_content="Other"),
        "lost reasoning": lambda b: (b["input"].pop(1), b["input"].pop(1)),
        "reordered reasoning": lambda b: b["input"].insert(1, b["input"].pop(2)),
        "trailing reasoning": lambda b: b["input"].extend(b["input"][1:3]),
        "lost phase": lambda b: b["input"][3].pop("phase"),
        "cut-off arguments": lambda b: b["input"][4].update(arguments="{"),
        "no result": lambda b: b["input"].pop(),
        "two results": lambda b: b["input"].append(b["input"][-1]),
        "too few tokens": lambda b: b.update(max_output_tokens=15),
    },
    "openai-chat": {
        "lost reasoning": lambda b: b["messages"][2].pop("reasoning_content"),
        "lost signature": lambda b: chat_call(b).pop("extra_content"),
        "cut-off arguments": lambda b: chat_call(b)["function"].update(arguments="{"),
        "another id": lambda b: chat_call(b).update(id="other"),
        "repeated id": lambda b: b["messages"].extend(b["messages"][2:]),
        "no result": lambda b: b["messages"].pop(),
        "two prompts in a row": lambda b: b["messages"].insert(1, b["messages"][1]),
    },
}


def status_of(server, api, body):
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("POST", WIRES[api].PATH, json.dumps(body))
        with connection.getresponse() as response:
            return response.status


@pytest.mark.parametrize(("api", "damage"), [(api, name) for api in DAMAGE for name in DAMAGE[api]])
def test_a_damaged_history_is_refused(server, api, damage):
    server.script = [Say("Deploying.", [Call("deploy")], reasoning=True), "Done", "Done", "Done"]
    reply = anyio.run(server.model(api).reply, request())
    anyio.run(server.model(api).reply, after(reply))
    body = server.requests[-1].body
    assert status_of(server, api, body) == 200

    DAMAGE[api][damage](body)
    assert status_of(server, api, body) == 400
    assert len(server.refusals) == 1
