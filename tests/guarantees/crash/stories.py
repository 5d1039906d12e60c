"""The stories. One that is added here is swept with kills and with failing writes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from purra_interaction import Budgets, Compaction, ModelError, Reply, Retry, Usage
from tests.guarantees.crash.world import effect
from tests.support import ask, call, results_in

STORIES = {}
# For the costlier sweeps: people who decide, children side by side, and a run that is ended.
VARIED = ["payment", "tree", "cancellation"]
DEADLINE = timedelta(days=1)


@dataclass(frozen=True)
class Story:
    """An agent, made from a `Cast`, and what comes of it when nothing goes wrong."""

    agent: Callable
    ledger: list[str]
    asks: list[str]  # the kinds of its requests, in order
    ends: str = "completed"  # or "cancelled", or an error's code
    model_calls: int = 30  # its budget
    streams: bool = False
    parks: bool = False

    @property
    def budgets(self):
        return Budgets(max_model_calls=self.model_calls, max_tool_calls=20, deadline=DEADLINE)


def story(**expected):
    def declare(agent):
        STORIES[agent.__name__] = Story(agent, **expected)
        return agent

    return declare


@story(ledger=["reserve seat", "pay fare", "mail ticket"], asks=["question", "approval"])
def payment(cast):
    return cast.agent(
        "clerk",
        [ask("account"), call("reserve", item="seat")],
        call("pay", item="fare"),
        call("mail", item="ticket"),
        "Booked.",
        tools=[
            effect("reserve", idempotent=True),
            effect("pay", risk="high"),
            effect("mail"),
        ],
    )


@story(ledger=["pay fare"], asks=["approval"], ends="cancelled")
def cancellation(cast):
    pay = effect("pay", risk="high", hangs=True)
    return cast.agent("clerk", call("pay", item="fare"), cast.hang, tools=[pay])


@story(ledger=["pay first", "pay second"], asks=[], ends="budget_exceeded", model_calls=2)
def overspending(cast):
    steps = (call("pay", item=item) for item in ("first", "second", "third"))
    return cast.agent("clerk", *steps, tools=[effect("pay")])


@story(ledger=["mail notice", "pay invoice"], asks=["approval"])
def tree(cast):
    def delegate(name):
        return call(name, task="Do your part")

    pay, mail = effect("pay", risk="high"), effect("mail")
    payer = cast.agent("payer", call("pay", item="invoice"), "Paid.", tools=[pay])
    buyer = cast.agent("buyer", delegate("payer"), "Bought.", tools=[payer.as_tool("payer", "Pay")])
    writer = cast.agent("writer", call("mail", item="notice"), "Sent.", tools=[mail])
    children = [buyer.as_tool("buyer", "Buy"), writer.as_tool("writer", "Write")]
    return cast.agent("lead", [delegate("buyer"), delegate("writer")], "Done.", tools=children)


@story(ledger=["pay fare"], asks=["approval"])
def approved_plan(cast):
    return cast.agent(
        "planner",
        call("submit_plan", steps=["Pay"]),
        call("pay", item="fare"),
        call("complete_step", step=1),
        "Done.",
        tools=[effect("pay")],
        mode="planned",
        approve_plans=True,
    )


@story(ledger=["pay fare"], asks=[])
def plan_on_demand(cast):
    return cast.agent(
        "planner",
        call("pay", item="too soon"),
        call("submit_plan", steps=["Pay"]),
        [call("pay", item="fare"), call("complete_step", step=1)],
        "Done.",
        tools=[effect("pay", needs_plan=True)],
        mode="auto",
    )


@story(ledger=["pay fare"], asks=[], streams=True)
def streaming(cast):
    return cast.agent(
        "clerk",
        cast.stream("Paying ", "now.", calls=[call("pay", item="fare")]),
        cast.stream("It ", "is ", "paid."),
        tools=[effect("pay")],
    )


@story(ledger=["pay fare"], asks=[], parks=True)
def outage(cast):
    def refused_once(name, step):
        def reply(request):
            if name in {fact.step for fact in cast.world.facts("refusal")}:
                return step
            cast.world.note("refusal", step=name)
            raise ModelError("Overloaded.", kind="unavailable")

        return reply

    steps = refused_once("first", call("pay", item="fare")), refused_once("last", "Paid.")
    return cast.agent("clerk", *steps, tools=[effect("pay")], retry=Retry())


@story(ledger=["pay fare", "mail ticket"], asks=["approval"])
def compaction(cast):
    def reply(request):
        """It goes by the last result, since a summary takes the place of earlier replies."""
        if not request.tools:
            return "The fare is paid."
        match [result.name for result in results_in(request.messages)]:
            case []:
                return call("pay", item="fare")
            case ["pay"]:
                return Reply(calls=[call("mail", item="ticket")], usage=Usage(input_tokens=9000))
            case names:
                assert names == ["mail"] and "The fare is paid." in request.messages[0].text
                return "Booked."

    tools = [effect("pay", risk="high"), effect("mail")]
    return cast.agent(
        "clerk", *[reply] * 3, tools=tools, compaction=Compaction(at_tokens=5000, keep_tokens=0)
    )
