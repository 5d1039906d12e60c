"""The agents that wrote the released databases, and what each run's model has been told to do.

The files depend on these: add to them, and change nothing that is here. What a later schema added
is in `stories_<revision>.py`. To write the file of a new format, run
`python -m tests.released.stories`.
"""

import asyncio
import sqlite3
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

from purra_interaction import (
    ALL_SCOPES,
    Ask,
    Budgets,
    OutcomeUnknown,
    Preset,
    Prices,
    Question,
    Reply,
    RunFailed,
    RunStopped,
    ToolCall,
    ToolContext,
    Usage,
    Worker,
    open_store,
    tool,
)
from purra_interaction.storage.engine.migrate import REVISIONS
from purra_interaction.testing import Clock
from tests.released import stories_0002
from tests.support import Script, ask, call, make_agent, paused, resumed

HERE = Path(__file__).parent
WRITTEN_AT = datetime(2026, 12, 25, tzinfo=UTC)
SCOPE = "acme/是"
ODD_TEXT = 'A NUL \0, half a pair \ud800, a "quote", a \\ and 是'


class Cast:
    """`effects` has what the tools have done. While `writing`, some models and tools fail."""

    def __init__(self, store, writing=False):
        self.effects, self.hanging = [], anyio.Event()

        async def hang():
            self.hanging.set()
            await anyio.sleep_forever()

        @tool(risk="high")
        async def pay(amount: int) -> str:
            """Pay."""
            self.effects.append(f"pay {amount}")
            return "paid"

        @tool
        async def wire(amount: int) -> str:
            """Send money."""
            self.effects.append(f"wire {amount}")
            if amount == 1:
                raise OutcomeUnknown("The line dropped.")
            await hang()

        @tool
        async def book(ctx: ToolContext) -> Ask | str:
            """Book a room."""
            if ctx.outcome is None:
                return Ask(Question("day", "Which day?", type="date"), state={"room": 7})
            return f"room {ctx.state['room']} on {ctx.answers['day']} for {ctx.context['guest']}"

        async def interrupted(request):
            request.on_text("Half a")
            await hang()

        def flaky(request):
            if writing:
                raise RuntimeError("The provider is down.")
            return "Recovered"

        def repeat(request):
            return request.messages[-1].content

        def count(request):
            return f"{len(request.messages)} messages"

        def agent(name, *steps, tools=(), **options):
            preset = Preset(name, "1")
            return make_agent(store, Script(*steps), *tools, preset=preset, **options)

        def delegating(name, child):
            helper = child.as_tool("helper", "Helps.")
            return agent(name, call("helper", task="Help"), repeat, tools=[helper])

        question = ToolCall("ask_user", '{"questions": [{"id": "env", "prompt": "Where?"}]}', "c_1")
        cached = Usage(100, 10, cache_read_tokens=50)
        signed = Reply(ODD_TEXT, [question], cached, opaque={"signature": "abc"})
        plan = call("submit_plan", steps=["Build", "Ship"])
        done = [call("complete_step", step=n) for n in (1, 2)]
        agents = [
            agent("question", signed, repeat, prices=Prices(1_000, 2_000)),
            agent("expiring", ask(default="staging"), repeat, request_timeout=60),
            agent("booking", call("book"), repeat, tools=[book]),
            agent("approval", call("pay", amount=10), repeat, tools=[pay]),
            agent("edited", call("pay", amount=20), repeat, tools=[pay]),
            agent("granted", call("pay", amount=30), repeat, tools=[pay]),
            agent("budget", call("missing"), "Extended"),
            agent("reconcile", call("wire", amount=1), repeat, tools=[wire]),
            agent("crashed", call("wire", amount=2), repeat, tools=[wire]),
            delegating(
                "tree",
                delegating("child", agent("leaf", call("pay", amount=40), repeat, tools=[pay])),
            ),
            agent("plan", plan, done[0], ask(), done[1], "Shipped", mode="planned"),
            agent("chat", "Hello", ask(), count),
            agent("stopped", interrupted, count),
            agent("failed", flaky),
            agent("ready", "Began"),
            agent("cancelled", ask()),
        ]
        self.agents = {agent.preset.id: agent for agent in agents}


async def tell_the_stories(everything):
    store = everything.scoped(SCOPE)
    cast = Cast(store, writing=True)
    agents = cast.agents

    async def pause(name, **options):
        return (await paused(agents[name].run(name, key=name, **options))).request_id

    await Worker([], everything, notify={"audit": lambda notification: None}).run_until_idle()
    await pause("question", budgets=Budgets(max_cost_usd=1, deadline=timedelta(days=2)))
    await pause("booking", context={"guest": "guest-1"})
    await pause("budget", budgets=Budgets(max_model_calls=1, on_exhausted="ask"))
    for name in ("expiring", "approval", "reconcile", "tree", "plan"):
        await pause(name)
    await store.approve(await pause("edited"), arguments={"amount": 21}, key="edit-1", by="finance")
    await store.approve(granted := await pause("granted"), remember="always", by="finance")
    await resumed(store, agents["granted"], granted)
    await store.cancel(await pause("cancelled"))
    await agents["chat"].run("Hi", key="first turn", conversation="talk")
    await pause("chat", conversation="talk")
    await agents["ready"].submit("ready", key="ready")
    await store.ask(Question("env", "Where?"), key="before", checkpoint={"ticket": ODD_TEXT})
    with suppress(RunFailed):
        await agents["failed"].run("failed", key="failed")

    stopping = await agents["stopped"].submit("stopped", key="stopped")
    async with stopping.stream() as events:
        async for event in events:
            if event.type == "text_delta":
                await stopping.stop()
    with suppress(RunStopped):
        await stopping.result()

    # The file is dumped while this tool runs, so to its reader the process died in the call.
    cast.hanging = anyio.Event()
    crashing = asyncio.create_task(agents["crashed"].run("crashed", key="crashed"))
    await cast.hanging.wait()
    return crashing


async def write(target):
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "released.db"
        clock = Clock(WRITTEN_AT - stories_0002.DURATION)
        async with open_store(db, ALL_SCOPES, clock=clock) as everything:
            await stories_0002.tell_the_stories(everything, clock)
            crashing = await tell_the_stories(everything)
            with (
                closing(sqlite3.connect(db)) as connection,
                target.open("x", encoding="utf-8") as out,
            ):
                out.writelines(f"{statement}\n" for statement in connection.iterdump())
            crashing.cancel()


if __name__ == "__main__":
    asyncio.run(write(HERE / f"{REVISIONS[-1]}.sql"))
