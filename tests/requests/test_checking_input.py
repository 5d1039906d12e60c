"""Checking an answer or an edit holds up nothing else."""

import threading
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


@pytest.mark.parametrize(
    ("check", "reply", "verb", "payload"),
    [
        ("schema_faults", call("pay", memo="a"), "approve", {"arguments": {"memo": "b"}}),
        ("normalise_answers", ask(), "answer", {"answers": {"env": "staging"}}),
    ],
    ids=["edit", "answer"],
)
async def test_others_go_on_and_may_settle_first(store, monkeypatch, check, reply, verb, payload):
    id = (await paused(make_agent(store, Script(reply), pay).run("Go"))).request_id
    began, may_end, real = threading.Event(), threading.Event(), getattr(settle, check)

    def held(*given):
        began.set()
        may_end.wait()
        return real(*given)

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
