"""Checking an answer or an edit holds up nothing else."""

import re
import threading
from decimal import Decimal
from typing import Annotated

import anyio
import pytest
from pydantic import Field

from purra_interaction import InvalidAnswer, Question, RequestClosed, tool
from purra_interaction.domain.rules import settle
from tests.support import Script, ask, call, make_agent, paused

pytestmark = pytest.mark.anyio


@tool(risk="high")
def pay(memo: Annotated[str, Field(pattern=r"^(\w+\s?)*$")]):
    return memo


async def test_an_edit_that_just_misses_a_pattern_is_refused(store):
    pause = await paused(make_agent(store, Script(call("pay", memo="Refund")), pay).run("Go"))
    memo = "Refund for the damaged parcel from last Tuesday and the day after."
    with pytest.raises(InvalidAnswer, match="does not match"):
        await store.approve(pause.request_id, arguments={"memo": memo})


@pytest.mark.on("sqlite")
@pytest.mark.parametrize(
    ("limits", "good", "bad", "why"),
    [
        ({"le": Decimal("0.3")}, "0.30", "0.300000000000000000001", "at most 0.3"),
        ({"gt": 0}, "1e-30", "0.00", "more than 0$"),
        ({"multiple_of": Decimal("0.05")}, 19.95, "19.99", "a multiple of 0.05"),
        ({"decimal_places": 2}, "1.100", 1.005, "at most 2 digits after the point"),
        ({"max_digits": 4}, "12.34", "123.45", "at most 4 digits"),
        ({"max_digits": 4, "decimal_places": 2}, "99.99", "100", "2 digits before the point"),
        ({}, "1200.00", "1,200.00", "must be a number such as"),
        ({}, None, True, "must be a number or text or null"),
    ],
)
async def test_an_edit_past_a_decimals_limits_is_never_approved(store, limits, good, bad, why):
    @tool(risk="high")
    def split(euros: list[Annotated[Decimal, Field(**limits)] | None]):
        return "paid"

    agent = make_agent(store, Script(call("split", euros=[]), "Done."), split)
    id = (await paused(agent.run("Go"))).request_id
    with pytest.raises(InvalidAnswer) as refused:
        await store.approve(id, arguments={"euros": [bad]})
    assert re.search(why, refused.value.problems["euros.0"])
    assert (await store.get(id)).state == "waiting"
    await store.approve(id, arguments={"euros": [good]})


@pytest.mark.parametrize(
    ("check", "reply", "verb", "payload"),
    [
        ("schema_faults", call("pay", memo="a"), "approve", {"arguments": {"memo": "b"}}),
        ("normalise_answers", ask(), "answer", {"answers": {"env": "staging " * 20}}),
    ],
    ids=["edit", "answer"],
)
async def test_others_go_on_and_may_settle_first(store, monkeypatch, check, reply, verb, payload):
    id = (await paused(make_agent(store, Script(reply), pay).run("Go"))).request_id
    began, may_end, real = threading.Event(), threading.Event(), getattr(settle, check)

    def held(*given, **options):
        began.set()
        may_end.wait()
        return real(*given, **options)

    async def loses():
        with pytest.raises(RequestClosed):
            await getattr(store, verb)(id, **payload)

    monkeypatch.setattr(settle, check, held)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(loses)
        await anyio.to_thread.run_sync(began.wait)
        try:
            await store.ask(Question("q", "Why?"))
            await store.deny(id)
        finally:
            may_end.set()
