from pathlib import Path

import pytest

from purra_interaction.cli.demo import tour
from tests.cli.helpers import Terminal

pytestmark = pytest.mark.on("sqlite")


def test_unattended_it_answers_by_itself_and_leaves_other_data_alone(
    purra, store, question, quick_demo
):
    done = purra("demo")
    assert done.status == 0
    assert "scripted" in done.out and "Version 2.4 is built for staging" in done.out
    assert purra("list", "--json").json == [store.public_view(question)]
    _, *ours = purra("runs", "--json").json
    assert [(run["status"], run["scope"][:5]) for run in ours] == [("completed", "demo-")] * 3
    after_the_kill = done.out.partition("$ kill -9")[2]
    assert "waits for reconcile" in after_the_kill and "taken over" in after_the_kill
    assert after_the_kill.rpartition("$ cat ledger.txt")[2].count("paid 120 EUR") == 1
    after_one_vote = done.out.partition("The vote of ana is recorded")[2]
    assert "approved by ana (finance), ben (finance)" in after_one_vote
    assert "Sent 9000 EUR" in after_one_vote


@pytest.mark.parametrize(
    ("decisions", "payments", "moral"),
    [
        ([None], 0, "You left it undecided"),
        ([["deny"]], 0, "Nothing was paid"),
        ([["approve"], ["reconcile", "retry"]], 2, "so it paid again"),
    ],
)
def test_it_follows_whatever_the_person_decides(
    bare, quick_demo, monkeypatch, decisions, payments, moral
):
    left, real = list(decisions), tour.DemoSession.purra

    def as_a_person(session, verb, id, *words, **options):
        if verb not in ("approve", "reconcile"):
            return real(session, verb, id, *words, **options)
        return (chosen := left.pop(0)) and real(session, chosen[0], id, *chosen[1:])

    monkeypatch.setattr(tour, "EXAMPLES", [tour.pay_and_crash])
    monkeypatch.setattr(tour.DemoSession, "purra", as_a_person)
    done = bare("demo")
    assert done.status == 0 and moral in done.out
    assert done.out.rpartition("$ cat ledger.txt")[2].count("paid 120 EUR") == payments


@pytest.mark.parametrize(
    ("second", "moral", "status"),
    [(None, "nothing was paid", "cancelled"), ("deny", "only one to deny", "completed")],
)
def test_one_approval_of_two_pays_nothing(purra, quick_demo, monkeypatch, second, moral, status):
    real = tour.DemoSession.purra

    def as_ben(session, verb, *words, **options):
        verb = second if "ben" in words else verb
        return verb and real(session, verb, *words, **options)

    monkeypatch.setattr(tour, "EXAMPLES", [tour.pay_with_two_people])
    monkeypatch.setattr(tour.DemoSession, "purra", as_ben)
    monkeypatch.setenv("COLUMNS", "200")
    done = purra("demo")
    assert done.status == 0 and moral in done.out and "Sent 9000" not in done.out
    assert [run["status"] for run in purra("runs", "--json").json] == [status]


def test_on_a_terminal_it_prompts_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("PURRA_DB", str(tmp_path / "real.db"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Terminal("demo") as terminal:
        terminal.expect("Your turn.")
        assert "Where should version 2.4 go?" in terminal.reply("\x04")
        assert terminal.process.wait() == 130
    assert [path.name for path in Path().iterdir()] == ["app.py"]
