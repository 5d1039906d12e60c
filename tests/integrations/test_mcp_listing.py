"""MCP servers whose lists and schemas are unusual."""

import json
import sys
from pathlib import Path

import pytest

from purra_interaction import InvalidAnswer, InvalidArgument
from purra_interaction.integrations.mcp import McpServer
from tests.support import Script, call, make_agent, paused, resumed

pytestmark = [pytest.mark.on("sqlite"), pytest.mark.anyio]


def entry(name, **schema):
    return {"name": name, "inputSchema": {"type": "object", **schema}}


def serving(first, *later):
    program = Path(__file__).with_name("mcp_odd_server.py")
    return McpServer([sys.executable, program, json.dumps([(None, first), *later])])


@pytest.mark.parametrize(
    ("later", "names"),
    [
        ([("", {"tools": [entry("b")]})], ["a", "b"]),
        ([("", {"tools": [entry("a")], "nextCursor": ""})], ["a"]),
        ([], ["a"]),
    ],
    ids=["another page", "the same page", "refused"],
)
async def test_an_empty_cursor_is_followed(later, names):
    server = serving({"tools": [entry("a")], "nextCursor": ""}, *later)
    assert [tool.name for tool in await server.tools()] == names


async def test_a_tool_that_cannot_be_used_is_left_out_with_its_cause(caplog):
    unusable = {
        "inputSchema.type": {"name": "bare", "inputSchema": {}},
        "not valid JSON Schema": entry("odd", properties={"n": {"type": "int"}}),
        "MCP task": entry("slow") | {"execution": {"taskSupport": "required"}},
        "as another tool is": entry("a.b"),
        "no name": entry(""),
    }
    server = serving({"tools": [*unusable.values(), None, entry("a_b")]})
    assert [tool.name for tool in await server.tools()] == ["a_b"]
    assert all(cause in caplog.text for cause in unusable)
    with pytest.raises(InvalidArgument, match=r"'slow'.*MCP task"):
        await server.tools(only=["slow"])


async def test_a_call_and_its_edit_are_checked_by_the_declared_draft(store):
    properties = {
        "price": {"type": "number", "multipleOf": 0.01, "minimum": 0, "exclusiveMinimum": True},
        "at": {"type": "string", "format": "time"},
    }
    draft = {"$schema": "http://json-schema.org/draft-04/schema#"}
    tools = await serving({"tools": [entry("book", properties=properties, **draft)]}).tools()
    model = Script(call("book", price=0), call("book", price=19.99, at="09:30:00Z"), "Done")
    agent = make_agent(store, model, *tools)
    pause = await paused(agent.run("Go"))
    with pytest.raises(InvalidAnswer, match="multiple"):
        await store.approve(pause.request_id, arguments={"price": 19.999})
    edit = {"price": 0.07, "at": "10:00:00+01:00"}
    await store.approve(pause.request_id, arguments=edit)
    await resumed(store, agent, pause.request_id)
    refused, booked = model.results
    assert refused.is_error and "minimum" in refused.content
    assert json.dumps(edit) in booked.content


async def test_arguments_are_read_by_their_declared_types(store):
    properties = {"ids": {"type": "array", "items": {"type": "string"}}, "n": {"type": "integer"}}
    server = serving({"tools": [entry("find", properties=properties)]})
    model = Script(call("find", ids="[1042]", n=None), "Done")
    await make_agent(store, model, *await server.tools(options={"find": {"risk": "low"}})).run("Go")
    assert json.loads(model.results[0].content) == {"ids": ["1042"]}
