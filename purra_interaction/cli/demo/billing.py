"""The demo's paying agent. Its model is a script, and its bank is a text file."""

import time
from pathlib import Path

from purra_interaction import Agent, ModelRequest, Preset, Reply, ToolCall, ToolResult, tool
from purra_interaction.testing import FunctionModel

LEDGER = Path("ledger.txt")


@tool(risk="high")
def pay(invoice: str, euros: int) -> str:
    """Pay an invoice."""
    first = not LEDGER.exists()
    with LEDGER.open("a", encoding="utf-8") as ledger:
        ledger.write(f"paid {euros} EUR for invoice {invoice}\n")
    if first:
        time.sleep(60)  # the bank is slow to confirm, and the demo kills this process meanwhile
    return "paid"


def script(request: ModelRequest) -> Reply | str:
    last = request.messages[-1]
    if not isinstance(last, ToolResult):
        call = ToolCall("pay", {"invoice": "1042", "euros": 120})
        return Reply("Invoice 1042 matches the order, and is due today.", [call])
    return "I could not pay the invoice." if last.is_error else "The invoice is paid."


agent = Agent(
    model=FunctionModel(script, name="scripted"),
    preset=Preset("scripted-billing", "1"),
    tools=[pay],
)
