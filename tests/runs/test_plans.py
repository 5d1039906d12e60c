"""The three modes, and the plan that a run keeps."""

import pytest

from purra_interaction import InvalidAnswer, InvalidArgument, Preset, tool
from tests.support import Script, ask, call, make_agent, paused, results_in, resumed
from tests.support.gated import events_of, pay, payer

pytestmark = pytest.mark.anyio


def plan(*steps):
    return call("submit_plan", steps=list(steps))


def done(step):
    return call("complete_step", step=step)


async def plan_of(store, run_id):
    return [(step.text, step.done) for step in (await (await store.get_run(run_id)).info()).plan]


def errors(result):
    return [each.is_error for each in results_in(result.messages)]


@pytest.mark.parametrize(
    ("mode", "needs_plan", "paid"),
    [
        ("reactive", True, ["before", "after"]),
        ("planned", False, ["after"]),
        ("auto", False, ["before", "after"]),
        ("auto", True, ["after"]),
    ],
)
async def test_the_mode_says_which_tools_need_a_plan(store, mode, needs_plan, paid):
    model = Script(pay("before"), plan("Pay"), pay("after"), "done")
    pays = payer(ledger := [], risk="low", needs_plan=needs_plan)
    result = await make_agent(store, model, pays).run("Go", mode=mode)
    assert [to for to, _ in ledger] == paid
    assert ("Call submit_plan first" in model.results[0].content) == ("before" not in paid)
    assert await plan_of(store, result.run_id) == ([] if mode == "reactive" else [("Pay", False)])


async def test_nobody_is_asked_to_approve_a_call_that_lacks_its_plan(store):
    agent = make_agent(store, Script(pay(), "done"), payer([]), mode="planned")
    assert errors(await agent.run("Go")) == [True]


@pytest.mark.parametrize("mode", ["planned", "auto"])
async def test_a_plan_its_progress_and_the_tool_list_survive_questions(store, reopen, mode):
    steps = ask(), plan("Build", "Ship"), done(1), ask(), done(2), "done"
    models = [Script(*steps) for _ in range(3)]
    pause = await paused(make_agent(store, models[0]).run("Go", mode=mode))
    await store.answer(pause.request_id, answers={"env": "x"})
    # These agents are reactive: the mode is the run's.
    pause = await paused(resumed(reopen(), make_agent(None, models[1]), pause.request_id))
    assert await plan_of(reopen(), pause.run_id) == [("Build", True), ("Ship", False)]
    await store.answer(pause.request_id, answers={"env": "x"})
    result = await resumed(reopen(), make_agent(None, models[2]), pause.request_id)

    assert (errors(result), result.usage.model_calls) == ([False] * 5, 6)
    assert [e.step for e in await events_of(store, result.run_id, "plan_changed")] == [None, 1, 2]
    assert "Next is 2: Ship" in models[2].results[2].content
    first, *later = [(r.instructions, list(r.tools)) for model in models for r in model.requests]
    assert [spec.name for spec in first[1]] == ["ask_user", "submit_plan", "complete_step"]
    assert later == [first] * 5


async def test_a_revision_keeps_as_many_steps_done_as_were(store):
    model = Script(
        [plan("Test", "Fix", "Test"), done(1), done(2)], plan("Read", "Test", "Fix", "Test"), "done"
    )
    result = await make_agent(store, model, mode="planned").run("Go")
    expected = [("Read", False), ("Test", True), ("Fix", True), ("Test", False)]
    assert await plan_of(store, result.run_id) == expected


async def test_bad_plans_and_steps_are_error_results_that_change_nothing(store):
    plans = [plan(), plan(" "), plan(True), plan(*"x" * 101), call("submit_plan", steps="x")]
    steps = [done(0), done(2), done("1"), done(True), call("complete_step")]
    model = Script(done(1), plan("One"), plans, steps, "done")
    result = await make_agent(store, model, mode="auto").run("Go")
    assert errors(result) == [True, False, *[True] * 10]
    assert await plan_of(store, result.run_id) == [("One", False)]


