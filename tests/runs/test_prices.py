import sys

import anyio
import genai_prices
import pytest
from genai_prices import data_snapshot

from purra_interaction import (
    AgentMismatch,
    BudgetExceeded,
    Budgets,
    InvalidArgument,
    ModelError,
    Preset,
    Prices,
    Reply,
    Usage,
)
from purra_interaction.testing import FunctionModel
from tests.support import Script, ask, call, make_agent, paused, resumed

pytestmark = pytest.mark.anyio

PRICES = Prices(input=1_000, output=2_000)  # so a scripted reply, 10 in and 5 out, costs 0.02


def child_of(model, **options):
    return make_agent(None, model, preset=Preset("child", "1"), **options).as_tool(
        "child", "Helps."
    )


async def test_cost_adds_up_over_children_and_pauses_at_the_prices_of_the_time(store):
    model = Script(call("child", task="Help"), ask(), "Done")
    child = child_of(Script("Helped"), prices=Prices(100, 200))
    pause = await paused(make_agent(store, model, child, prices=PRICES).run("Go"))
    await store.answer(pause.request_id, answers={"env": "staging"})
    dearer = make_agent(store, model, child, prices=Prices(10_000, 20_000))
    result = await resumed(store, dearer, pause.request_id)

    run = await store.get_run(result.run_id)
    costs = [event.usage.cost_usd for event in await run.events() if event.type == "model_finished"]
    assert costs == [0.02, 0.002, 0.02, 0.2]
    assert result.usage.cost_usd == (await run.info()).usage.cost_usd == 0.242


async def test_one_unpriced_call_leaves_the_whole_cost_unknown(store):
    model = Script(call("child", task="Help"), "Done")
    result = await make_agent(store, model, child_of(Script("Helped")), prices=PRICES).run("Go")
    assert result.usage.cost_usd is None


async def test_cached_tokens_have_their_own_prices_and_a_models_own_cost_wins(store):
    prices = Prices(1_000, 2_000, cache_read=100, cache_write=1_250)
    cached = Usage(100, 10, cache_read_tokens=50, cache_write_tokens=40)
    for usage, cost in (
        (cached, 0.01 + 0.005 + 0.05 + 0.02),
        (Usage(10, 10, cache_read_tokens=50), 0.001 + 0.02),  # more cached than read
        (Usage(1, 1, cost_usd=7.0), 7),
    ):
        result = await make_agent(store, Script(Reply("Hi", usage=usage)), prices=prices).run("Go")
        assert result.usage.cost_usd == pytest.approx(cost)
        assert result.usage.cache_read_tokens == usage.cache_read_tokens


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("openai:gpt-4o", "openai", "gpt-4o"),
        ("openai-chat:gpt-4o", "openai", "gpt-4o"),
        ("anthropic:claude-sonnet-4-5", "anthropic", "claude-sonnet-4-5"),
        ("pydantic-ai:google:gemini-2.5-pro", "google", "gemini-2.5-pro"),
    ],
)
async def test_a_hosted_model_is_priced_from_the_list(store, name, provider, model):
    counts = {"input_tokens": 300_000, "output_tokens": 100, "cache_read_tokens": 500}
    scripted = FunctionModel(lambda request: Reply("Hi", usage=Usage(**counts)), name)
    result = await make_agent(store, scripted).run("Go", budgets=Budgets(max_cost_usd=10))
    listed = genai_prices.calc_price(genai_prices.Usage(**counts), model, provider_id=provider)
    assert result.usage.cost_usd == float(listed.total_price) > 0


async def test_a_list_that_loses_a_model_does_not_harm_its_runs(store, monkeypatch):
    agent = make_agent(store, FunctionModel(lambda request: "Hi", "openai:gpt-4o"))
    monkeypatch.setattr(data_snapshot, "_custom_snapshot", data_snapshot.DataSnapshot([], False))
    assert (await agent.run("Go", budgets=Budgets(max_cost_usd=1))).usage.cost_usd > 0
    with pytest.raises(InvalidArgument, match="needs a price"):
        newer = make_agent(store, FunctionModel(str, "openai:gpt-4o"))
        await newer.submit("Go", budgets=Budgets(max_cost_usd=1))


@pytest.mark.parametrize("name", ["function", "openai-chat:my-llama", "nobody:gpt-4o"])
async def test_a_cost_budget_on_an_unpriced_child_is_refused_at_submit(store, name):
    agent = make_agent(store, Script(), child_of(FunctionModel(str, name)), prices=PRICES)
    with pytest.raises(InvalidArgument, match=f"price for {name}, the model of agent child@1"):
        await agent.submit("Go", budgets=Budgets(max_cost_usd=1))
    assert await store.list_runs() == []


