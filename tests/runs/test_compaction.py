"""A long history is clipped or summarised for the model alone."""

import pytest

from purra_interaction import (
    Compaction,
    HistoryCompacted,
    InvalidArgument,
    ModelError,
    Reply,
    ToolResult,
    UserMessage,
    tool,
)
from purra_interaction.admin.upkeep import check
from purra_interaction.domain.journal.history import size_of
from tests.support import ask, assert_valid_history, call, make_agent, paused, resumed

pytestmark = pytest.mark.anyio


@tool
def read(size: int) -> str:
    """Read."""
    return "start" + "x" * size + "end"


@tool(risk="high")
def pay(to: str): ...


class Small:
    """A model with a window of so many characters. `calls` maps prompts to calls."""

    name = "small"

    def __init__(self, window=10**9, **calls):
        self.window, self.calls, self.summary = window, calls, "A summary."
        self.requests, self.summarised, self.refused = [], [], 0

    async def reply(self, request):
        assert_valid_history(request.messages)
        assert isinstance(request.messages[0], UserMessage)
        if sum(map(size_of, request.messages)) > self.window:
            self.refused += 1
            raise ModelError("Too long.", kind="context")
        if not request.tools:
            self.summarised.append(request.messages[0].text)
            return Reply(self.summary)
        self.requests.append(request)
        last = request.messages[-1]
        step = self.calls.get(getattr(last, "text", None))
        return Reply(calls=[step], opaque="signed") if step else Reply("y" * 300, opaque="signed")

    @property
    def seen(self):
        return self.requests[-1].messages


async def chat(agent, turns):
    for number in range(turns):
        result = await agent.run(f"turn {number}", conversation="c")
    return result


async def test_older_turns_become_a_summary_for_the_model_and_stay_in_the_history(store):
    model = Small()
    agent = make_agent(store, model, compaction=Compaction(at_tokens=500, keep_tokens=200))
    result = await chat(agent, 12)
    assert max(sum(map(size_of, request.messages)) for request in model.requests) <= 2000
    assert "A summary." in model.seen[0].text and model.seen[-1].text == "turn 11"
    assert "turn 0" in model.summarised[0] and "Summary so far: A summary." in model.summarised[1]
    assert len(result.messages) == 24 and await check(store) == []
    assert result.conversation_usage.model_calls == 12 + len(model.summarised)


async def test_signed_reasoning_from_before_a_summary_is_not_sent_back(store):
    model = Small()
    agent = make_agent(store, model, compaction=Compaction(at_tokens=500, keep_tokens=200))
    while not model.summarised:
        await chat(agent, 1)
    await chat(agent, 1)
    assert [m.opaque for m in model.seen if isinstance(m, Reply)][-2:] == [None, "signed"]


@pytest.mark.parametrize("compaction", [None, Compaction(at_tokens=500)])
async def test_what_people_decided_is_carried_word_for_word_through_every_summary(
    store, compaction
):
    model = Small(3000, deny=call("pay", to="Mallory"), allow=call("pay", to="Bob"), ask=ask())
    agent = make_agent(store, model, pay, compaction=compaction)
    for prompt, verb, payload in [
        ("deny", "deny", {"reason": "Never Mallory"}),
        ("allow", "approve", {"arguments": {"to": "Alice"}}),
        ("ask", "answer", {"answers": {"env": "the blue one"}}),
    ]:
        id = (await paused(agent.run(prompt, conversation="c"))).request_id
        await getattr(store, verb)(id, **payload)
        await resumed(store, agent, id)
    await chat(agent, 25)
    assert len(model.summarised) > 2
    assert model.seen[0].text.split("\n")[-3:] == [
        '- Denied the call pay{"to":"Mallory"}. Reason: Never Mallory',
        '- Approved the call pay{"to":"Alice"}.',
        '- Answered "Which environment?": "the blue one"',
    ]


@pytest.mark.on("sqlite")
async def test_an_answer_that_was_changed_and_changed_back_is_carried_as_the_last(store):
    model = Small(3000, ask=ask())
    agent = make_agent(store, model)
    for answer in ("blue", "green", "blue"):
        id = (await paused(agent.run("ask", conversation="c"))).request_id
        await store.answer(id, answers={"env": answer})
        await resumed(store, agent, id)
    await chat(agent, 15)
    assert [line.split()[-1] for line in model.seen[0].text.split("\n")[-2:]] == [
        '"green"',
        '"blue"',
    ]


@pytest.mark.on("sqlite")
async def test_when_decisions_outgrow_their_room_denials_go_last(store):
    model = Small(2000, **{f"pay {n}": call("pay", to=f"person {n}") for n in range(30)})
    agent = make_agent(store, model, pay)
    for prompt in model.calls:
        id = (await paused(agent.run(prompt, conversation="c"))).request_id
        await (store.deny if prompt == "pay 0" else store.approve)(id)
        await resumed(store, agent, id)
    text = model.seen[0].text
    assert 'Denied the call pay{"to":"person 0"}' in text and '"person 1"' not in text
    assert "older ones are left out" in text


async def test_an_oversized_result_is_clipped_with_no_summary_and_later_ones_are_not(store):
    model = Small(100_000, huge=call("read", size=1_000_000), large=call("read", size=45_000))
    agent = make_agent(store, model, read)
    run = await agent.submit("huge", conversation="c")
    assert len((await run.result()).messages[2].content) == 1_000_008
    [event] = [event for event in await run.events() if isinstance(event, HistoryCompacted)]
    await agent.run("large", conversation="c")
    first, second = (m.content for m in model.seen if isinstance(m, ToolResult))
    assert (first[:5], first[-3:], len(first), len(second)) == (
        "start",
        "end",
        event.clipped_to,
        45_008,
    )
    assert (model.refused, model.summarised) == (1, [])


async def test_one_long_run_is_compacted_and_keeps_its_task(store):
    class Busy(Small):
        async def reply(self, request):
            reply = await super().reply(request)
            more = request.tools and len(self.requests) < 30
            return Reply(calls=[call("read", size=150), call("read", size=50)]) if more else reply

    model = Busy()
    await make_agent(store, model, read, compaction=Compaction(at_tokens=400)).run("The task")
    assert model.seen[0].text.endswith("\nThe task") and len(model.summarised) > 1


async def test_a_prompt_that_cannot_fit_fails_its_turn_and_not_its_conversation(store):
    agent = make_agent(store, Small(3000))
    await chat(agent, 2)
    with pytest.raises(ModelError, match="Too long") as raised:
        await agent.run("z" * 50_000, conversation="c")
    assert raised.value.kind == "context"
    assert (await chat(agent, 1)).output


async def test_a_summary_that_fails_fails_the_run_and_it_can_proceed(store):
    model = Small()
    model.summary = " "
    agent = make_agent(store, model, compaction=Compaction(at_tokens=100))
    with pytest.raises(ModelError, match=r"could not be summarised\. It wrote no text") as raised:
        await chat(agent, 5)
    model.summary = "A summary."
    run = await store.get_run(raised.value.run_id, agent)
    assert (await (await run.proceed()).result()).output


def test_keeping_more_than_the_threshold_is_refused():
    with pytest.raises(InvalidArgument, match="keep_tokens"):
        Compaction(at_tokens=100, keep_tokens=100)