async def test_each_version_of_a_plan_is_an_approval(store):
    model = Script(plan("One"), plan("Two"), "done")
    agent = make_agent(store, model, mode="planned", approve_plans=True)
    [first] = (await paused(agent.run("Go"))).requests
    assert (first.kind, first.call.arguments) == ("approval", {"steps": ["One"]})
    assert await plan_of(store, first.run_id) == []
    for remember in ("run", "always"):
        with pytest.raises(InvalidAnswer, match="not allowed"):
            await store.approve(first.id, remember=remember)
    await store.approve(first.id)
    second = (await paused(resumed(store, agent, first.id))).request_id
    assert await plan_of(store, first.run_id) == [("One", False)]
    await store.approve(second)
    await resumed(store, agent, second)
    assert await plan_of(store, first.run_id) == [("Two", False)]


@pytest.mark.parametrize("end", ["denied", "expired"])
async def test_a_plan_that_is_not_approved_is_no_plan(store, clock, end):
    model, pays = Script(plan("Pay"), pay(), "done"), payer(ledger := [], risk="low")
    agent = make_agent(store, model, pays, mode="planned", approve_plans=True, request_timeout=60)
    pause = await paused(agent.run("Go"))
    if end == "denied":
        await store.deny(pause.request_id, reason="It was denied")
    clock.advance(60)
    assert errors(await resumed(store, agent, pause.request_id)) == [True, True]
    assert end in model.results[0].content
    assert (ledger, await plan_of(store, pause.run_id)) == ([], [])


async def test_an_edited_plan_is_the_plan_and_the_model_is_shown_it(store):
    model = Script(plan("Ship"), done(2), "done")
    agent = make_agent(store, model, mode="planned", approve_plans=True)
    pause = await paused(agent.run("Go"))
    for steps in ([], [" "], "Ship"):
        with pytest.raises(InvalidAnswer):
            await store.approve(pause.request_id, arguments={"steps": steps})
    await store.approve(pause.request_id, arguments={"steps": ["Test", "Ship"]})
    await resumed(store, agent, pause.request_id)
    assert '["Test","Ship"]' in model.results[0].content
    assert await plan_of(store, pause.run_id) == [("Test", False), ("Ship", True)]


@pytest.mark.parametrize("parallel_tools", [True, False])
@pytest.mark.parametrize("mode", ["planned", "auto"])
async def test_calls_written_for_a_denied_revision_do_not_run(store, mode, parallel_tools):
    model = Script(plan("Look"), [pay("old"), plan("Pay"), pay("new"), done(1)], "done")
    pays = payer(ledger := [], risk="low", needs_plan=True)
    options = {"mode": mode, "parallel_tools": parallel_tools, "approve_plans": True}
    run = await make_agent(store, model, pays, **options).submit("Go")
    await store.approve((await paused(run.result())).request_id)
    await store.deny((await paused(run.result())).request_id)
    assert errors(await run.result()) == [False, False, True, True, True]
    assert (ledger, await plan_of(store, run.id)) == ([("old", 1)], [("Look", False)])


async def test_a_child_has_its_own_mode_and_plan(store):
    options = {"preset": Preset("planner", "1"), "mode": "planned", "approve_plans": True}
    planner = make_agent(None, Script(plan("One"), done(1), "done"), **options)
    model = Script(call("planner", task="Plan"), "done")
    run = await make_agent(store, model, planner.as_tool("planner", "Plans.")).submit("Go")
    request = await store.approve((await paused(run.result())).request_id)
    await run.result()
    assert request.agent_path == ("assistant", "planner")
    assert [await plan_of(store, id) for id in (run.id, request.run_id)] == [[], [("One", True)]]


async def test_an_unknown_mode_or_a_tool_named_like_a_planning_tool_is_refused(store):
    own = tool(name="submit_plan")(lambda: "")
    with pytest.raises(InvalidArgument, match="reactive, planned, auto"):
        make_agent(store, Script(), mode="plan")
    with pytest.raises(InvalidArgument, match="two tools named submit_plan"):
        make_agent(store, Script(), own, mode="auto")
    with pytest.raises(InvalidArgument, match="two tools named submit_plan"):
        await make_agent(store, Script(), own).submit("Go", mode="planned")
    assert await store.list_runs() == []


async def test_steps_sent_as_json_text_are_the_plan(store):
    model = Script(call("submit_plan", steps='["Look", "Ship"]'), done(1), "Done")
    result = await make_agent(store, model).run("Go", mode="auto")
    assert await plan_of(store, result.run_id) == [("Look", True), ("Ship", False)]
