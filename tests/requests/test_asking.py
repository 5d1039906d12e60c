"""A run asks, pauses, is answered and goes on."""

import json
from datetime import timedelta

import anyio
import pytest

from purra_interaction import (
    Ask,
    InvalidAnswer,
    Preset,
    Question,
    Reply,
    RequestClosed,
    ToolCall,
    ToolContext,
    Usage,
    tool,
)
from tests.support import ON_BOTH_LOOPS, Script, ask, call, make_agent, paused, resumed

pytestmark = ON_BOTH_LOOPS


async def test_a_run_pauses_and_goes_on_from_another_store(reopen):
    looked = []

    @tool
    def look() -> str:
        looked.append(1)
        return "seen"

    model = Script([call("look"), ask(choices=["staging", "production"])], "Done")
    pause = await paused(make_agent(reopen(), model, look).run("Ship it"))

    store = reopen()
    request = await store.get(pause.request_id)
    assert pause.requests == [request] == await store.list_pending()
    assert (request.kind, request.state, request.revision) == ("question", "waiting", 1)
    assert (request.run_id, request.agent_path) == (pause.run_id, ("assistant",))
    assert looked == [1]

    ready = await store.answer(request.id, revision=1, key="k", answers={"env": " STAGING "})
    assert (ready.state, ready.revision, ready.answers) == ("ready", 2, {"env": "staging"})

    result = await resumed(reopen(), make_agent(None, model, look), request.id)
    assert (result.output, result.usage) == ("Done", Usage(20, 10, 2, 2))
    assert model.results[0].content == "seen"
    assert json.loads(model.results[1].content) == {"answers": {"env": "staging"}}
    assert (looked, len(model.requests)) == ([1], 2)
    assert (await store.get(request.id)).state == "resumed"
    assert await store.list_pending() == []


async def test_a_year_stored_before_it_was_refused_still_reads_back(store, monkeypatch):
    day = {"id": "day", "prompt": "When?", "type": "date", "default": "0026-12-25"}
    model = Script(call("ask_user", questions=[day]), "Done")
    agent = make_agent(store, model)
    with monkeypatch.context() as earlier:
        earlier.setattr("purra_interaction.domain.questions.dates._FIRST_YEAR", 1)
        pause = await paused(agent.run("Go"))
        await store.answer(pause.request_id, answers={"day": "0026-12-24"})
    assert (await store.get(pause.request_id)).questions[0].default == "0026-12-25"
    await resumed(store, agent, pause.request_id)
    assert json.loads(model.results[0].content) == {"answers": {"day": "0026-12-24"}}


async def test_an_answer_outlives_the_rules_that_let_its_question_be_asked(store, monkeypatch):
    def refuse(arguments):
        raise ValueError("a newer rule")

    model = Script(ask(), "Done")
    agent = make_agent(store, model)
    pause = await paused(agent.run("Go"))
    monkeypatch.setattr("purra_interaction.runtime.tools.builtin.questions_in", refuse)
    await store.answer(pause.request_id, answers={"env": "x"})
    await resumed(store, agent, pause.request_id)
    assert json.loads(model.results[0].content) == {"answers": {"env": "x"}}


async def test_resuming_early_pauses_again_and_resuming_late_returns_the_stored_result(store):
    model = Script(ask(), "Done")
    agent = make_agent(store, model)
    pause = await paused(agent.run("Go"))
    assert (await paused(resumed(store, agent, pause.request_id))).requests == pause.requests
    await store.answer(pause.request_id, answers={"env": "x"})
    assert await resumed(store, agent, pause.request_id) == await resumed(
        store, agent, pause.request_id
    )
    assert len(model.requests) == 2


async def test_racing_resumes_execute_the_run_once(store, reopen):
    model = Script(ask(), "Done")
    agent = make_agent(store, model)
    pause = await paused(agent.run("Go"))
    await store.answer(pause.request_id, answers={"env": "x"})
    runs = [
        await each.resume(agent, pause.request_id) for each in (store, store, reopen(), reopen())
    ]
    outputs = []

    async def finish(run):
        outputs.append((await run.result()).output)

    async with anyio.create_task_group() as tasks:
        for run in runs:
            tasks.start_soon(finish, run)
    assert (outputs, len(model.requests)) == (["Done"] * 4, 2)


@pytest.mark.parametrize(
    ("questions", "complaint"),
    [
        ([{"id": "a"}], "needs a prompt"),
        ([{"id": "a", "prompt": "A?"}] * 2, "Two questions"),
        ([{"id": "a", "prompt": "A?", "choices": [str(n) for n in range(101)]}], "100"),
        ([{"id": f"q{n}", "prompt": "A?"} for n in range(21)], "20"),
        (7, "must be a list"),
    ],
)
async def test_a_malformed_question_is_an_error_that_the_model_can_mend(
    store, questions, complaint
):
    model = Script(call("ask_user", questions=questions), ask())
    pause = await paused(make_agent(store, model).run("Go"))
    assert model.results[0].is_error and complaint in model.results[0].content
    assert len(pause.requests) == 1


