"""A conversation outgrows its model's context window. PURRA_TEST_TURNS sets how long it is."""

import json
import os

import pytest

from purra_interaction import Agent, Compaction, Preset, UserInputRequired, tool
from tests.providers.strict_server import Call, Fail, Say, StrictServer

pytestmark = [pytest.mark.on("sqlite"), pytest.mark.anyio]

TURNS = int(os.environ.get("PURRA_TEST_TURNS", "60"))
WINDOW = 3000  # tokens, of four characters each
REASON = "Account 4471 is frozen by a court order"


@tool(risk="high")
def pay(account: int) -> str:
    """Pay an account."""
    return "paid"


@tool
def read(lines: int) -> str:
    """Read the log."""
    return "all is well\n" * lines


def provider(received):
    """Does what a prompt says. Its summaries keep nothing, so the library must keep a denial."""
    tokens = len(json.dumps(received.body)) // 4
    if tokens > WINDOW:
        return Fail(400, "Too many tokens.", "context_length_exceeded")
    last, usage = received.body["messages"][-1], (tokens, 20)
    if not received.body.get("tools"):
        return Say("They talked.", usage=usage)
    if last["role"] == "tool":
        return Say("Done.", usage=usage)
    *_, verb, number = last["content"].split()
    calls = {
        "pay": Call("pay", {"account": int(number)}),
        "read": Call("read", {"lines": int(number)}),
    }
    return Say(calls=[calls[verb]], usage=usage) if verb in calls else Say("Done.", usage=usage)


def prompt(turn):
    if turn % 10 == 2:
        return f"Please pay {turn}"
    if turn % 5 == 0:
        return f"Please read {5000 if turn % 25 == 0 else 50}"  # the first is over the window
    return "Some small talk. " * 30 + f"This is turn {turn}"


@pytest.mark.parametrize("compaction", [None, Compaction(at_tokens=2000, keep_tokens=500)])
async def test_a_long_conversation_goes_on_and_keeps_an_early_denial(store, compaction):
    with StrictServer(provider) as server:
        model = server.model("openai-chat")
        agent = Agent(
            model, Preset("a", "1"), tools=[pay, read], store=store, compaction=compaction
        )
        for turn in range(1, TURNS + 1):
            run = await agent.submit(prompt(turn), conversation="chat")
            try:
                await run.result()
            except UserInputRequired as pause:
                id = pause.request_id
                await (store.deny(id, reason=REASON) if turn == 2 else store.approve(id))
            assert (await run.result()).output == "Done."

    last = json.dumps(server.requests[-1].body)
    assert "They talked." in last and REASON in last
    assert not server.refusals
