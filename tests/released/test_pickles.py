"""What a release pickled keeps loading, though its classes move and gain fields."""

import pickle
import pickletools
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_type_hints

import pytest

import purra_interaction as p
from purra_interaction._pickles import publish
from purra_interaction.errors import Damaged
from tests.released.pickles import AT, samples

RELEASED = pickle.loads(Path(__file__).with_name("0001.pickle").read_bytes())
TODAY = samples(Damaged)


def contents(thing):
    if not isinstance(thing, Exception):
        return thing
    defaults = {name: getattr(thing, name) for name in type(thing).__annotations__}
    return type(thing), thing.args, defaults | vars(thing)


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_pickle_loads_as_the_object_that_is_built_today(name):
    assert contents(pickle.loads(RELEASED[name])) == contents(TODAY[name])


@pytest.mark.parametrize("name", TODAY)
def test_a_new_pickle_names_only_public_modules(name):
    data = pickle.dumps(TODAY[name])
    words = {word for _, word, _ in pickletools.genops(data) if "purra_interaction." in str(word)}
    assert words <= {"purra_interaction.errors", "purra_interaction.web"}
    assert contents(pickle.loads(data)) == contents(TODAY[name])


def test_a_released_pickle_loads_in_a_process_that_has_imported_nothing():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).scope)"
    done = subprocess.run(
        [sys.executable, "-c", code], input=RELEASED["context"], capture_output=True
    )
    assert done.stdout == b"default\n"


def test_a_view_that_has_gained_a_field_loads_with_its_default(monkeypatch):
    class Request(p.Request):
        votes: list[str] = []  # noqa: RUF012

    monkeypatch.setattr(p, "Request", Request)
    [request] = pickle.loads(RELEASED["paused"]).requests
    assert (request.id, request.votes) == ("req_1", [])


def test_an_event_whose_class_and_base_have_gained_fields_loads_with_their_defaults(monkeypatch):
    @dataclass(frozen=True, slots=True, kw_only=True)
    class Event(p.Event):
        trace: str = "none"

    @dataclass(frozen=True, slots=True)
    class TextDelta(Event):
        attempt: int
        text: str
        restart: bool = False
        parts: list = field(default_factory=list)

    publish(__name__, TextDelta)
    monkeypatch.setattr(p, "TextDelta", TextDelta)
    event = pickle.loads(RELEASED["event"])
    assert (event.at, event.text, event.trace, event.parts) == (AT, "text", "none", [])


def test_the_annotations_of_public_data_classes_resolve_from_their_public_module():
    for thing in (getattr(p, name) for name in p.__all__):
        if hasattr(thing, "__dataclass_fields__") or hasattr(thing, "model_fields"):
            assert get_type_hints(thing)