async def test_parallel_questions_each_get_their_own_answer(store):
    model = Script([ask(), ask(), ask("region", "Where?")], "Done")
    agent = make_agent(store, model)
    first, second, third = (await paused(agent.run("Go"))).requests
    assert len({first.id, second.id, third.id}) == 3

    await store.answer(third.id, answers={"region": "c"})
    await store.answer(second.id, answers={"env": "b"})
    assert await store.list_runs(runnable=True) == []
    assert (await paused(resumed(store, agent, third.id))).requests == [first]
    await store.answer(first.id, answers={"env": "a"})
    await resumed(store, agent, first.id)
    answers = [json.loads(result.content)["answers"] for result in model.results]
    assert answers == [{"env": "a"}, {"env": "b"}, {"region": "c"}]


async def test_an_answer_given_while_the_round_still_runs_needs_no_pause(store, reopen):
    @tool
    async def answer_it() -> str:
        [request] = await reopen().list_pending()
        return (await reopen().answer(request.id, revision=1, answers={"env": "x"})).state

    model = Script([ask(), call("answer_it")], "Done")
    assert (await make_agent(store, model, answer_it).run("Go")).output == "Done"
    assert [result.content for result in model.results] == ['{"answers":{"env":"x"}}', "ready"]


async def test_an_answered_tool_does_not_go_on_while_another_request_waits(store):
    went_on = []

    @tool
    async def confirm(ctx: ToolContext) -> Ask | None:
        return went_on.append(ctx.outcome) if ctx.outcome else Ask(Question("ok", "Sure?"))

    @tool
    async def answer_it() -> None:
        while len(pending := await store.list_pending()) < 2:
            await anyio.lowlevel.checkpoint()
        await store.answer(pending[1].id, answers={"ok": "yes"})

    model = Script([ask(), call("confirm"), call("answer_it")], "Done")
    agent = make_agent(store, model, confirm, answer_it)
    pause = await paused(agent.run("Go"))
    assert went_on == []
    await store.answer(pause.request_id, answers={"env": "x"})
    await resumed(store, agent, pause.request_id)
    assert went_on == ["answered"]


async def test_a_redelivered_answer_leaves_the_next_question_waiting(store):
    agent = make_agent(store, Script(ask(), ask(), "Done"))
    first = await paused(agent.run("Go"))
    await store.answer(first.request_id, revision=1, key="k", answers={"env": "a"})
    second = await paused(resumed(store, agent, first.request_id))

    again = await store.answer(first.request_id, revision=1, key="k", answers={"env": "a"})
    assert (again.id, again.state) == (first.request_id, "resumed")
    assert await store.list_pending() == second.requests


async def test_an_answered_request_is_pending_until_the_next_pause_or_the_end(store):
    seen = []

    async def look(request):
        seen.append([(each.id, each.state) for each in await store.list_pending()])
        return ask() if len(seen) == 1 else "Done"

    agent = make_agent(store, Script(ask(), look, look))
    first = (await paused(agent.run("Go"))).request_id
    await store.answer(first, answers={"env": "a"})
    second = (await paused(resumed(store, agent, first))).request_id
    await store.answer(second, answers={"env": "b"})
    await resumed(store, agent, second)
    assert (seen, await store.list_pending()) == ([[(first, "ready")], [(second, "ready")]], [])


async def test_a_tool_asks_in_turn_and_keeps_its_state(reopen):
    @tool
    def interview(ctx: ToolContext) -> Ask | list[str]:
        heard = [*ctx.state, ctx.answers["word"]] if ctx.outcome else []
        return (
            Ask(Question("word", f"Word {len(heard)}?"), state=heard) if len(heard) < 3 else heard
        )

    model = Script(call("interview"), "Done")
    agent = make_agent(reopen(), model, interview)
    run = await agent.submit("Go")
    for number, word in enumerate("abc"):
        await paused(run.result())
        store = reopen()
        [request] = await store.list_pending()
        assert request.questions[0].prompt == f"Word {number}?"
        await store.answer(request.id, answers={"word": word})
        run = await store.resume(agent, request.id)
    assert (await run.result()).usage.tool_calls == 1
    assert json.loads(model.results[0].content) == ["a", "b", "c"]


@pytest.mark.parametrize("answers", [{"env": ""}, {"env": " \n"}, {"env": None}, {}])
async def test_a_blank_answer_is_refused(store, answers):
    pause = await paused(make_agent(store, Script(ask())).run("Go"))
    with pytest.raises(InvalidAnswer, match="env"):
        await store.answer(pause.request_id, answers=answers)
    assert await store.list_pending() == pause.requests


async def test_a_declined_question_reaches_the_model_with_its_reason(store):
    model = Script(ask(), "Done")
    agent = make_agent(store, model)
    pause = await paused(agent.run("Go"))
    await store.deny(pause.request_id, reason="Not mine to say")
    await resumed(store, agent, pause.request_id)
    told = json.loads(model.results[0].content)
    assert (told["declined"], told["reason"], "answers" in told) == (True, "Not mine to say", False)


