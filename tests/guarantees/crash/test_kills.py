"""SIGKILL on each side of every commit and every effect, and in every model call."""

from collections import Counter

import pytest

from purra_interaction.domain.types import events as ev
from tests.guarantees.crash import sweeps
from tests.guarantees.crash.stories import STORIES, VARIED

_swept = {}


@pytest.fixture
def endings(db_kind, new_world, nursery):
    """A story's endings, one for each kill. Each story is swept once, whichever test asks."""

    def of(name, killed=None):
        if (name, db_kind) not in _swept:
            _swept[name, db_kind] = sweeps.kills(name, new_world, nursery)
        return [ending for ending in _swept[name, db_kind] if killed in (None, ending.harm)]

    return of


@pytest.mark.parametrize("name", VARIED)
def test_a_kill_at_any_point_loses_nothing_and_repeats_nothing(name, endings, new_world):
    assert_killed_at_every_point(name, endings, new_world)


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("name", [name for name in STORIES if name not in VARIED])
def test_a_kill_is_as_harmless_in_every_other_story(name, endings, new_world):
    assert_killed_at_every_point(name, endings, new_world)


def assert_killed_at_every_point(name, endings, new_world):
    _, points = sweeps.unharmed(name, new_world)
    assert Counter(ending.harm for ending in endings(name)) == Counter(points)
    assert points.count("before commit") == points.count("after commit") >= 5


@pytest.mark.parametrize("tool", ["pay", "mail"])
def test_a_person_decides_about_a_call_that_was_cut_short(tool, endings):
    [early], [late] = endings("payment", f"before {tool}"), endings("payment", f"after {tool}")
    assert (early.reconciled, early.attempts[tool]) == (["retry"], 2)
    assert (late.reconciled, late.attempts[tool]) == (["done"], 1)


@pytest.mark.parametrize("side", ["before", "after"])
def test_an_idempotent_call_runs_again_with_its_key_and_troubles_nobody(side, endings):
    [ending] = endings("payment", f"{side} reserve")
    first, second = (a.key for a in ending.world.facts("attempt") if a.tool == "reserve")
    assert first == second and not ending.reconciled


@pytest.mark.on("sqlite")
def test_a_model_call_that_was_lost_still_counts(endings):
    killed = endings("payment", "in the model of clerk")
    assert [ending.info.usage.model_calls for ending in killed] == [5] * 4
    first, _ = endings("overspending", "in the model of clerk")
    assert [line.receipt for line in first.world.facts("ledger")] == ["pay first"]


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    ("name", "verb"), [("payment", "answer"), ("payment", "approve"), ("cancellation", "cancel")]
)
def test_what_was_not_acknowledged_is_sent_again_and_lands_once(name, verb, side, endings):
    sent = [[s.verb for s in e.world.facts("sent")] for e in endings(name, f"{side} commit")]
    assert sum(verbs.count(verb) == 2 for verbs in sent) == 1


def test_a_run_killed_while_being_cancelled_lists_the_call_that_it_cut_short(endings):
    for ending in endings("cancellation")[-2:]:
        assert [call.name for call in ending.info.uncertain_calls] == ["pay"]


def test_a_finished_child_does_not_run_again_when_its_cousin_is_killed(endings):
    [ending] = endings("tree", "after pay")
    calls = Counter(fact.agent for fact in ending.world.facts("model call"))
    assert calls == {"lead": 2, "buyer": 2, "writer": 2, "payer": 2}
    assert ending.attempts == {"mail": 1, "pay": 1}
    assert ending.all(ev.RequestOpened)[-1].agent_path == ("lead", "buyer", "payer")


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("name", ["approved_plan", "plan_on_demand"])
def test_a_plan_is_made_once(name, endings):
    for ending in endings(name):
        assert [event.step for event in ending.all(ev.PlanChanged)] == [None, 1]


@pytest.mark.on("sqlite")
def test_text_that_was_shown_before_a_kill_is_marked_as_discarded(endings):
    texts = []
    for ending in endings("streaming", "amid text"):
        [lost] = (event for event in ending.all(ev.ModelFinished) if event.discarded)
        texts.append("".join(e.text for e in ending.all(ev.TextDelta) if e.attempt == lost.attempt))
        assert ending.result.output == "It is paid."
    assert texts == ["Paying ", "It ", "It is "]


@pytest.mark.on("sqlite")
def test_recovery_can_itself_be_killed_at_any_point(new_world, nursery):
    endings = sweeps.kills("payment", new_world, nursery, after="before pay")
    assert {("retry",), ("retry", "retry"), ("retry", "done")} == {
        tuple(ending.reconciled) for ending in endings
    }