async def test_without_the_extra_a_cost_budget_names_it(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    agent = make_agent(store, FunctionModel(lambda request: "Hi", "openai:gpt-4o"))
    assert (await agent.run("Go")).usage.cost_usd is None
    with pytest.raises(InvalidArgument, match="extra 'prices'"):
        await agent.submit("Go", budgets=Budgets(max_cost_usd=1))


async def test_a_cost_budget_outlives_a_pause_and_needs_its_prices_to_resume(store):
    model = Script(ask(), call("missing"), "Done")
    agent = make_agent(store, model, prices=PRICES)
    pause = await paused(agent.run("Go", budgets=Budgets(max_cost_usd=0.04)))
    await store.answer(pause.request_id, answers={"env": "staging"})
    with pytest.raises(AgentMismatch, match="has a cost budget"):
        await store.resume(make_agent(store, model), pause.request_id)
    run = await store.resume(agent, pause.request_id)
    with pytest.raises(BudgetExceeded, match=r"max_cost_usd is spent: 0\.04 used of 0\.04"):
        await run.result()
    assert [request.max_output_tokens for request in model.requests] == [20, 5]
    assert (await (await run.proceed(0.03)).result()).usage.cost_usd == 0.06
    assert (await run.info()).budgets.max_cost_usd == 0.07


async def test_a_spent_cost_budget_can_ask_for_more(store):
    agent = make_agent(store, Script(call("missing"), "Done"), prices=PRICES)
    pause = await paused(agent.run("Go", budgets=Budgets(max_cost_usd=0.02, on_exhausted="ask")))
    assert (pause.requests[0].budget.name, pause.requests[0].budget.used) == ("max_cost_usd", 0.02)
    await store.approve(pause.request_id)
    assert (await resumed(store, agent, pause.request_id)).output == "Done"


async def test_a_model_whose_output_is_free_still_spends_the_budget(store):
    model = Script(call("missing"), call("missing"), "Done")
    agent = make_agent(store, model, prices=Prices(1_000, 0))
    with pytest.raises(BudgetExceeded, match=r"0\.02 used of 0\.025"):
        await agent.run("Go", budgets=Budgets(max_cost_usd=0.025))
    assert [request.max_output_tokens for request in model.requests] == [None, None]


async def test_parallel_children_cannot_overspend(store):
    async def greedy(request):
        await anyio.lowlevel.checkpoint()
        return Reply("Helped", usage=Usage(0, request.max_output_tokens))

    child = child_of(FunctionModel(greedy), prices=PRICES, max_reply_tokens=20)
    agent = make_agent(store, Script([call("child", task="Help")] * 5), child, prices=PRICES)
    run = await agent.submit("Go", budgets=Budgets(max_cost_usd=0.12))
    with pytest.raises(BudgetExceeded):
        await run.result()
    assert (await run.info()).usage.cost_usd == 0.12


@pytest.mark.parametrize(
    ("name", "prices", "cost"),
    [("mine", PRICES, 0.1), ("perplexity:sonar", None, 0.0001)],
    ids=["own prices", "a fee for each call is not taken for a price of tokens"],
)
async def test_a_lost_call_is_priced_by_a_process_that_has_no_agent(
    store, reopen, name, prices, cost
):
    async def hang(request):
        await (await reopen().get_run(run.id)).cancel()
        await anyio.sleep_forever()

    run = await make_agent(store, FunctionModel(hang, name), prices=prices).submit("x" * 400)
    async with run.stream() as events:
        [lost] = [event async for event in events if event.type == "model_finished"]
    assert (lost.usage.estimated, lost.usage.cost_usd) == (True, cost)


@pytest.mark.parametrize("bad", [-1, float("nan"), float("inf"), "3", True])
async def test_an_amount_that_is_not_money_is_refused(store, bad):
    for make in (lambda: Prices(bad, 1), lambda: Prices(1, 1, bad), lambda: Prices(None, 1)):
        with pytest.raises(InvalidArgument, match="dollars for a million tokens"):
            make()
    with pytest.raises(InvalidArgument, match="max_cost_usd"):
        Budgets(max_cost_usd=bad)
    with pytest.raises(ModelError, match="cost as a float"):
        await make_agent(store, Script(Reply("Hi", usage=Usage(1, 1, cost_usd=bad)))).run("Go")


@pytest.mark.parametrize("budget", [{"max_cost_usd": 0.5}, {"max_total_tokens": 500}])
async def test_a_prompt_that_the_budget_cannot_cover_is_never_sent(store, budget):
    agent = make_agent(store, model := Script("Done"), prices=PRICES)
    with pytest.raises(BudgetExceeded, match="too little for the next model call"):
        await agent.run("word " * 1000, budgets=Budgets(**budget))
    assert model.requests == []
    assert (await agent.run("word " * 300, budgets=Budgets(**budget))).output == "Done"
