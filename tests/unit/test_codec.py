"""The stored format: what the first release wrote, and what a later one may write."""

import sqlite3
from contextlib import closing
from dataclasses import MISSING, dataclass, fields

import pytest

from purra_interaction import Budgets, Call, Decision, Question, ToolSpec, Usage
from purra_interaction.domain.journal import codec
from purra_interaction.domain.journal import entries as e
from purra_interaction.errors import Damaged, NewerData
from purra_interaction.storage.records.rows import reading_stored
from tests.released.stories import HERE


@pytest.fixture(scope="module")
def released():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript((HERE / "0001.sql").read_text(encoding="utf-8"))
        yield connection


def test_each_released_entry_is_written_back_byte_for_byte(released):
    stored = released.execute("SELECT tag, version, body FROM purra_journal").fetchall()
    assert stored and [codec.encode(codec.decode(*row)) for row in stored] == stored


def test_a_new_field_of_a_tool_changes_no_released_definition(released):
    @dataclass(frozen=True)
    class LaterSpec(ToolSpec):
        strict: bool = False

    stored = released.execute("SELECT id, body FROM purra_definitions").fetchall()
    assert stored
    for id, text in stored:
        read = codec.decode_definition(text)
        tools = tuple(LaterSpec(t.name, t.description, t.parameters) for t in read.tools)
        later = codec.Definition(read.instructions, tools)
        assert (later.id, later.text) == (id, text)


def test_every_field_of_every_entry_is_stored():
    kinds = {
        kind for kind in vars(e).values() if isinstance(kind, type) and issubclass(kind, e.Entry)
    }
    assert {format.kind for format in codec.FORMATS} == kinds - {e.Entry, e.Spent, e.Decided}
    for format in codec.FORMATS:
        assert set(format.defaults) == {each.name for each in fields(format.kind)}


def test_the_defaults_that_stand_for_a_missing_field_are_as_released():
    unusual = {
        (format.tag, name): default
        for format in codec.FORMATS
        for name, default in format.defaults.items()
        if default and default is not MISSING
    }
    assert unusual == {
        ("begun", "mode"): "reactive",
        ("started", "risk"): "low",
        ("lost", "kind"): "other",
    }


@pytest.mark.parametrize(
    ("name", "kind"), [("limits", Budgets), ("call", Call), ("questions", Question)]
)
def test_every_field_of_an_object_inside_an_entry_is_known(name, kind):
    assert set(kind.model_fields) == codec._OBJECTS[name]
    assert set(Decision.model_fields) < codec._OBJECTS["decision"]


def test_usage_is_stored_by_position_and_may_be_followed_by_more():
    usage = Usage(1, 2, 3, 4, True, 5, 6, 0.5)
    assert codec.encode_usage(usage) == (1, 2, 3, 4, True, 5, 6, 0.5)
    assert codec.decode_usage([*codec.encode_usage(usage), "later"]) == usage


@pytest.mark.parametrize(
    ("tag", "version", "body"),
    [
        ("later", 1, "{}"),
        ("stepped", 2, '{"step":1}'),
        ("stepped", 1, '{"step":1,"later":true}'),
        ("cut", 1, '{"call":"c","cause":"later"}'),
        ("started", 1, '{"call":"c","risk":"later"}'),
        ("asked", 1, '{"call":"c","questions":[{"id":"q","prompt":"?","type":"later"}]}'),
        ("settled", 1, '{"request":"r","key":"k","decision":{"outcome":"later"}}'),
        ("moved", 1, '{"status":"ready","extend":{"later":1}}'),
        ("opened", 1, '{"request":"r","kind":"approval","body":{"later":{}}}'),
        ("opened", 1, '{"request":"r","kind":"approval","body":{"call":{"later":1}}}'),
        ("asked", 1, '{"call":"c","questions":[{"id":"q","prompt":"?","later":1}]}'),
        ("settled", 1, '{"request":"r","key":"k","decision":{"verb":"later"}}'),
    ],
)
def test_what_a_newer_release_wrote_is_reported_as_that(tag, version, body):
    with pytest.raises(NewerData, match="Upgrade"):
        codec.decode(tag, version, body)


@pytest.mark.parametrize(
    ("tag", "body"), [("later", "[]"), ("cut", '{"call":"c","cause":7}'), ("cut", '{"call":"c"')]
)
def test_what_no_release_could_write_is_damage(tag, body):
    with pytest.raises(Damaged), reading_stored("entry"):
        codec.decode(tag, 1, body)


def test_the_names_in_a_users_own_json_are_never_taken_for_ours():
    theirs = {"mode": "fast", "call": {"anything": 1}}
    for entry in (
        e.RunBegun(["a", "1"], "d", "Go", context=theirs),
        e.Started("c", theirs),
        e.Settled("r", {"verb": "answer", "answers": theirs}, "k"),
    ):
        assert codec.decode(*codec.encode(entry)) == entry
