"""The stories that use what schema 0002 added. They have a scope of their own."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from unittest.mock import patch

from pydantic import BaseModel

from purra_interaction import (
    Approval,
    Ask,
    Compaction,
    Escalation,
    ModelError,
    Person,
    Preset,
    Prices,
    Question,
    Receiver,
    Reply,
    Retry,
    ToolContext,
    Usage,
    Worker,
    tool,
)
from purra_interaction.admin.sessions import OpenIdAccount, OwnToken, Sessions, SharedToken
from purra_interaction.runtime.worker.notifier import Undelivered
from purra_interaction.storage.records import slack_messages
from purra_interaction.testing import FunctionModel
from tests.support import Script, ask, call, make_agent, paused, results_in, resumed
from tests.support.attachments import PDF, PNG, scan

SCOPE_0002 = "0002"
SCOPE_OF_CALLS = "0002 calls"
SCOPE_OF_RECORDS = "0002 records"  # for what is stored outside any journal
COOKIE, SLACK_MESSAGE = "the secret in a cookie", slack_messages.Place("C024BE91L", "1798156800.1")
PROOFS = [SharedToken(), OwnToken("sha256:0"), OpenIdAccount("sub", "a@example.com", ("ops",))]
DURATION = timedelta(hours=5)  # for which they move the clock
QUORUM = Approval(
    roles={"finance": 3},
    not_requester=True,
    summary="A large refund",
    expires_in=timedelta(days=30),
    remind_every=timedelta(hours=1),
    escalate=[Escalation(after=timedelta(hours=4), to="manager")],
    valid_for=timedelta(days=7),
)
ESCALATED = Approval(roles={"finance": 1}, escalate=QUORUM.escalate)
SUMMARY = "A summary."
LONG_REASON = "Too long to carry over. " * 400


class Receipt(BaseModel):
    total: Decimal


class Cast0002:
    """`effects` has what the tools have done. While `writing`, some models fail."""

    def __init__(self, store, writing=False):
        self.effects = []

        @tool(name="pay", risk="high")
        def old_pay(amount: int): ...

        @tool(risk="high")
        def pay(amount: int, currency: str = "EUR") -> str:
            """Pay."""
            self.effects.append(f"pay {amount} {currency}")
            return "paid"

        @tool(needs_approval=lambda arguments: QUORUM if arguments["euros"] < 80 else ESCALATED)
        def refund(euros: int):
            """Refund."""
            self.effects.append(f"refund {euros}")

        @tool
        def choose(ctx: ToolContext):
            """Ask operations."""
            if ctx.outcome is None:
                return Ask(Question("env", "Where?"), to="ops")
            return ctx.answers["env"]

        @tool
        def read() -> str:
            """Read a long file."""
            return "x" * 4_000

        def failing(**details):
            def step(request):
                if writing:
                    raise ModelError("Refused.", **details)
                return "Recovered"

            return step

        def repeat(request):
            return request.messages[-1].content

        def count(request):
            return f"{len(request.messages)} messages"

        def narrow(request):
            if len(request.messages[2].content) > 1_000:
                raise ModelError("Too long.", kind="context")
            return ask() if len(request.messages) == 3 else "It fits"

        def forgetful(request):
            """It goes by the results, since a summary takes the place of earlier replies."""
            if not request.tools:
                return SUMMARY
            first, results = request.messages[0].text, results_in(request.messages)
            if SUMMARY not in first:
                steps = [call("pay", amount=1), call("pay", amount=2), call("read")]
                long = Usage(9_000) if len(results) == 2 else Usage(10, 5)
                return Reply(calls=[steps[len(results)]], usage=long)
            assert "Never" in first and "left out" in first and first.endswith("summarised")
            return "It remembers" if results[-1].name == "ask_user" else Reply(calls=[ask()])

        def attached(request):
            prompt, _, result = request.messages[:3]
            data = [each.data for each in (*prompt.attachments, *result.attachments)]
            assert data == [PDF.data, PNG.data, PDF.data]
            return "Every byte is there"

        def agent(name, *steps, tools=(), revision="1", model=None, **options):
            preset = Preset(name, revision)
            return make_agent(store, model or Script(*steps), *tools, preset=preset, **options)

        receipt = call("final_result", total="12.50")
        agents = [
            agent(
                "parked",
                failing(kind="rate_limit", retry_after=2 * 86_400),
                retry=Retry(give_up_after=None),
            ),
            agent("refused", failing(kind="auth")),
            agent("blocked", "Began"),
            agent("turns", "Hello", ask(), "Noted", ask(), count),
            agent(
                "summarised",
                model=FunctionModel(forgetful),
                tools=[pay, read],
                compaction=Compaction(at_tokens=5_000, keep_tokens=0),
                prices=Prices(1, 2),
            ),
            agent("clipped", call("read"), narrow, narrow, tools=[read]),
            agent("moved", call("pay", amount=50), repeat, tools=[pay], revision="2"),
            agent("repeated", *[call("pay", amount=60)] * 2, repeat, tools=[pay]),
            agent("attached", call("scan"), ask(), attached, tools=[scan]),
            agent("typed", receipt, output_type=Receipt),
            agent("corrected", "Twelve fifty", ask(), receipt, output_type=Receipt),
            agent("quorum", call("refund", euros=70), "Refunded", tools=[refund]),
            agent("escalated", call("refund", euros=80), "Refunded", tools=[refund]),
            agent("role", call("choose"), repeat, tools=[choose]),
        ]
        self.agents = {agent.preset.id: agent for agent in agents}
        self.tools = {"pay": pay, "count": tool(name="count")(lambda: {"count": 3})}
        self.before_the_move = agent("moved", call("pay", amount=50), tools=[old_pay])
        self.cannot_unblock = agent("blocked", revision="2")


async def tell_the_stories(everything, clock):
    store = everything.scoped(SCOPE_0002)
    cast = Cast0002(store, writing=True)
    agents = cast.agents

    async def pause(name, **options):
        return (await paused(agents[name].run(name, **options))).request_id

    async def deny(name, id, reason):
        await store.deny(id, reason=reason)
        return (await paused(resumed(store, agents[name], id))).request_id

    quorum, escalated = (
        await pause("quorum", requested_by="rita", labels={"order": "A7"}),
        await pause("escalated"),
    )
    await store.approve(quorum, arguments={"euros": 71}, by=Person("ann", roles=["finance"]))
    clock.advance(DURATION.total_seconds())
    for name in ("parked", "blocked"):
        await agents[name].submit(name)
    await Worker([agents["parked"], cast.cannot_unblock], store).run_until_idle()
    for id in (quorum, escalated):
        await store.approve(id, by=Person("max", roles=["manager"]))

    with suppress(ModelError):
        await agents["refused"].run("refused")
    await agents["typed"].run("typed")
    for name in ("clipped", "corrected", "role"):
        await pause(name)
    await paused(agents["attached"].run(["attached", PDF]))
    await deny("repeated", await pause("repeated"), "Not yet")
    await deny(
        "summarised", await deny("summarised", await pause("summarised"), LONG_REASON), "Never"
    )

    first, second, _ = [
        await agents["turns"].submit(prompt, conversation="queue", when_busy="queue")
        for prompt in ("first", "dequeued", "queued")
    ]
    await first.result()
    await paused(second.result())

    calls = everything.scoped(SCOPE_OF_CALLS)
    await calls.call(cast.tools["count"], {}, key="counted")
    await paused(calls.call(cast.tools["pay"], {"amount": 90}, key="waits"))

    moving = await cast.before_the_move.submit("moved")
    await store.approve((await paused(moving.result())).request_id)
    await moving.move_to(agents["moved"], by="ops")

    await _fill_the_other_tables(everything.scoped(SCOPE_OF_RECORDS))


def sessions_of(store):
    return Sessions(store, "the server's key", timedelta(days=7).total_seconds())


def refusing(**how):
    def refuse(notification):
        raise Undelivered("Refused.", **how)

    return Receiver(refuse, types=["request.opened"])


async def _fill_the_other_tables(store):
    pay = Cast0002(store).tools["pay"]
    erased = await paused(store.call(pay, {"amount": 91}, key="erased", labels={"who": "ada"}))
    await store.approve(erased.request_id, remember="always", by="finance")
    await store.call(pay, {"amount": 91}, key="erased")
    await store.revoke((await store.grants())[0].id, by="finance")
    await store.erase(run=erased.run_id, by="privacy")

    asked = await store.ask(Question("env", "Where?"), labels={"order": "B8"})
    await store._backend.write(lambda tx: slack_messages.add(tx, asked.id, SLACK_MESSAGE))
    receivers = {"gone": refusing(gone=True), "paused": refusing(retry_after=60)}
    await Worker([], store, notify=receivers).run_until_idle()

    for number, proof in enumerate(PROOFS):
        with patch("secrets.token_urlsafe", return_value=f"{COOKIE} {number}"):
            await sessions_of(store).start(proof)
