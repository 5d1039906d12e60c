"""The demo's agent whose payment needs two people. Its model is a script, and nothing is paid."""

from purra_interaction import (
    Agent,
    Approval,
    ModelRequest,
    Preset,
    Reply,
    ToolCall,
    ToolResult,
    tool,
)
from purra_interaction.testing import FunctionModel

TWO_OF_FINANCE = Approval(
    roles={"finance": 2}, not_requester=True, summary="A payment to a new supplier"
)


@tool(risk="high", needs_approval=TWO_OF_FINANCE)
def transfer(supplier: str, euros: int) -> str:
    """Pay a supplier by bank transfer."""
    return f"Sent {euros} EUR to {supplier}."


def script(request: ModelRequest) -> Reply | str:
    last = request.messages[-1]
    if not isinstance(last, ToolResult):
        call = ToolCall("transfer", {"supplier": "Nordlicht GmbH", "euros": 9000})
        return Reply("The contract is signed, and the deposit is due.", [call])
    return "Nothing was sent." if last.is_error else last.content


agent = Agent(
    model=FunctionModel(script, name="scripted"),
    preset=Preset("scripted-treasury", "1"),
    tools=[transfer],
)