async def test_a_request_waits_for_ever_unless_it_has_an_expiry(store, clock):
    model = Script(ask(default="staging"), "Done")
    hasty = make_agent(store, model, request_timeout=timedelta(days=1))
    patient = await paused(make_agent(store, model).run("Go"))
    expiring = await paused(hasty.run("Go"))
    assert expiring.requests[0].expires_at == clock() + timedelta(days=1)

    clock.advance(timedelta(days=30))
    with pytest.raises(RequestClosed, match="expired"):
        await store.answer(expiring.request_id, answers={"env": "late"})
    assert await store.list_pending() == patient.requests
    assert (await store.get(expiring.request_id)).state == "expired"
    assert [run.id for run in await store.list_runs(runnable=True)] == [expiring.run_id]

    await resumed(store, hasty, expiring.request_id)
    told = json.loads(model.results[0].content)
    assert (told["expired"], told["defaults"], "answers" in told) == (
        True,
        {"env": "staging"},
        False,
    )


@pytest.mark.parametrize("outcome", ["declined", "expired"])
async def test_a_tool_learns_why_it_has_no_answer(store, clock, outcome):
    @tool
    def confirm(ctx: ToolContext) -> Ask | str:
        question = Question("ok", "Sure?", type="boolean", default=True)
        return f"{ctx.outcome} {ctx.answers}" if ctx.outcome else Ask(question, expires_in=60)

    model = Script(call("confirm"), "Done")
    agent = make_agent(store, model, confirm)
    pause = await paused(agent.run("Go"))
    if outcome == "declined":
        await store.deny(pause.request_id)
    clock.advance(61)
    await resumed(store, agent, pause.request_id)
    assert model.results[0].content == f"{outcome} {{}}"


async def test_a_tool_that_asks_again_never_takes_an_old_answer_for_a_new_one(store, clock):
    seen = []

    @tool
    def confirm(ctx: ToolContext) -> Ask | None:
        seen.append((ctx.outcome, ctx.answers))
        return Ask(Question("ok", "Sure?"), expires_in=10) if len(seen) < 4 else None

    agent = make_agent(store, Script(call("confirm"), "Done"), confirm, request_timeout=100)
    run = await agent.submit("Go")
    await store.answer((await paused(run.result())).request_id, answers={"ok": "yes"})
    await store.deny((await paused(run.result())).request_id)
    await paused(run.result())
    clock.advance(10)
    await run.result()
    assert seen == [(None, {}), ("answered", {"ok": "yes"}), ("declined", {}), ("expired", {})]


async def test_calls_with_empty_or_reused_ids_get_ids_that_last(store):
    @tool
    def ping() -> str:
        return "pong"

    first = Reply(calls=[ToolCall("ping", ""), ToolCall("ping", "{}"), ToolCall("ping", {}, "c1")])
    model = Script(first, [ToolCall("ping", {}, "c1"), ask()], "Done")
    agent = make_agent(store, model, ping)
    pause = await paused(agent.run("Go"))
    before = model.results
    await store.answer(pause.request_id, answers={"env": "x"})
    await resumed(store, agent, pause.request_id)
    assert model.results[:3] == before
    assert [result.content for result in model.results[:4]] == ["pong"] * 4
    assert [result.call_id == "c1" for result in model.results[2:4]] == [True, False]


async def test_any_string_can_be_stored_and_shown(reopen):
    odd = "a\0b \ud800 \\u0000 \"'; -- 是 \x1b[2J %s :name"
    store = reopen(scope=odd)
    model = Script(Reply(odd, [ask(odd, odd)]), odd)
    agent = make_agent(store, model, instructions=odd)
    pause = await paused(agent.run(odd, key=odd, conversation=odd, context={odd: odd}))
    request = await store.answer(pause.request_id, answers={odd: odd}, key=odd, by=odd)
    assert (request.scope, request.answers, request.settled_by) == (odd, {odd: odd}, odd)
    assert json.loads(json.dumps(store.public_view(request)))["questions"][0]["prompt"] == odd

    result = await resumed(store, agent, request.id)
    assert (result.output, result.messages[0].text) == (odd, odd)
    [info] = await store.list_runs(conversation=odd)
    assert (info.title, info.conversation) == (odd, odd)
    assert (await agent.submit(odd, key=odd)).id == info.id


async def test_a_character_that_came_in_two_halves_reads_the_same_after_a_pause(reopen):
    halves = "".join(map(chr, (0xD83D, 0xDE00)))  # JSON joins them

    @tool
    def echo() -> str:
        """Return the halves."""
        return halves

    store, model = reopen(scope=halves), Script(Reply(halves, [call("echo")]), ask(), "Done")
    agent = make_agent(store, model, echo, preset=Preset(halves, halves))
    pause = await paused(agent.run(halves))
    for _ in range(2):
        await store.answer(pause.request_id, answers={"env": "staging"}, key=halves)
    await resumed(store, agent, pause.request_id)
    _, before, after = (request.messages for request in model.requests)
    assert (before, before[0].text) == (after[:3], "😀")
