"""What a function accepts as arguments, and that what runs is what was shown."""

import json
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter
from typing_extensions import TypedDict

from purra_interaction import ToolCall, tool
from purra_interaction.runtime.tools.lenient import read_leniently


class Filter(BaseModel):
    days: int = 0
    tags: list[str] = Field(default_factory=list)


class Open(BaseModel, extra="allow"):
    inner: Filter | None = None


@dataclass
class Point:
    x: int = 0


class Patch(TypedDict, total=False):
    name: str


class Holder(BaseModel, populate_by_name=True):
    point: Point | None = None
    patch: Patch | None = None
    due_on: date | None = Field(None, alias="dueOn")


def shown(hint, text):
    def use(x: hint): ...

    return tool(use)._review(ToolCall("use", f'{{"x": {text}}}').parsed()).arguments["x"]


@pytest.mark.parametrize(
    ("hint", "text", "cause"),
    [
        (Filter, '{"day": 9}', "x.day: there is no such field"),
        (list[Filter | int], '[1, {"day": 9}]', "x.1.day"),
        (Filter, json.dumps('{"day": 9}'), "x.day"),
        (Open, '{"more": 1, "inner": {"day": 9}}', "^x.inner.day"),
        (Holder, '{"point": {"y": 1}}', "x.point.y"),
        (Holder, '{"patch": {"nmae": "a"}}', "x.patch.nmae"),
        (Patch, '{"name": null}', "x.name"),
        (datetime, '"20270101"', "bare number"),
        (datetime | None, "2027", "bare number"),
        (time, "930", "bare number"),
        (set[date], "[0]", "bare number"),
        (dict[datetime, int], '{"20270101": 1}', "bare number"),
        (Holder, '{"due_on": 86400}', "bare number"),
        (str, "3.10", "valid string"),
    ],
)
def test_what_would_be_dropped_or_misread_is_refused_with_the_cause(hint, text, cause):
    with pytest.raises(ValueError, match=cause):
        shown(hint, text)


@pytest.mark.parametrize(
    ("hint", "text", "meant"),
    [
        (Filter, '{"days": null, "tags": null}', {"days": 0, "tags": []}),
        (Open, '{"more": 1}', {"inner": None, "more": 1}),
        (Holder, '{"due_on": "2027-01-01"}', {"point": None, "patch": None, "dueOn": "2027-01-01"}),
        (Decimal, "1.00000000000000000001", "1.00000000000000000001"),
        (list[Decimal], '"[12345678901234567.89]"', ["12345678901234567.89"]),
        (int, "9007199254740993.0", 9007199254740993),
        (float, "0.10000000000000000001", 0.1),
        (int | datetime, "2027", 2027),
        (Annotated[date, BeforeValidator(date.fromisoformat)], '"20270101"', "2027-01-01"),
    ],
)
def test_what_has_one_meaning_is_accepted(hint, text, meant):
    assert shown(hint, text) == meant


def test_a_decimal_that_arrives_as_a_long_float_is_refused():
    def pay(amount: Decimal): ...

    with pytest.raises(ValueError, match="Send it as a string"):
        tool(pay)._review({"amount": 1234567890123456.78})


TEXTS = st.sampled_from(["", "a", "[1]", '{"days": 1}', "null", "7"])
LEAVES = st.sampled_from(
    [
        (str, TEXTS),
        (int, st.integers()),
        (bool, st.booleans()),
        (float, st.floats(allow_nan=False, allow_infinity=False)),
        (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
        (date, st.dates()),
        (Literal["a", "7"], st.sampled_from(["a", "7"])),
        (Filter, st.builds(Filter, days=st.integers(), tags=st.lists(TEXTS, max_size=2))),
        (Point, st.builds(Point, st.integers())),
    ]
)
TYPES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        inner.map(lambda t: (list[t[0]], st.lists(t[1], max_size=2))),
        inner.map(lambda t: (dict[str, t[0]], st.dictionaries(TEXTS, t[1], max_size=2))),
        inner.map(lambda t: (t[0] | None, t[1] | st.none())),
        inner.map(lambda t: (tuple[t[0], str | list[int]], st.tuples(t[1], TEXTS))),
    ),
    max_leaves=3,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(TYPES, TYPES, st.data())
def test_what_runs_is_what_was_shown_and_a_valid_value_never_changes(first, second, data):
    meant = data.draw(st.tuples(first[1], second[1]))

    async def use(a: first[0], /, *, b: second[0] = meant[1]):
        return a, b

    made, adapter = tool(use), TypeAdapter(tuple[first[0], second[0]])
    valid = dict(zip("ab", adapter.dump_python(meant, mode="json"), strict=True))
    assert repr(read_leniently(valid, made.spec.parameters)) == repr(valid)

    sent = dict(valid)
    if isinstance(valid["a"], list | dict) and data.draw(st.booleans()):
        sent["a"] = json.dumps(valid["a"])
    if data.draw(st.booleans()):
        del sent["b"]
    stored = made._review(ToolCall("use", json.dumps(sent)).parsed()).arguments
    assert stored == valid == made._review(stored).arguments
    assert anyio.run(lambda: made.act(stored, None, gated=False)) == meant


def test_neither_a_union_nor_a_numeric_key_drops_what_was_given():
    class Age(BaseModel):
        days: int = 0

    @tool
    def purge(where: list[Age | dict], names: dict[int, str]): ...

    with pytest.raises(ValueError, match=r"where\.0\.day: there is no such field"):
        purge._review({"where": [{"day": 90}], "names": {}})
    with pytest.raises(ValueError, match="'1' and '01' are the same key"):
        purge._review({"where": [], "names": {"1": "a", "01": "b"}})
    kept = purge._review({"where": [{"days": 9}], "names": {"1": "a", "02": "b"}}).arguments
    assert kept == {"where": [{"days": 9}], "names": {"1": "a", "2": "b"}}
