"""Arguments are read by their declared types, where they can mean only one thing."""

import json

import pytest

from purra_interaction import ToolCall
from purra_interaction.runtime.tools.lenient import read_leniently

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
TEXTS = {"type": "array", "items": TEXT}
SEAT = {"type": "object", "properties": {"row": NUMBER | {"default": 1}, "tags": TEXTS}}


def read(value, schema, **more):
    whole = {"properties": {"x": schema}, "$defs": {"Seat": SEAT}, **more}
    return read_leniently({"x": value}, whole)


@pytest.mark.parametrize(
    ("schema", "given", "meant"),
    [
        (TEXT, 1042, "1042"),
        (TEXTS, '["a", 7]', ["a", "7"]),
        ({"anyOf": [TEXTS, {"type": "null"}]}, "[]", []),
        ({"$ref": "#/$defs/Seat"}, json.dumps({"row": None, "tags": '["a"]'}), {"tags": ["a"]}),
        ({"type": "array", "prefixItems": [NUMBER, TEXT]}, [1, 2], [1, "2"]),
        ({"type": "object", "additionalProperties": TEXT}, {"a": 1}, {"a": "1"}),
    ],
)
def test_a_slip_with_one_meaning_is_mended(schema, given, meant):
    assert read(given, schema) == {"x": meant}


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        (TEXT, "[1]"),
        (TEXT, 3.1),
        (TEXT, True),
        (TEXT | {"format": "date"}, 20270101),
        ({"type": ["string", "boolean"]}, 1),
        ({"type": ["string", "null"], "default": "a"}, None),
        ({"anyOf": [TEXTS, TEXT]}, '["a"]'),
        (TEXTS, "a, b"),
        (SEAT, '{"row": 1, "row": 2}'),
        (SEAT, {"tags": None}),
        ({"$ref": "#/properties/x"}, "[]"),
        ({"$ref": "#/nowhere"}, "[]"),
        ({"type": 7, "properties": 7}, {"a": None}),
    ],
)
def test_what_is_valid_or_could_mean_two_things_is_left_alone(schema, given):
    assert repr(read(given, schema)) == repr({"x": given})


def test_null_leaves_out_only_a_parameter_that_is_known_and_optional():
    assert read(None, NUMBER) == {}
    assert read(None, NUMBER, required=["x"]) == {"x": None}
    assert read_leniently({"y": None}, {"additionalProperties": False}) == {"y": None}


def test_arguments_that_were_encoded_twice_are_read():
    assert ToolCall("t", json.dumps('{"a": "[1]"}')).parsed() == {"a": "[1]"}
    with pytest.raises(ValueError, match="it is"):
        ToolCall("t", '"words"').parsed()
