"""Whole runs, through each SDK, against a server that refuses invalid history."""

import json

import anyio
import pytest

from purra_interaction import ModelFinished, Reply, RunStopped, TextDelta, ToolFinished, tool
from purra_interaction.runtime.executor import model_call
from tests.providers import wire_anthropic, wire_chat, wire_responses
from tests.providers.strict_server import Call, Say
from tests.support import make_agent, paused, results_in, resumed
from tests.support.processes import PATIENCE
from tests.support.streaming import only, read_all, read_until, shown

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]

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


async def test_later_turns_see_an_approved_call_once_and_nothing_of_its_approval(
    server, api, store
):
    paid = []
    pay = tool(name="pay", risk="high")(lambda: paid.append(1) or "Receipt")
    server.script = [Say(calls=[Call("pay")]), "Paid", "Streamed", "Plain"]
    agent = make_agent(store, server.model(api), pay)
    request_id = (await paused(agent.run("Pay", conversation="chat"))).request_id
    await store.approve(request_id, key="the-click", by="the-approver")
    await resumed(store, agent, request_id)

    second = await agent.submit("And?", conversation="chat")
    assert shown(await read_all(second.stream())) == ["Streamed"]
    assert (await agent.run("So?", conversation="chat")).output == "Plain"
    assert (paid, server.refusals) == ([1], [])
    for received in server.requests[1:]:
        assert received.results == ["Receipt"]
        sent = json.dumps({**received.body, "tools": None})
        assert not any(word in sent for word in (request_id, "the-click", "approv"))


@pytest.mark.parametrize("calls", [[], [Call("ping", {"half": "received"})]], ids=["text", "call"])
async def test_a_stop_from_elsewhere_hangs_up_and_the_run_goes_on_later(server, api, reopen, calls):
    server.script = [Say("Once upon ", calls, reasoning=True, fault="hold"), "a time"]
    run = await make_agent(reopen(), server.model(api)).submit("Go")

    async def execute():
        with pytest.raises(RunStopped):
            await run.result()

    theirs = await reopen().get_run(run.id)
    async with anyio.create_task_group() as tasks, theirs.watch() as events:
        tasks.start_soon(execute)
        while shown(await theirs.events()) != ["Once upon "]:
            await read_until(events, TextDelta)
        await theirs.stop()
        assert await anyio.to_thread.run_sync(server.disconnected.wait, PATIENCE)
    assert len(server.requests) == 1

    result = await (await run.proceed()).result()
    kept = result.messages[1]
    assert (kept.text, kept.incomplete, list(kept.calls)) == ("Once upon ", True, [])
    assert (result.output, server.refusals) == ("a time", [])
    assert "Once upon" in json.dumps(server.requests[1].body)


async def test_a_stop_amid_three_tools_leaves_each_with_one_result(server, api, store, reopen):
    attempts, all_began = [], anyio.Event()

    def slow(name, **policy):
        async def act() -> str:
            attempts.append(name)
            if len(attempts) == 3:
                all_began.set()
            if len(attempts) <= 3:
                await anyio.sleep_forever()
            return f"{name} ran"

        return tool(name=name, **policy)(act)

    server.script = [Say(calls=[Call("pay"), Call("look"), Call("mail")], reasoning=True), "Done"]
    tools = slow("pay"), slow("look", idempotent=True), slow("mail")
    run = await make_agent(store, server.model(api), *tools).submit("Go")
    async with run.stream() as events:
        await all_began.wait()
        await (await reopen().get_run(run.id)).stop()
        assert [event async for event in events][-1].status == "stopped"

    await run.proceed()
    pay, mail = (await paused(run.result())).requests
    assert (pay.kind, pay.call.name, mail.call.name) == ("reconcile", "pay", "mail")
    await store.reconcile(pay.id, outcome="done", result="pay was found")
    await store.reconcile(mail.id, outcome="retry")
    assert (await run.result()).output == "Done"
    assert sorted(attempts) == ["look", "look", "mail", "mail", "pay"]
    paid, *others = server.requests[1].results
    assert "pay was found" in paid and others == ["look ran", "mail ran"]
    assert server.refusals == []


@pytest.mark.parametrize("fault", ["drop", "end", "error"])
async def test_a_broken_stream_is_retried_as_a_new_attempt(server, api, store, fault, monkeypatch):
    monkeypatch.setattr(model_call, "_BACK_OFF", 0)
    paid = []

    @tool
    async def pay(amount: int = 0) -> None:
        paid.append(amount)

    broken = Say("First try", [Call("pay", {"amount": 1}), Call("pay", {"amount": 2})], fault=fault)
    server.script = [broken, Say("Second try", [Call("pay", {"amount": 3})]), "Done"]
    run = await make_agent(store, server.model(api), pay).submit("Go")
    events, result = await read_all(run.stream()), await run.result()

    attempts = only(ModelFinished, events)
    assert [attempt.discarded for attempt in attempts] == [True, False, False]
    lost = [event.text for event in only(TextDelta, events) if event.attempt == attempts[0].attempt]
    assert "".join(lost) == "First try"
    stored = [message.text for message in result.messages if isinstance(message, Reply)]
    assert shown(events) == stored == ["Second try", "Done"]
    assert paid == [3] and len(only(ToolFinished, events)) == len(results_in(result.messages)) == 1
    assert server.requests[0].body == server.requests[1].body and server.refusals == []
