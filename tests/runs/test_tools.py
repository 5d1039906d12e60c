"""What a tool is given, and what the model hears of it."""

import enum
import json
import socket
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

import anyio
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from purra_interaction import (
    Agent,
    InvalidAnswer,
    InvalidArgument,
    Preset,
    Reply,
    ToolCall,
    ToolContext,
    tool,
)
from tests.support import ON_BOTH_LOOPS, PRESET, Script, ask, call, make_agent, paused, resumed

pytestmark = ON_BOTH_LOOPS


class Colour(enum.Enum):
    RED = "red"


class Address(BaseModel):
    city: str
    floor: int = 0


async def outcome_of(store, the_tool, arguments=None):
    model = Script(ToolCall(the_tool.name, {} if arguments is None else arguments), "Done")
    assert (await make_agent(store, model, the_tool).run("Go")).output == "Done"
    return model.results[0]


async def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def ship(
        ctx: ToolContext,
        json: str,
        speed: Literal["slow", "fast"] = "slow",
        n: int = Field(1, gt=0),
    ):
        """Ship a parcel.

        Args:
            json: The label.
        """
        return json

    assert (ship.spec.description, ship(None, "still callable")) == (
        "Ship a parcel.",
        "still callable",
    )
    assert ship.spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["json"],
        "properties": {
            "json": {"type": "string", "description": "The label."},
            "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
            "n": {"type": "integer", "exclusiveMinimum": 0, "default": 1},
        },
    }


async def test_arguments_arrive_as_their_types(store):
    got = []

    @tool
    def send(to: Address, on: date, price: Decimal, colour: Colour = Colour.RED, note: str = None):  # noqa: RUF013
        got.extend([to, on, price, colour, note])

    await outcome_of(store, send, '{"to": {"city": "Oslo"}, "on": "2026-12-25", "price": "1.10"}')
    assert got == [Address(city="Oslo"), date(2026, 12, 25), Decimal("1.10"), Colour.RED, None]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"n": 1',
        "null",
        "[1]",
        '{"n": NaN}',
        '{"n": 1, "n": 2}',
        '{"n": ' + "[" * 5000 + "]" * 5000 + "}",
        {"n": float("inf")},
        {"n": "NaN"},
        {"n": 1, "other": 2},
        {},
        [1],
    ],
    ids=lambda arguments: str(arguments)[:20],
)
async def test_bad_arguments_never_reach_the_tool(store, arguments):
    @tool
    def count(n: float):
        pytest.fail("It ran")

    result = await outcome_of(store, count, arguments)
    assert result.is_error and result.content.startswith("Not run")


@pytest.mark.parametrize(
    "kind", [SecretStr, Annotated[str, AfterValidator(lambda text: text + "!")]]
)
async def test_an_argument_that_storing_would_change_is_refused(store, kind):
    @tool
    def use(value: kind):
        pytest.fail("It ran")

    assert "value would change" in (await outcome_of(store, use, {"value": "x"})).content


async def test_a_default_is_never_swapped_for_what_storing_makes_of_it(store):
    @tool
    def login(token: SecretStr = SecretStr("hunter2")):  # noqa: B008
        return token.get_secret_value()

    @tool
    def search(tags=(), word: Annotated[str, AfterValidator(str.lower)] = "ALL"):
        return [tags, word]

    assert "token would change" in (await outcome_of(store, login)).content
    assert (await outcome_of(store, search)).content == '[[], "all"]'


@pytest.mark.parametrize(
    "hint",
    [ToolContext | None, Annotated[ToolContext, "x"], Annotated[ToolContext, "x"] | None],
    ids=["optional", "annotated", "both"],
)
async def test_the_model_cannot_supply_the_context(store, hint):
    @tool
    def where(ctx: hint = None):
        return ctx.scope

    forged = {"ctx": {"run_id": "r", "scope": "other", "idempotency_key": "k"}}
    assert where.spec.parameters["properties"] == {}
    assert (await outcome_of(store, where, forged)).content.startswith("Not run")
    assert (await outcome_of(store, where)).content == "default"


class Wrapped(BaseModel):
    default: ToolContext


@dataclass
class Page:
    rows: object


