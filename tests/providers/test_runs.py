"""Whole runs, through each SDK, against a server that refuses invalid history."""

import pytest

from purra_interaction import tool
from tests.providers import wire_anthropic, wire_chat, wire_responses
from tests.providers.strict_server import Call, Say
from tests.support import make_agent, paused, resumed

pytestmark = pytest.mark.anyio

QUESTION = Call("ask_user", {"questions": [{"id": "env", "prompt": "Where?"}]}, "q")


async def test_reasoning_survives_a_pause_an_edit_and_a_redeploy(server, api, reopen):
    @tool(risk="high")
    def deploy(env: str) -> str:
        return f"Deployed to {env}"

    calls = [QUESTION, Call("deploy", {"env": "production"}, "d")]
    server.script = [Say("Deploying.", calls, reasoning=True), "Done"]
    agent = make_agent(reopen(), server.model(api), deploy, instructions="Be brief.")
    question, approval = (await paused(agent.run("Go"))).requests

    store = reopen()
    await store.answer(question.id, answers={"env": "x"})
    await store.approve(approval.id, arguments={"env": "staging"})
    redeployed = make_agent(store, server.model(api), deploy, instructions="Be thorough.")
    result = await resumed(store, redeployed, approval.id)
    assert (result.output, server.refusals) == ("Done", [])
    assert result.messages[-2].content.endswith("Deployed to staging")

    body = server.requests[1].body
    if api == "anthropic":
        *thoughts, _, _, deploying = body["messages"][1]["content"]
        assert thoughts == wire_anthropic.reasoning(body, body["messages"][:1])
        assert deploying["input"] == {"env": "production"}
    elif api == "openai":
        assert body["input"][1:-5] == wire_responses.reasoning(body)
    else:
        assert body["messages"][2]["reasoning_content"] == wire_chat.THOUGHT


async def test_calls_with_no_ids_and_no_arguments_run(server, api, store):
    server.script = [Say("", [Call("ping", "", ""), Call("ping", {}, "")]), "Done"]
    agent = make_agent(store, server.model(api), tool(name="ping")(lambda: "pong"))
    result = await agent.run("Go")
    assert [message.content for message in result.messages[2:4]] == ["pong", "pong"]
    assert (result.output, result.usage.estimated, server.refusals) == ("Done", False, [])
