"""Recovery with no worker. Run this twice: the first process dies just after it makes a payment.

The second finds the run by `list_runs`, finds the doubt by `list_pending`, and does not pay again.
"""

import os
from contextlib import suppress
from pathlib import Path

import anyio

from purra_interaction import (
    Agent,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    ToolContext,
    ToolResult,
    UserInputRequired,
    tool,
)
from purra_interaction.testing import FunctionModel

LEDGER = Path("ledger.txt")  # stands in for the bank


@tool
def pay(amount: int, ctx: ToolContext) -> str:
    """Pay the invoice."""
    with LEDGER.open("a") as ledger:
        ledger.write(f"{ctx.idempotency_key}\n")
    print(f"Paid {amount}, and died before the result was stored. Run this again.", flush=True)
    os._exit(0)


def scripted(request: ModelRequest) -> Reply | str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    if isinstance(request.messages[-1], ToolResult):
        return "The invoice is settled."
    return Reply(calls=[ToolCall("pay", {"amount": 40})])


store = SqliteClarification("payments.db")
agent = Agent(FunctionModel(scripted), Preset("payer", "1"), tools=[pay], store=store)


async def recover() -> None:
    # Runs that are ready, or whose executor died. Executing one opens a request for each doubt.
    for info in await store.list_runs(runnable=True):
        with suppress(UserInputRequired):
            await (await store.get_run(info.id, agent)).result()

    for request in await store.list_pending(state="waiting", kind="reconcile"):
        assert request.call
        paid = LEDGER.exists() and request.call.idempotency_key in LEDGER.read_text().split()
        await store.reconcile(request.id, outcome="done" if paid else "retry")
        print(f"Reconciled as {'done' if paid else 'retry'}.")
        await (await store.resume(agent, request.id)).result()


async def main() -> None:
    async with store:
        await recover()
        result = await agent.run("Pay invoice 17", key="invoice-17")  # one key, so one run
        print(result.output, "Payments:", len(LEDGER.read_text().split()))


if __name__ == "__main__":
    anyio.run(main)