@pytest.mark.parametrize("hint", [list[ToolContext], ToolContext | str, Wrapped], ids=str)
async def test_a_context_that_only_the_model_could_supply_is_refused(hint):
    def where(ctx: hint): ...
    def twice(ctx: ToolContext, again: ToolContext): ...

    for function in (where, twice):
        with pytest.raises(InvalidArgument, match="make up its ToolContext"):
            tool(function)


async def test_the_model_neither_sees_nor_overrides_what_a_partial_binds(store):
    def query(sql: str, tenant: str, secret: str = ""):
        """Run a query."""
        return tenant

    base = partial(query, tenant="acme")
    base.note = "Python flattens no partial that has attributes"
    bound = tool(partial(base, secret="hunter2"))
    assert (bound.name, bound.spec.description) == ("query", "Run a query.")
    assert list(bound.spec.parameters["properties"]) == ["sql"]
    assert (await outcome_of(store, bound, {"sql": "x", "tenant": "other"})).is_error
    assert (await outcome_of(store, bound, {"sql": "x"})).content == "acme"


class Booking(BaseModel, strict=True):
    day: date
    seats: int


async def test_a_strict_model_takes_what_json_can_say_and_no_more(store):
    @tool
    def book(booking: Booking):
        return booking.day.year

    good = {"day": "2026-12-25", "seats": 2}
    assert (await outcome_of(store, book, {"booking": good})).content == "2026"
    refused = await outcome_of(store, book, {"booking": good | {"seats": "2"}})
    assert refused.is_error and "seats" in refused.content and "day" not in refused.content


async def test_a_clean_up_that_raises_in_a_tool_s_task_group_leaves_it_uncertain(store):
    async def fragile():
        try:
            await anyio.sleep_forever()
        finally:
            raise OSError("cannot roll back")

    @tool(timeout=0.01)
    async def pay():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(fragile)
            await anyio.sleep_forever()

    pause = await paused(make_agent(store, Script(call("pay")), pay).run("Go"))
    assert pause.requests[0].kind == "reconcile"


async def test_a_method_is_a_tool_only_once_it_is_bound(store):
    class Billing:
        def refund(self, order: str):
            return f"refunded {order}"

    with pytest.raises(InvalidArgument, match=r"tool\(instance.refund\)"):
        tool(Billing.refund)
    result = await outcome_of(store, tool(Billing().refund), {"order": "A7"})
    assert result.content == "refunded A7"


async def test_an_edit_that_is_no_decimal_leaves_the_approval_waiting(store):
    @tool(risk="high")
    def pay(amount: Decimal, fee: Decimal = Decimal("1E+3")):
        return str(amount)

    model = Script(call("pay", amount="9.00"), "Done")
    agent = make_agent(store, model, pay)
    id = (await paused(agent.run("Go"))).request_id
    for amount in ("4,50", "lots", "NaN", ""):
        with pytest.raises(InvalidAnswer):
            await store.approve(id, arguments={"amount": amount})
    await store.approve(id, arguments={"amount": "4.50"})
    await resumed(store, agent, id)
    assert model.results[0].content.endswith("\n4.50")


async def test_an_unknown_tool_is_answered_with_those_on_offer(store):
    model = Script(call("teleport"), "Done")
    await make_agent(store, model).run("Go")
    assert model.results[0].is_error and "ask_user" in model.results[0].content


@pytest.mark.parametrize(
    "error", [KeyError("why"), SystemExit("why"), ExceptionGroup("g", [OSError("why")])]
)
async def test_an_exception_is_an_error_result(store, error):
    @tool
    async def fail():
        raise error

    result = await outcome_of(store, fail)
    assert result.is_error and "why" in result.content


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (Colour.RED, '"red"'),
        (datetime(2026, 12, 25, tzinfo=UTC), '"2026-12-25T00:00:00Z"'),
        (Decimal("1.10"), '"1.10"'),
        (b"text", '"text"'),
        (b"\xff\x00", '"_wA="'),
        ({date(2026, 12, 25): {1}}, '{"2026-12-25": [1]}'),
        (Address(city="是"), '{"city": "是", "floor": 0}'),
        (None, "null"),
    ],
    ids=repr,
)
async def test_a_result_reads_the_same_before_and_after_a_pause(store, value, content):
    model = Script(call("give"), ask(), "Done")
    agent = make_agent(store, model, tool(name="give")(lambda: value))
    pause = await paused(agent.run("Go"))
    before = model.results[0]
    await store.answer(pause.request_id, answers={"env": "x"})
    await resumed(store, agent, pause.request_id)
    assert model.results[0] == before
    assert (before.content, before.is_error) == (content, False)


