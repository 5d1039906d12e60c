import pytest

from purra_interaction import Question
from tests.cli.helpers import Terminal, pause_on
from tests.support import call

pytestmark = pytest.mark.on("sqlite")

QUESTIONS = [
    {"id": "env", "prompt": "Where?\x1b[2J", "choices": ["staging", "production"]},
    {"id": "count", "prompt": "How many?", "type": "integer", "default": 2},
    {"id": "size", "prompt": "What size?", "choices": ["2", "1"]},
    {"id": "zones", "prompt": "Which zones?", "type": "multi", "choices": ["a", "b", "c"]},
    {"id": "note", "prompt": "A note?", "required": False},
    {"id": "tag", "prompt": "A tag?", "required": False, "default": "v2"},
]


@pytest.fixture
def form(store):
    return pause_on(store, call("ask_user", questions=QUESTIONS))


def test_prompts_show_defaults_and_ask_again_after_a_bad_answer(db, store, form):
    with Terminal("answer", form.id, "--db", db) as terminal:
        first = terminal.reply("moon\n")
        assert "Ship it" in first and "2) production" in first and "\x1b[2J" not in first
        assert "'moon' is not a choice" in terminal.reply("\n")
        assert "needs an answer" in terminal.reply("2\n")
        assert terminal.reply("\n").endswith("[2] ")
        for keys in ("1\n", "1, 3\n", "\n", "-\n"):
            terminal.reply(keys)
        terminal.expect("answered by ops")
        assert terminal.process.wait() == 0
    chosen = {"env": "production", "count": 2, "size": "1", "zones": ["a", "c"]}
    assert store.sync.get(form.id).answers == {**chosen, "note": None, "tag": None}


@pytest.mark.parametrize("mixed", ["1, us", "1; mars", "1 and us", "1, 9"])
@pytest.mark.parametrize("numbers", ["1 and 2", "1; 2,", "1. 2."])
def test_a_choices_number_is_never_stored_as_own_words(attended, store, mixed, numbers):
    zones = Question("zones", "Where?", type="multi", choices=["eu", "us"], allow_other=True)
    request = store.sync.ask([zones], key="k")
    assert "only the numbers" in attended("answer", request.id, types=[mixed, numbers]).err
    assert store.sync.get(request.id).answers == {"zones": ["eu", "us"]}


def test_descriptions_are_shown_and_only_the_choice_is_stored(attended, store):
    options = [{"label": "eu", "description": "Frankfurt\x1b[2J"}, {"label": "us"}]
    request = pause_on(store, call("ask_user", question="Where?", options=options))
    shown = attended("show", request.id, types=[]).out
    asked = attended("answer", request.id, types=["1."]).err
    assert "- eu — Frankfurt" in shown and "1) eu — Frankfurt" in asked
    assert "\x1b[2J" not in shown + asked
    assert store.sync.get(request.id).answers == {"q1": "eu"}


def test_ctrl_c_at_a_prompt_changes_nothing(db, store, form):
    with Terminal("answer", form.id, "--db", db) as terminal:
        terminal.reply("staging\n")
        terminal.expect("[2] > ")
        terminal.interrupt()
        terminal.expect("Nothing was changed.")
        assert terminal.process.wait() == 130
    assert store.sync.get(form.id) == form


def test_the_end_of_input_at_a_prompt_changes_nothing(attended, store, form):
    done = attended("answer", form.id, types=["staging"])
    assert done.status == 2 and "Nothing was changed." in done.err
    assert store.sync.get(form.id) == form
