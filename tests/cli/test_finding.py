"""Labels and filters at the command line."""

from datetime import UTC, datetime, timedelta

import pytest

from purra_interaction import InvalidArgument, Question, tool
from purra_interaction.presentation import parsing
from tests.cli.helpers import an_approval, pause_on
from tests.support import call

pytestmark = pytest.mark.on("sqlite")


@tool(risk="high")
def refund(note: str, order: str, euros: int):
    return "refunded"


def a_refund(store, order, euros, note="The parcel came late and the box was crushed"):
    step = call("refund", note=note, order=order, euros=euros)
    return pause_on(store, step, refund, prompt=f"Refund order {order}", labels={"order": order})


@pytest.mark.on("sqlite", "postgres")
def test_each_filter_narrows_the_lists(purra, store):
    first, second = a_refund(store, "A7", 120), a_refund(store, "B8", 950)
    asked = store.sync.ask(Question("size", "Which size?"), labels={"order": "A7", "a": "b=c"})
    store.sync.cancel(second.id)

    def found(*words):
        return [each["id"] for each in purra(*words, "--json").json]

    assert found("list", "--label", "order=A7") == [first.id, asked.id]
    assert found("list", "--label", "order=A7", "--label", "a=b=c") == [asked.id]
    assert found("list", "--risk", "high") == [first.id]
    assert found("list", "--search", "REFUND", "--state", "all") == [first.id, second.id]
    assert found("list", "--state", "cancelled") == [second.id]
    assert found("list", "--since", "2000-01-01", "--kind", "question") == [asked.id]
    assert found("list", "--until", "2000-01-01") == found("list", "--since", "2999-01-01") == []
    assert (
        found("runs", "--label", "order=B8") == found("runs", "--search", "b8") == [second.run_id]
    )
    assert found("runs", "--preset", first.agent_path[0]) == [first.run_id, second.run_id]
    assert found("runs", "--preset", "other") == found("runs", "--until", "2000-01-01") == []


def test_a_run_is_labelled_and_its_labels_are_shown(purra):
    started = purra(
        "run", "app:agent", "Go", "--label", "order=A7", "--label", "x=a, b=\x1b", "--json"
    ).json
    for words in (
        ["list"],
        ["runs"],
        ["show", started["run_id"]],
        ["show", started["requests"][0]["id"]],
    ):
        assert 'order=A7, x="a, b=\\u001b"' in purra(*words).out
    assert "NAME=VALUE" in purra("run", "app:agent", "Go", "--label", "A7").refusal(2)
    assert "two values" in purra("list", "--label", "a=1", "--label", "a=2").refusal(2)


@pytest.mark.parametrize("columns", [60, 80, 140, 400])
def test_a_list_shows_the_amount_the_task_and_the_labels_at_any_width(
    purra, store, monkeypatch, columns
):
    a_refund(store, "A7", 120), a_refund(store, "B8", 950, note="Very late. " * 50)
    an_approval(store)
    monkeypatch.setenv("COLUMNS", str(columns))
    out = purra("list").out
    assert max(map(len, out.splitlines())) <= columns
    for text in ("euros=120", "euros=950", "Refund order A7", "order=B8", "Ship it"):
        assert text in out
    assert (len(out.splitlines()) == 4) == (columns == 400)


def test_a_time_is_a_date_a_time_or_an_age():
    assert parsing.moment("--since", "2030-12-25") == datetime(2030, 12, 25, tzinfo=UTC)
    for text in ("2030-12-25 17:00", "2030-12-25T17:00Z", "2030-12-25T18:00+01:00"):
        assert parsing.moment("--since", text) == datetime(2030, 12, 25, 17, tzinfo=UTC)
    before, then, after = datetime.now(UTC), parsing.moment("--since", "7d"), datetime.now(UTC)
    assert before <= then + timedelta(days=7) <= after


@pytest.mark.parametrize("text", ["", "30", "6M", "yesterday", "2030-13-01", "9" * 30 + "d"])
def test_any_other_time_is_refused(text):
    with pytest.raises(InvalidArgument, match="--since"):
        parsing.moment("--since", text)
