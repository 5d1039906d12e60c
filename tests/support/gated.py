"""A tool with an effect that can be counted, for the tests of who may run it and how often."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from purra_interaction import tool
from tests.support import call, paused, resumed


def payer(ledger, **policy):
    """`pay`, which needs approval unless the policy says otherwise."""

    @tool(**{"risk": "high", **policy})
    async def pay(to: str, amount: int = 1) -> str:
        ledger.append((to, amount))
        return f"paid {to}"

    return pay


@tool(name="refund", risk="high")
def capped_refund(euros: Annotated[Decimal, Field(le=5000)]) -> str:
    return "refunded"


def pay(to="a", **arguments):
    return call("pay", to=to, **arguments)


async def approved(store, agent, **decision):
    """Start a run and approve the request that it pauses on. Returns the request's id."""
    pause = await paused(agent.run("Go", store=store))
    await store.approve(pause.request_id, **decision)
    return pause.request_id


async def approved_and_resumed(store, agent, **decision):
    return await resumed(store, agent, await approved(store, agent, **decision))


async def events_of(store, run_id, type):
    return [event for event in await (await store.get_run(run_id)).events() if event.type == type]
