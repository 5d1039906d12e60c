"""Checking against a JSON Schema takes linear time. A check that does not meets the timeout."""

import pytest

from purra_interaction.base.json_schema import schema_faults, schema_flaw
from purra_interaction.domain.questions.text import fold

WORDS = r"^(\w+\s?)*$"
NEAR_MISS = "Refund for the damaged parcel from last Tuesday and the day after."
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def faults(field, value, **rest):
    schema = {"properties": {"a": field}, **rest}
    assert schema_flaw(schema) is None
    return schema_faults({"a": value}, schema)


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"pattern": WORDS}, "Zoë paid", NEAR_MISS),
        ({"propertyNames": {"pattern": WORDS}}, {"a b": 1}, {NEAR_MISS: 1}),
        ({"patternProperties": {WORDS: {}}, "additionalProperties": False}, {}, {NEAR_MISS: 1}),
        ({"uniqueItems": True}, [{"n": 2**70 + n} for n in range(30_000)], [[1], [1.0]]),
        ({"uniqueItems": True}, [1, True], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"format": "date"}, "2030-01-02", "2030-02-30"),
        ({"format": "email"}, "zoë@example.com", "zoë"),
        ({"maxLength": 1}, "\ud800", "\ud800\ud800"),
        ({"maximum": 10**400}, 10**399, 10**401),
    ],
    ids=lambda value: next(iter(value))[:20] if value and isinstance(value, dict) else "",
)
def test_a_keyword_accepts_and_refuses(field, good, bad):
    assert not faults(field, good)
    assert faults(field, bad)


@pytest.mark.parametrize(
    "field",
    [
        {"pattern": "(?=a)"},
        {"pattern": "("},
        {"format": "regex"},
        {"patternProperties": {"(?=a)": {"type": "null"}}, "additionalProperties": False},
        {"$ref": "urn:example:elsewhere#/a"},
        {"$ref": "#/$defs/missing"},
    ],
)
def test_what_cannot_be_checked_is_left_to_the_tool_and_the_rest_is_checked(field):
    field = field | {"type": ["string", "object"]}
    assert not faults(field, "b") and not faults(field, {"a": 1})
    assert faults(field, 1)


@pytest.mark.parametrize(
    ("name", "good", "slip"),
    [
        ("date-time", "2030-01-02T09:30:00", "now-1h"),
        ("date-time", "2030-01-02 09:30+01:00", "20300102"),
        ("time", "09:30", "half past nine"),
        ("duration", "-PT1.5S", "soon"),
        ("uri", "https://example.com/café", "docs/a.md"),
    ],
)
def test_a_format_that_tools_read_loosely_is_checked_only_in_a_persons_edit(name, good, slip):
    schema = {"properties": {"a": {"format": name}}}
    assert not schema_faults({"a": slip}, schema)
    assert schema_faults({"a": slip}, schema, for_people=True)
    assert not schema_faults({"a": good}, schema, for_people=True)


@pytest.mark.parametrize(
    ("draft", "field", "value"),
    [
        ("04", {"type": "integer", "exclusiveMinimum": 0}, 2.0),
        ("04", {"required": []}, {}),
        ("07", {"prefixItems": [{"type": "string"}], "items": {"type": "integer"}}, ["a", 1]),
        ("07", {"contentEncoding": "base64", "format": "hostname"}, "a_b-"),
    ],
)
def test_a_schema_that_fits_the_latest_draft_is_read_in_it(draft, field, value):
    assert not faults(field, value, **{"$schema": DRAFT_7.replace("07", draft)})


def test_a_union_that_refers_to_itself_is_checked_in_bounded_time():
    node = {"$ref": "#/$defs/node"}
    kinds = [{"type": "object", "properties": {"of": node, "op": {"const": op}}} for op in "abc"]
    rest = {"$defs": {"node": {"oneOf": kinds}}}
    value = {"op": "c"}
    for _ in range(50):
        value = {"of": value, "op": "c"}
    assert not faults(node, value, **rest)
    assert faults(node, {"of": {"op": "d"}, "op": "c"}, **rest)


def test_any_other_schema_is_read_in_the_draft_that_it_declares():
    pair = {"items": [{"type": "string"}, {"$ref": "#/definitions/count"}]}
    rest = {"$schema": DRAFT_7, "definitions": {"count": {"type": "integer"}}}
    assert faults(pair, ["a", "b"], **rest) == {("a.1", '"b" is not of type "integer"')}
    rest["$schema"] = "http://json-schema.org/draft-04/schema#"
    assert faults(pair, ["a", "b"], **rest) and not faults(pair, ["a", 1], **rest)
    assert "$.properties.a.items" in schema_flaw({"properties": {"a": pair}})


def test_a_long_run_of_combining_marks_is_not_sorted():
    marks = "a" + "\u0301" * 2000 + "\u0316" * 2000
    assert fold(f"E\u0301 {marks}") == f"é {marks}"
