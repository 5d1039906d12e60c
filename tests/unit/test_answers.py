from datetime import UTC, date, datetime
from decimal import Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from purra_interaction.base.jsontext import dumps
from purra_interaction.base.limits import ANSWER_BYTES
from purra_interaction.domain.questions.answers import describe_allowed, normalise_answers
from purra_interaction.domain.questions.question import Question
from purra_interaction.errors import InvalidAnswer, LimitExceeded

CITIES = ["Oslo", "Paris, France", "Paris, Texas", "北京"]
QUESTIONS = {
    name: Question("q", "Which?", **fields)
    for name, fields in {
        "text": {},
        "boolean": {"type": "boolean"},
        "integer": {"type": "integer"},
        "number": {"type": "number"},
        "date": {"type": "date"},
        "choice": {"choices": ["New York", "Café", "mb", "MB", "102"]},
        "open choice": {"choices": ["Oslo"], "allow_other": True},
        "multi": {"type": "multi", "choices": CITIES},
        "open multi": {"type": "multi", "choices": [*CITIES, "1", "2"], "allow_other": True},
        "overlap": {"type": "multi", "choices": ["a", "b", "a, b", "[c]"]},
    }.items()
}
CHRISTMAS = [
    date(2026, 12, 25),
    datetime(2026, 12, 25, 23, 59, tzinfo=UTC),
    *["2026-12-25", "2026/12/25", "20261225", "２０２６－１２－２５", "2026年12月25日"],
    *["25 Dec 2026", "Dec 25th, 2026", "25-DEC-2026", "25dec2026", "2026 Dec. 25"],
    *["Friday, the 25th of December 2026", "25/12/2026", "12/25/2026", "25.12.2026"],
]
READ = [
    ("text", " \ufeff a  b\r\n\tＣ\r\r\nd\re\u00a0\n", "a  b\n\tＣ\nd\re"),
    ("text", "\0\ud800", "\0\ud800"),
    *[("boolean", yes, True) for yes in (True, 1, " Y ", "Yes.", "ＴＲＵＥ", "是", "是的。")],
    *[("boolean", no, False) for no in (False, 0, "n", "NO", "false", "否", "０")],
    *[("integer", three, 3) for three in (3, 3.0, Decimal("3.00"), "3.0", "+3", "３", "٣", "003")],
    *[("integer", text, 1234567) for text in ("1,234,567", "1.234.567", "12,34,567", "1’234’567")],
    *[("integer", text, 1234) for text in ("1 234", "1\u00a0234", "1\u202f234", "1,234.00")],
    ("integer", "１，２３４，５６７", 1234567),
    ("integer", 0, 0),
    ("integer", "\u22125", -5),
    ("integer", "9007199254740993.0", 9007199254740993),
    *[("number", text, 1234.5) for text in ("1.234,5", "1,234.5", "1 234,5", "1234,5", "1.2345e3")],
    ("number", "1.234", 1.234),
    ("number", "0,125", 0.125),
    ("number", "-.5", -0.5),
    ("number", "-0.0", 0),
    ("number", 3.0, 3),
    ("number", 1e23, 1e23),
    ("number", 0.1 + 0.2, 0.1 + 0.2),
    ("number", Decimal("19.99"), 19.99),
    ("number", "9007199254740993", 9007199254740993),
    *[("date", day, "2026-12-25") for day in CHRISTMAS],
    ("date", "04/04/2026", "2026-04-04"),
    ("date", "2026-3-4", "2026-03-04"),
    ("date", "1st August 2026", "2026-08-01"),
    ("date", "Sept 3 2026", "2026-09-03"),
    ("choice", " new\u00a0 YORK ", "New York"),
    ("choice", "cafe\u0301", "Café"),
    ("choice", "MB ", "MB"),
    ("choice", 102, "102"),
    ("open choice", "oslo", "Oslo"),
    ("open choice", " Bergen, Norway ", "Bergen, Norway"),
    ("multi", ["北京", "oslo", "Oslo", ""], ["Oslo", "北京"]),
    ("multi", "北京，oslo,", ["Oslo", "北京"]),
    ("multi", "paris,texas, Oslo; Paris, France", CITIES[:3]),
    ("multi", "Oslo\r\n北京", ["Oslo", "北京"]),
    ("open multi", "Rome, paris, texas, Bern, Rome", ["Paris, Texas", "Rome", "Bern"]),
    ("open multi", {"Rome", "Bern", "oslo"}, ["Oslo", "Bern", "Rome"]),
    ("open multi", "2,1", ["1", "2"]),
    *[("boolean", yes, True) for yes in ("OK", "Ja!", "oui", "Sí", "好的。", "ДА", '"yes"')],
    *[("boolean", no, False) for no in ("not ok", "Nein", "non", "NÃO", "不行", "いいえ")],
    *[
        ("date", f"2026-12-25{time}", "2026-12-25")
        for time in ("T00:00", " 00:00:00", "T00:00:00.000Z", "T00:00:00+09:00")
    ],
    *[
        ("open choice", text, "Oslo")
        for text in ("Oslo.", "oslo!", '"Oslo"', "“Oslo”.", "**Oslo**", "['oslo']", "- Oslo")
    ],
    *[("open choice", text, text) for text in ("Oslo?", "Oslo...", "not Oslo", '"Rome".', ".")],
    ("choice", "MB.", "MB"),
    *[
        ("open multi", text, CITIES[:2])
        for text in (
            *["['oslo', 'Paris, France']", '"Oslo", "Paris, France"', "[Oslo, Paris, France]"],
            *["Oslo, Paris, France.", '"Oslo, Paris, France"'],
        )
    ],
    *[("open multi", text, ["Oslo", "北京"]) for text in ("Oslo and 北京.", "- Oslo\n- 北京")],
    ("open multi", "['Rome, Italy', 'oslo']", ["Oslo", "Rome, Italy"]),
    ("open multi", "Oslo and around", ["Oslo and around"]),
    ("overlap", "b, a", ["a", "b"]),
    ("overlap", '["a, b"]', ["a, b"]),
    ("overlap", "[c], a", ["a", "[c]"]),
]
REFUSED = [
    ("text", 42, "not a string"),
    *[("boolean", value, "neither yes nor no") for value in ("maybe", 2, "yes no", [True])],
    *[("integer", value, "not a number") for value in (True, "10²", "1½", "1 2", "5k", "--1")],
    ("integer", "3.5", "has a fraction"),
    ("integer", "1,234", "write 1234 ("),
    ("integer", "1.000", "write 1000 or 1 ("),
    ("integer", 1e23, "too large to be exact"),
    ("number", "-1,234", "write -1234 or -1.234"),
    ("number", "１，２３４", "ambiguous"),
    *[("number", text, "not a number") for text in ("nan", "inf", "1,2,3", "1.234.5", "1,23.4")],
    *[("number", value, "finite") for value in (float("nan"), float("inf"), Decimal("sNaN"))],
    ("number", "0.12345678901234567890", "cannot be stored exactly"),
    ("number", "1e-999", "cannot be stored exactly"),
    ("number", "1e999", "more than 300 digits"),
    ("date", "03/04/2026", "write 2026-03-04 or 2026-04-03"),
    *[("date", text, "all four digits") for text in ("25/12/26", "25 Dec 26", "26年12月25日")],
    *[("date", text, "in the calendar") for text in ("2026-02-29", "2026-25-12", "0000-01-01")],
    ("date", "25 Dec", "has no year"),
    ("date", "Dec 2026", "has no day"),
    ("date", "Mon 25 Dec 2026", "is a Friday"),
    *[("date", value, "not a date") for value in ("tomorrow", "2026-12-25T23:00Z", 20261225, "-")],
    ("choice", "New", "'New' is not a choice (allowed: one of: New York, Café, mb, MB, 102)"),
    ("choice", "10²", "not a choice"),
    ("choice", "Mb", "write 'mb' or 'MB'"),
    ("choice", ["mb"], "not text"),
    ("multi", "Oslo, Paris", "Paris', which is not a choice"),
    ("multi", ["Oslo", None], "None, which is not text"),
    ("multi", {"Oslo": False}, "not text"),
    *[("multi", value, "needs an answer") for value in ([], " , ", "[]", [" "])],
    ("open multi", "1,000 boxes", 'such as ["1,000 boxes"]'),
    *[("boolean", word, "neither yes nor no") for word in ("tak", "ne", "jo", "ok?")],
    *[("date", day, "slip") for day in ("0026-12-25", "25 Dec 0202", date(26, 12, 25))],
    ("date", "2026-12-25T00:00:01", "has a time of day"),
    ("choice", "Mb.", "write 'mb' or 'MB'"),
    ("open choice", "['Oslo', 'oslo']", "names several choices"),
    ("overlap", "a, b.", "ambiguous"),
    ("overlap", "a, b", 'write a JSON list such as ["a", "b"]'),
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def read(name, value):
    return normalise_answers([QUESTIONS[name]], {"q": value})["q"]


@pytest.mark.parametrize(("name", "value", "stored"), READ)
def test_answers_are_stored_normalised(name, value, stored):
    # By repr, since 1 == 1.0 == True.
    assert repr(read(name, value)) == repr(stored)
    assert repr(read(name, stored)) == repr(stored)


@pytest.mark.parametrize(("name", "value", "said"), REFUSED)
def test_a_refusal_says_why_and_what_is_allowed(name, value, said):
    with pytest.raises(InvalidAnswer) as caught:
        read(name, value)
    assert said in caught.value.problems["q"]
    assert describe_allowed(QUESTIONS[name]) in caught.value.problems["q"]


@pytest.mark.parametrize("answers", [{}, {"q": None}, {"q": ""}, {"q": " \u200b\u3000\r\n"}])
def test_a_default_never_stands_in_for_a_blank_answer(answers):
    with pytest.raises(InvalidAnswer, match="q: needs an answer"):
        normalise_answers([Question("q", "Which?", default="a")], answers)
    optional = Question("q", "Which?", default="a", required=False)
    assert normalise_answers([optional], answers) == {"q": None}


def test_answers_come_in_question_order():
    questions = [Question("a", "A?"), Question("b", "B?")]
    assert list(normalise_answers(questions, {"b": "2", "a": "1"})) == ["a", "b"]


def test_every_fault_is_named_at_once():
    questions = [Question(name, "How many?", type="integer") for name in "abc"]
    with pytest.raises(InvalidAnswer) as caught:
        normalise_answers(questions, {"a": "x", "b": 1, "d": 1, "\x1b": 1, 7: 1})
    assert list(caught.value.problems) == ["a", "c", "d", "'\\x1b'", "7"]
    assert "a, b, c" in caught.value.problems["d"]


def test_answers_must_be_a_mapping():
    with pytest.raises(InvalidAnswer, match="must map question ids"):
        normalise_answers([QUESTIONS["text"]], ["a"])


def test_the_size_limit_counts_bytes():
    assert len(read("text", "a" * ANSWER_BYTES)) == ANSWER_BYTES
    with pytest.raises(LimitExceeded, match="answer to 'q'"):
        read("text", "é" * (ANSWER_BYTES // 2 + 1))
    with pytest.raises(LimitExceeded):
        read("open multi", ["a" * ANSWER_BYTES, "b"])


@pytest.mark.parametrize("name", ["boolean", "integer", "number", "date", "choice", "multi"])
def test_huge_values_get_a_short_refusal(name):
    long = ["9" * 200_000, "0." + "9" * 200_000, "1e" + "9" * 9000, "9" * 9000 + ",999"]
    for value in [*long, "1" + ",000" * 9000, "[" * 9000, "\x1b\r" * 9000, 10**9000]:
        with pytest.raises(InvalidAnswer) as caught:
            read(name, value)
        assert len(str(caught.value)) < 400 and str(caught.value).isprintable()


def test_the_decimal_context_of_the_application_rounds_nothing():
    with localcontext(prec=2):
        assert read("number", "1,234.567") == 1234.567


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("date", "a date such as 2026-12-25"),
        ("open choice", "one of: Oslo, or your own words"),
        ("multi", "one or more of: Oslo, 'Paris, France', 'Paris, Texas', 北京"),
    ],
)
def test_hints(name, hint):
    assert describe_allowed(QUESTIONS[name]) == hint


typed = st.text('0129,. -e/ab[]"\r\n\u200b，３\ud800', max_size=12) | st.text(max_size=8)


@seeded
@given(typed | st.lists(typed, max_size=3) | st.floats() | st.integers() | st.decimals())
def test_any_value_is_refused_or_becomes_json_that_normalises_to_itself(value):
    for name in QUESTIONS:
        try:
            stored = read(name, value)
        except InvalidAnswer as refusal:
            assert str(refusal).isprintable()
        else:
            assert dumps(read(name, stored)) == dumps(stored)


@seeded
@given(st.dates(min_value=date(1000, 1, 1)), st.integers(-(10**12), 10**12))
def test_a_common_spelling_is_never_misread(day, cents):
    for spelling in (f"{day:%d/%m/%Y}", f"{day:%m/%d/%Y}"):
        if day.day > 12 or day.day == day.month:
            assert read("date", spelling) == day.isoformat()
        else:
            with pytest.raises(InvalidAnswer, match=day.isoformat()):
                read("date", spelling)

    english = f"{Decimal(cents) / 100:,.2f}"
    for marks in (",.", ".,", " ,", "'."):
        assert read("number", english.translate(str.maketrans(",.", marks))) == cents / 100
