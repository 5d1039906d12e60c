"""For the released code to run: a worker that holds an approved payment until it reads a line."""

import sys
from pathlib import Path

import purra_interaction
from purra_interaction import (
    Agent,
    Preset,
    Reply,
    ToolCall,
    ToolResult,
    Worker,
    open_store,
    tool,
)
from purra_interaction.testing import FunctionModel


def payer(store, ledger, after_paying=lambda: None, revision="1"):
    @tool(risk="high")
    def pay(euros: int) -> str:
        """Pay the supplier."""
        with ledger.open("a") as lines:
            print(euros, file=lines)
        after_paying()
        return "receipt 1"

    def reply(request):
        last = request.messages[-1]
        if isinstance(last, ToolResult):
            return Reply(f"Paid: {last.content}")
        return Reply(calls=[ToolCall("pay", {"euros": 40})])

    return Agent(FunctionModel(reply), Preset("payer", revision), tools=[pay], store=store)


def hold():
    print(purra_interaction.__file__, flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    store = open_store(sys.argv[1], lease=600)
    agent = payer(store, Path(sys.argv[2]), hold)
    agent.sync.submit("Pay")
    Worker([agent]).sync.run_until_idle()
    store.sync.approve(store.sync.list_pending()[0].id)
    Worker([agent]).sync.run_until_idle()
