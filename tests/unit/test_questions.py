import dataclasses
import json
import pickle
from datetime import date, timedelta
from decimal import Decimal

import jsonschema_rs
import pytest
from pydantic import BaseModel, ValidationError

from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.questions.question import (
    QUESTIONS_SCHEMA,
    Ask,
    Question,
    parse_questions,
    stored_question,
)
from purra_interaction.errors import InvalidArgument, LimitExceeded

BASE = {"id": "q", "prompt": "Which?"}
ODD = "a\0\ud800\x1b[2J\n"
COMPACT = [
    BASE,
    {**BASE, "choices": ["a", "b"], "allow_other": True, "required": False, "default": "c"},
    {**BASE, "type": "multi", "choices": ["mb", "MB"], "default": ["MB"]},
    {**BASE, "type": "boolean", "default": False},
    {**BASE, "type": "integer", "default": 0},
    {**BASE, "type": "number", "default": 0.5},
    {**BASE, "type": "date", "default": "2026-12-25"},
    {"id": ODD, "prompt": ODD, "choices": [ODD], "default": ODD},
]


def test_choices_imply_the_type():
    assert Question("q", "Which?").type == "text"
    question = Question("q", "Which?", choices=["a", "b"])
    assert (question.type, question.choices) == ("choice", ("a", "b"))


def test_null_and_empty_fields_count_as_left_out():
    nulls = dict.fromkeys(["type", "choices", "allow_other", "required", "default"])
    empties = {"choices": [], "default": "", "allow_other": True}
    for fields in (nulls, empties):
        assert parse_questions([BASE | fields]) == (Question("q", "Which?"),)


@pytest.mark.parametrize("data", COMPACT)
def test_a_question_survives_storage(data):
    question = Question(**data)
    assert question.to_json() == data
    assert Question.model_validate(json.loads(dumps(question.to_json()))) == question
    assert Question.model_validate(question.model_dump()) == question
    assert {pickle.loads(pickle.dumps(question))} == {question}


def test_a_question_can_be_a_field_of_another_model():
    class Form(BaseModel):
        questions: tuple[Question, ...]

    form = Form.model_validate({"questions": COMPACT[:-1]})
    assert form.questions[1].type == "choice"
    assert Form.model_validate_json(form.model_dump_json()) == form
    with pytest.raises(ValidationError, match="needs a prompt"):
        Form.model_validate({"questions": [{"id": "q"}]})


def test_descriptions_survive_storage():
    question = Question(**BASE, choices=["a", "b"], descriptions={"a": "The first"})
    assert stored_question(question.to_json()).descriptions == {"a": "The first"}
    assert {Question.model_validate(question.model_dump())} == {question}


def test_a_question_is_frozen():
    with pytest.raises(ValidationError):
        Question("q", "Which?").prompt = "Other?"


@pytest.mark.parametrize(
    ("fields", "stored"),
    [
        ({"type": "date", "default": date(2026, 12, 25)}, "2026-12-25"),
        ({"type": "number", "default": Decimal("1.50")}, 1.5),
        ({"type": "boolean", "default": "No"}, False),
        ({"type": "multi", "choices": ["A", "B"], "default": "b, a"}, ["A", "B"]),
    ],
)
def test_the_default_is_stored_normalised(fields, stored):
    assert repr(Question(**BASE, **fields).default) == repr(stored)


@pytest.mark.parametrize(
    ("items", "said"),
    [
        (None, "must be a list"),
        ("Which?", "must be a list"),
        (BASE, "must be a list"),
        ([], "at least one"),
        (["Which?"], "must be an object"),
        ([{1: 2}], "must be an object"),
        ([BASE, BASE], "Two questions have the id 'q'"),
        ([{"prompt": "Which?"}], "'Which?' needs an id"),
        ([BASE | {"id": " "}], "needs an id"),
        ([BASE | {"id": 1}], "needs an id"),
        ([{"id": "q"}], "'q' needs a prompt"),
        ([{"id": ODD * 1000, "prompt": "\u200b\n"}], "needs a prompt"),
        ([BASE | {"options": ["a"]}], "unknown field 'options'. Use: id, prompt, type, choices"),
        ([BASE | {"self": 1}], "unknown field"),
        ([BASE | {ODD: 1}], "unknown field"),
        ([BASE | {"type": "string"}], "Use one of: text, choice"),
        ([BASE | {"type": ["text"]}], "unknown type"),
        ([BASE | {"type": "choice"}], "needs choices"),
        ([BASE | {"type": "multi", "choices": []}], "needs choices"),
        ([BASE | {"type": "text", "choices": ["a"]}], "takes no choices"),
        ([BASE | {"choices": "abc"}], "a list as its choices"),
        ([BASE | {"choices": ["a", "a "]}], "twice"),
        ([BASE | {"choices": ["a", ""]}], "not blank"),
        ([BASE | {"choices": [{"label": "a"}]}], "must be a string"),
        ([BASE | {"choices": ["a"], "descriptions": {"b": "B"}}], "'b', which is not a choice"),
        ([BASE | {"choices": ["a"], "descriptions": {"a": 1}}], "must be a string"),
        ([BASE | {"choices": ["a"], "descriptions": ["A"]}], "must map choices to text"),
        ([BASE | {"required": "no"}], "true or false as required"),
        ([BASE | {"choices": ["a"], "default": "b"}], "'b' is not a choice (allowed: one of: a)"),
        ([BASE | {"type": "number", "default": float("nan")}], "not a valid answer"),
    ],
)
def test_faulty_questions_are_refused_in_one_line(items, said):
    with pytest.raises(InvalidArgument) as caught:
        parse_questions(items)
    message = str(caught.value)
    assert said in message
    assert message.isprintable() and len(message) < 250


def test_limits_are_inclusive():
    questions = [Question(f"q{n}", "Which?") for n in range(21)]
    assert parse_questions(questions[:20]) == tuple(questions[:20])
    with pytest.raises(LimitExceeded, match="limit is 20"):
        parse_questions(questions)

    choices = [str(n) for n in range(101)]
    assert len(Question("q", "Which?", choices=choices[:100]).choices) == 100
    with pytest.raises(LimitExceeded, match="limit is 100"):
        Question("q", "Which?", choices=choices)


def test_the_schema_is_in_step_with_the_fields():
    jsonschema_rs.meta.validate(QUESTIONS_SCHEMA)
    jsonschema_rs.validate(QUESTIONS_SCHEMA, {"questions": COMPACT})
    assert "$ref" not in dumps(QUESTIONS_SCHEMA)
    item = QUESTIONS_SCHEMA["properties"]["questions"]["items"]
    fields = Question.model_fields
    assert [*item["properties"], "descriptions"] == list(fields)
    assert item["required"] == [name for name in fields if fields[name].is_required()]


def test_ask_parses_its_questions_and_copies_its_state():
    question = Question(**BASE)
    assert Ask(question) == Ask([BASE])
    ask = Ask([question], {"seen": (1, 2)}, timedelta(hours=1))
    assert (ask.questions, ask.state) == ((question,), {"seen": [1, 2]})
    assert ask.expires_in == timedelta(hours=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        ask.state = None


def test_ask_refuses_what_cannot_be_stored():
    with pytest.raises(InvalidArgument, match="plain JSON"):
        Ask([BASE], state=object())
    with pytest.raises(InvalidArgument, match="at least one"):
        Ask([])
    with pytest.raises(InvalidArgument, match="expires_in"):
        Ask([BASE], expires_in="soon")
