import copy
import json

import pytest

from purra_interaction.domain.questions.question import parse_questions
from purra_interaction.domain.questions.shapes import questions_in
from purra_interaction.errors import InvalidArgument
from tests.unit.test_questions import COMPACT

TEXT = {"id": "q1", "prompt": "Which?"}
CHOICE = TEXT | {"choices": ["a", "b"]}
FOREIGN = {"question": "Which?", "options": ["a", "b"]}


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ({"questions": json.dumps([CHOICE])}, CHOICE),
        ({"questions": json.dumps(json.dumps([CHOICE]))}, CHOICE),
        ({"questions": [json.dumps(CHOICE)]}, CHOICE),
        ({"questions": CHOICE}, CHOICE),
        ({"questions": ["Which?"]}, TEXT),
        ({"questions": "[Urgent] Which?"}, TEXT | {"prompt": "[Urgent] Which?"}),
        (FOREIGN, CHOICE),
        (FOREIGN | {"options": '["a", "b"]', "multiSelect": False, "id": None}, CHOICE),
        (FOREIGN | {"multiSelect": True, "type": "choice"}, CHOICE | {"type": "multi"}),
        (FOREIGN | {"type": "select", "allowOther": "true"}, CHOICE | {"allow_other": True}),
        (FOREIGN | {"header": "Region", "id": 0}, CHOICE | {"id": "0", "prompt": "Region: Which?"}),
        (
            TEXT | {"choices": "[1, 2.5]", "default": 2.5},
            TEXT | {"choices": ["1", "2.5"], "default": "2.5"},
        ),
        (
            FOREIGN | {"options": [{"label": "a", "description": "First"}, {"label": "b"}]},
            CHOICE | {"descriptions": {"a": "First"}},
        ),
        (
            FOREIGN | {"options": [{"value": "a", "label": "Ann", "description": "First"}, "b"]},
            CHOICE | {"descriptions": {"a": "Ann: First"}},
        ),
    ],
)
def test_a_shape_with_one_meaning_is_read_and_left_as_it_was_sent(arguments, meant):
    sent = copy.deepcopy(arguments)
    assert [question.to_json() for question in questions_in(arguments)] == [meant]
    assert arguments == sent


def test_the_declared_shape_is_not_changed():
    for question in COMPACT:
        assert questions_in({"questions": [question]}) == parse_questions([question])


def test_missing_ids_follow_the_position_and_avoid_those_given():
    questions = questions_in({"questions": ["A?", {"id": "q1", "prompt": "B?"}, "C?"]})
    assert [question.id for question in questions] == ["q1_", "q1", "q3"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "Give one argument"),
        ({"questions": ["Which?"], "options": ["a"]}, "Give one argument"),
        ({"questions": '[{"prompt": "Whi'}, "not valid JSON"),
        ({"questions": [7]}, "must be an object"),
        (FOREIGN | {"prompt": "Other?"}, "both 'question' and 'prompt'"),
        (FOREIGN | {"type": "multi", "multiSelect": False}, "contradicts"),
        (FOREIGN | {"multiSelect": "some"}, "true or false"),
        (FOREIGN | {"type": "multiple_choice"}, "unknown type"),
        (FOREIGN | {"timeout": 5}, "unknown field 'timeout'"),
        (FOREIGN | {"options": "a, b"}, "a list as its choices"),
        (FOREIGN | {"options": [1, "1"]}, "twice"),
        (FOREIGN | {"options": [{"label": "a", "price": 3}]}, "unknown field 'price'"),
        (FOREIGN | {"options": [{"description": "First"}]}, "needs a label"),
        (FOREIGN | {"header": ["Region"]}, "must be a string"),
        ({"header": "Region"}, "needs a prompt"),
    ],
)
def test_anything_else_is_refused_with_its_cause(arguments, said):
    with pytest.raises(InvalidArgument, match=said):
        questions_in(arguments)
