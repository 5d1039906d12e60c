"""`purra check` and `purra move`, around a deploy that changes a gated tool."""

import pytest

from purra_interaction import Agent, Preset, Reply, UserInputRequired, Worker, tool
from purra_interaction.cli.commands import deploys
from purra_interaction.testing import FunctionModel
from tests.support import Script, ask, call, make_agent, results_in
from tests.support.gated import pay, payer


def pause(agent, prompt):
    with pytest.raises(UserInputRequired) as raised:
        agent.sync.run(prompt)
    return raised.value


@pytest.mark.on("sqlite")
def test_a_deploy_over_200_paused_runs_runs_nothing_that_nobody_saw(store, purra, monkeypatch):
    paid, mailed = [], []

    @tool(name="pay", risk="high")
    async def new_pay(to: str, amount: int = 1, currency: str = "EUR"):
        paid.append({"to": to, "amount": amount, "currency": currency})

    @tool(risk="high")
    async def mail(to: str):
        mailed.append(to)

    def reply(request):
        name, to = request.messages[0].text.split()
        return "Done" if results_in(request.messages) else Reply(calls=[call(name, to=to)])

    old = make_agent(store, FunctionModel(reply), payer(paid), mail)
    new = make_agent(store, FunctionModel(reply), new_pay, mail)
    pauses = [pause(old, f"{'pay' if n < 120 else 'mail'} {n}") for n in range(200)]
    for each in pauses[::3]:
        store.sync.approve(each.request_id)
    affected = {each.run_id for each in pauses[:120]}
    monkeypatch.setattr(deploys, "load_agent", {"old": old, "new": new}.get)
    before = store.sync.list_pending(limit=500)

    checked, rehearsed = purra("check", "new", "--json"), purra("move", "new", "--dry-run")

    assert (checked.status, checked.json["checked"]) == (1, 200)
    assert {each["run_id"] for each in checked.json["mismatched"]} == affected
    assert all("currency" in each["reason"] for each in checked.json["mismatched"])
    assert rehearsed.out.count("would move; asked again: pay") == 120
    assert store.sync.list_pending(limit=500) == before

    moved = purra("move", "new", "--json")

    assert (moved.status, [run["outcome"] for run in moved.json["runs"]]) == (0, ["moved"] * 200)
    assert {run["run_id"] for run in moved.json["runs"] if run["asked_again"]} == affected
    assert purra("check", "new").status == 0
    Worker([new]).sync.run_until_idle()
    assert (paid, len(mailed)) == ([], len(pauses[120::3]))

    waiting = store.sync.list_pending(limit=500)
    for request in waiting:
        store.sync.approve(request.id)
    Worker([new]).sync.run_until_idle()
    shown = [request.call.arguments for request in waiting if request.call.name == "pay"]
    assert sorted(map(str, paid)) == sorted(map(str, shown))
    assert (len(paid), len(mailed)) == (120, 80)
    assert len(store.sync.list_runs("completed", limit=500)) == 200
    assert purra("db", "check").status == 0


def test_a_refused_run_is_named_and_the_others_move(store, purra, monkeypatch):

    asking = pause(make_agent(store, Script(ask())), "Ask")
    paying = pause(make_agent(store, Script(pay()), payer([])), "Pay")
    pause(make_agent(store, Script(ask()), preset=Preset("other", "1")), "Ask")
    new = Agent(Script(), Preset("assistant", "2"))
    monkeypatch.setattr(deploys, "load_agent", lambda app: new)

    checked, moved = purra("check", "new"), purra("move", "new")

    assert "2 of 2" in checked.out and "other (1)" in checked.err
    assert moved.status == 1
    assert f"{asking.run_id} refused: " in moved.out
    assert f"{paying.run_id} moved; not run: pay" in moved.out