async def test_a_result_that_cannot_be_stored_is_named(store):
    loop = []
    loop += [loop, loop]
    with socket.socket() as client:
        for value, name in [
            ({"client": client}, "socket"),
            ("x" * 9_000_000, "limit"),
            (loop, "deep"),
        ]:
            result = await outcome_of(store, tool(name="give")(lambda: value))  # noqa: B023
            assert "ran, result unavailable" in result.content and name in result.content


async def test_an_iterator_in_a_result_is_named_and_not_read(store):
    rows = iter([1, 2])
    for value in (rows, {date(2026, 12, 25): [rows]}, Page(rows)):
        result = await outcome_of(store, tool(name="give")(lambda: value))  # noqa: B023
        assert "ran, result unavailable" in result.content and "list_iterator" in result.content
    assert list(rows) == [1, 2]


async def test_a_live_client_is_named_alike_whether_or_not_its_round_pauses(store):
    with socket.socket() as client:
        give = tool(name="give")(lambda: client)
        unpaused = await outcome_of(store, give)
        model = Script([call("give"), ask()], "Done")
        agent = make_agent(store, model, give)
        pause = await paused(agent.run("Go"))
    await store.answer(pause.request_id, answers={"env": "x"})
    await resumed(store, agent, pause.request_id)
    assert (model.results[0].content, model.results[0].is_error) == (unpaused.content, True)
    assert "socket" in unpaused.content


async def test_calls_run_together_and_are_answered_in_call_order(store):
    barrier = threading.Barrier(50, timeout=30)

    @tool
    def meet(n: int) -> int:
        barrier.wait()
        return n

    model = Script([call("meet", n=n) for n in range(50)], "Done")
    await make_agent(store, model, meet).run("Go")
    assert [result.content for result in model.results] == [str(n) for n in range(50)]


async def test_a_run_pauses_only_when_the_rest_of_its_round_is_done(store):
    @tool
    async def slow() -> str:
        assert len(await store.list_pending()) == 1
        await anyio.wait_all_tasks_blocked()
        return "slow"

    run = await make_agent(store, Script([ask(), call("slow")]), slow).submit("Go")
    await paused(run.result())
    assert [e.content for e in await run.events() if e.type == "tool_finished"] == ["slow"]


async def test_the_calls_of_a_reply_that_was_cut_off_do_not_run(store):
    model = Script(Reply(calls=[call("act")], incomplete=True), "Done")
    await make_agent(store, model, tool(name="act")(lambda: pytest.fail("It ran"))).run("Go")
    assert "cut off" in model.results[0].content


async def test_a_tool_gets_its_context_and_deps_that_are_never_stored(reopen):
    @tool
    def whoami(ctx: ToolContext) -> list:
        assert ctx.deps == "secret for acme 7"
        return [ctx.run_id, ctx.scope, ctx.context.pop("user"), ctx.idempotency_key]

    def deps(scope, context):
        return f"secret for {scope} {context['user']}"

    model = Script(call("whoami"), call("whoami"), "Done")
    run = await make_agent(reopen(scope="acme"), model, whoami, deps=deps).submit(
        "Go", context={"user": 7}
    )
    await run.result()
    first, second = (json.loads(result.content) for result in model.results)
    assert first[:3] == second[:3] == [run.id, "acme", 7]
    assert first[3] != second[3]
    assert "secret" not in repr(await run.events())


async def test_a_run_that_pauses_inside_a_tool_points_to_as_tool(store):
    inner = make_agent(store, Script(ask()), preset=Preset("inner", "1"))
    result = await outcome_of(store, tool(name="nest")(lambda: inner.sync.run("Go")))
    assert result.is_error and "as_tool" in result.content


async def test_what_cannot_be_a_tool_is_refused_when_it_is_defined():
    def variadic(*names): ...
    def live(client: socket.socket): ...
    def generator():
        yield

    for function in (variadic, live, generator, lambda: None):
        with pytest.raises(InvalidArgument):
            tool(function)
    with pytest.raises(InvalidArgument, match="@tool"):
        Agent(Script(), PRESET, tools=[live])
    with pytest.raises(InvalidArgument, match="risk"):
        tool(risk="severe")
