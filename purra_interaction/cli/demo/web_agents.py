"""The web demo's agents. Their models are scripts, and their tools only pretend."""

import re
from collections.abc import Callable

import anyio

from purra_interaction import (
    Agent,
    ModelRequest,
    OutcomeUnknown,
    Preset,
    Prices,
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    tool,
)
from purra_interaction.testing import FunctionModel


class WordDelay:
    """The time that a model takes to write a word. It is zero while the inbox is being filled."""

    seconds = 0.0


def scripted(script: Callable[[str, list[ToolResult]], Reply]) -> FunctionModel:
    """A model that is a function of the latest prompt and the results since, and streams."""

    async def reply(request: ModelRequest) -> Reply:
        prompt, results = "", list[ToolResult]()
        for message in request.messages:
            if isinstance(message, UserMessage):
                prompt, results = message.text, []
            elif isinstance(message, ToolResult):
                results.append(message)
        written = script(prompt, results)
        await anyio.sleep(12 * WordDelay.seconds)
        for word in re.findall(r"\S+\s*", written.text):
            request.on_text(word)
            await anyio.sleep(WordDelay.seconds)
        usage = Usage(420 + 137 * len(request.messages), 31 + len(written.text) // 4)
        return Reply(written.text, written.calls, usage)

    return FunctionModel(reply, name="scripted")


@tool
def find_order(order: str) -> str:
    """Look up an order."""
    return f"Order {order}: one desk lamp, 84.00 EUR, paid by card. Parcel PX-20417."


@tool
def track_parcel(parcel: str) -> str:
    """List a parcel's scans."""
    days = [f"day {day:2}  {parcel}  no scan since the sorting centre" for day in range(3, 17)]
    return "\n".join([f"day  1  {parcel}  collected", f"day  2  {parcel}  sorted", *days])


@tool(risk="high")
async def refund(order: str, euros: float, note: str) -> str:
    """Refund an order."""
    await anyio.sleep(30 * WordDelay.seconds)
    return f"Refunded {euros:.2f} EUR for order {order}."


@tool(risk="medium")
async def pay(invoice: str, euros: int) -> str:
    """Pay an invoice."""
    if not WordDelay.seconds:  # only while the inbox is being filled, so that a retry works
        raise OutcomeUnknown("the bank did not answer in time")
    return "paid"


@tool
def read_metrics(query: str) -> str:
    """Query the metrics."""
    return f"{query}: 410 ms at the median, up from 180 ms"


def _billing(prompt: str, results: list[ToolResult]) -> Reply:
    if not results:
        call = ToolCall("refund", {"order": "1187", "euros": 84.0, "note": "Lost in transit"})
        return Reply("The order was paid by card, so the full amount can go back to it.", [call])
    return Reply("No refund was made." if results[0].is_error else results[0].content)


def _support(prompt: str, results: list[ToolResult]) -> Reply:
    if prompt.startswith("Where"):
        look = ToolCall("find_order", {"order": "1187"})
        return Reply("It left as parcel PX-20417.") if results else Reply(calls=[look])
    steps = ["Trace the parcel", "Refund the order if it is lost", "Write to the customer"]
    match len(results):
        case 0:
            return Reply(calls=[ToolCall("submit_plan", {"steps": steps})])
        case 1:
            look = ToolCall("find_order", {"order": "1187"})
            track = ToolCall("track_parcel", {"parcel": "PX-20417"})
            return Reply(calls=[look, track, ToolCall("complete_step", {"step": 1})])
        case 4:
            call = ToolCall("billing", {"task": "Refund order 1187 in full"})
            return Reply("The parcel has not been scanned for two weeks, so it is lost.", [call])
        case 5:
            return Reply(calls=[ToolCall("complete_step", {"step": step}) for step in (2, 3)])
    return Reply(
        f"{results[4].content} Here is a draft for the customer:\n\n"
        "We are sorry that your lamp never arrived. The carrier last saw it two weeks ago, so we "
        "count it as lost, and have passed your order to our billing team."
    )


def _accounts(prompt: str, results: list[ToolResult]) -> Reply:
    if not results:
        call = ToolCall("pay", {"invoice": "1042", "euros": 120})
        return Reply("Invoice 1042 matches the order, and is due today.", [call])
    return Reply("I could not pay the invoice." if results[0].is_error else "The invoice is paid.")


def _research(prompt: str, results: list[ToolResult]) -> Reply:
    queries = ["checkout latency", "basket service latency", "tax lookup latency"]
    if len(results) < len(queries):
        return Reply(calls=[ToolCall("read_metrics", {"query": queries[len(results)]})])
    return Reply("The tax lookup accounts for all of it: its median has more than doubled.")


_PRICES = Prices(input=3, output=15)  # made up, like the token counts
_billing_agent = Agent(
    scripted(_billing),
    Preset("billing", "1"),
    tools=[refund],
    request_timeout=4 * 3600,
    prices=_PRICES,
)
support = Agent(
    scripted(_support),
    Preset("support", "1"),
    tools=[find_order, track_parcel, _billing_agent.as_tool("billing", "Handle money.")],
    mode="auto",
    prices=_PRICES,
)
accounts = Agent(scripted(_accounts), Preset("accounts", "1"), tools=[pay])
research = Agent(scripted(_research), Preset("research", "1"), tools=[read_metrics])
