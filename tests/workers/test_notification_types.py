"""The types of notification that a receiver must ask for, and the blocked runs of one of them."""

from decimal import Decimal

import pytest

from purra_interaction import Agent, InvalidArgument, Preset, Receiver
from purra_interaction.integrations.slack import messages
from purra_interaction.testing import FunctionModel
from tests.support import Script, ask, call, make_agent
from tests.support.receiving import Ear
from tests.support.workers import work_off

pytestmark = pytest.mark.anyio


def revision(store, name):
    return Agent(FunctionModel(lambda request: "Done"), Preset("clerk", name), store=store)


async def test_a_receiver_gets_the_types_that_it_asks_for_and_no_others(store):
    bare, chosen = Ear(), Ear()
    types = ["run.completed", "run.cancelled", "request.cancelled"]
    notify = {"bare": bare, "chosen": Receiver(chosen, types=types)}
    await work_off([], store, notify=notify)
    await revision(store, "1").run("Go")
    asking = make_agent(store, Script(ask("env")))
    run = await asking.submit("Go")
    await work_off([asking], store)
    await run.cancel()
    await work_off([], store, notify=notify)

    assert bare.types == ["request.opened"]
    assert chosen.types == ["run.completed", "request.cancelled", "run.cancelled"]
    assert (chosen[0].output, chosen[0].value) == ("Done", None)
    assert [messages.of_notification(each, None)["text"].split(":")[0] for each in chosen] == [
        "A run completed",
        "A question was cancelled",
        "A run was cancelled",
    ]


@pytest.mark.parametrize(
    ("kind", "value"), [(dict[str, Decimal], {"euros": "12.50"}), (bool, False), (str, "12")]
)
async def test_a_typed_result_is_announced_as_plain_json(store, kind, value):
    notify = Receiver(ear := Ear(), ["run.completed"])
    await work_off([], store, notify=notify)
    agent = make_agent(store, Script(call("final_result", value=value)), output_type=kind)
    result = await agent.run("Go")
    await work_off([], store, notify=notify)
    assert [(repr(each.value), each.output) for each in ear] == [(repr(value), result.output)]


async def test_what_is_owed_of_a_dropped_type_waits_for_a_worker_that_asks(store):
    ear, agent = Ear(), revision(store, "1")
    await work_off([], store, notify=ear)
    await work_off([], store, notify=Receiver(ear, ["run.completed"]))
    owed = await agent.run("Go")
    await work_off([], store, notify=ear)
    await agent.run("Go")
    assert ear == []
    await work_off([], store, notify=Receiver(ear, ["run.completed"]))
    assert [each.run.id for each in ear] == [owed.run_id]


@pytest.mark.parametrize("types", [[], "run.failed", ["run.done"], None])
def test_types_that_are_not_a_list_of_known_names_are_refused(types):
    with pytest.raises(InvalidArgument, match="`types` must"):
        Receiver(print, types)


async def test_a_blocked_run_is_listed_and_announced_once_until_it_is_taken(store):
    ear, old, new = Ear(), revision(store, "1"), revision(store, "2")
    run, other = await old.submit("Go"), await new.submit("Go")
    for _ in range(2):
        await work_off([new], store, notify=Receiver(ear, ["run.blocked"]))

    [info] = await store.list_runs(blocked=True)
    assert (info.id, info.status, info.blocked) == (run.id, "ready", True)
    assert [each.id for each in await store.list_runs(blocked=False)] == [other.id]
    assert [each.run for each in ear] == [info]

    await work_off([old], store)
    assert not (await run.info()).blocked
    assert await store.list_runs(blocked=True) == []


async def test_a_run_that_another_worker_has_taken_is_not_announced_as_blocked(store):
    ear, old = Ear(), revision(store, "1")
    notify = Receiver(ear, ["run.blocked", "run.completed"])
    await work_off([], store, notify=notify)
    await old.submit("Go")
    await work_off([revision(store, "2")], store)
    await work_off([old], store)
    await work_off([], store, notify=notify)
    assert ear.types == ["run.completed"]
