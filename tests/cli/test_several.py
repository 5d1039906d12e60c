"""Approving, denying and cancelling several at once."""

import pytest

from purra_interaction import Approval, Question, tool
from tests.cli.helpers import a_doubt, pause_on
from tests.support import call

pytestmark = pytest.mark.on("sqlite")

BATCH = ("--label", "batch=7")


def a_refund(store, euros=10, policy=True, batch="7", note=""):
    @tool(needs_approval=policy)
    def refund(note: str, euros: int):
        return "refunded"

    step = call("refund", note=note, euros=euros)
    return pause_on(store, step, refund, prompt="Refund it", labels={"batch": batch}).id


def states(store, *ids):
    return [store.sync.get(id).state for id in ids]


@pytest.mark.parametrize(
    ("verb", "state"), [("approve", "ready"), ("deny", "ready"), ("cancel", "cancelled")]
)
def test_several_ids_are_each_decided_once(purra, store, verb, state):
    first, second, other = (a_refund(store) for _ in range(3))
    done = purra(verb, first, second, first[4:12], "--json")
    assert done.status == 0 and [each["id"] for each in done.json] == [first, second]
    assert states(store, first, second, other) == [state, state, "waiting"]
    again = purra(verb, first, second)
    assert again.status == 0 and again.out.count("already") == 2


@pytest.mark.on("sqlite", "postgres")
def test_a_filter_acts_only_on_what_it_showed(attended, store):
    plain, edited = (
        a_refund(store, 11, note="x" * 300 + " end"),
        a_refund(store, 12, Approval(count=2)),
    )
    voted, other = a_refund(store, 13, Approval(count=2)), a_refund(store, 14, batch="8")
    late = []

    def meanwhile():
        late.append(a_refund(store))
        store.sync.approve(edited, arguments={"euros": 9000}, by="ana")
        store.sync.approve(voted, by="ana")
        return "y"

    done = attended("approve", *BATCH, types=[meanwhile])
    shown, _, after = done.err.partition("Approve 3 requests?")
    assert all(text in shown for text in ("euros=11", "euros=12", "euros=13", "x end", "Refund it"))
    assert done.status == 4 and f"{edited} have been edited" in after
    assert "2 approved, 1 refused" in after and other not in done.err
    assert states(store, plain, voted, edited, other, *late) == ["ready"] * 2 + ["waiting"] * 3


def test_an_edit_is_approved_by_someone_who_was_shown_it_but_not_by_yes(purra, attended, store):
    id = a_refund(store, policy=Approval(count=2))
    store.sync.approve(id, arguments={"euros": 9000}, by="ana")
    assert purra("approve", *BATCH, "--yes").status == 4
    done = attended("approve", *BATCH, types=["y"])
    assert done.status == 0 and "euros=9000" in done.err and states(store, id) == ["ready"]


@pytest.mark.parametrize("verb", ["approve", "deny", "cancel"])
def test_nothing_changes_without_a_filter_and_a_yes(purra, attended, store, verb):
    id = a_refund(store)
    for words in (
        [],
        ["--scope", "default"],
        ["--search", ""],
        ["--search", " "],
        ["--label", ""],
        ["--since", ""],
        [id, *BATCH],
    ):
        purra(verb, *words, "--yes").refusal(2)
    unasked = purra(verb, *BATCH, stdin=b"y\n")
    assert unasked.status == 2 and id in unasked.err and "--yes" in unasked.err
    for types in ([""], ["n"], []):
        assert attended(verb, *BATCH, types=types).status == 1
    none = purra(verb, "--label", "batch=8", "--yes", "--json")
    assert (none.status, none.json) == (0, [])
    assert states(store, id) == ["waiting"]


def test_a_word_that_is_no_id_or_an_option_for_one_request_changes_nothing(purra, store):
    first, second = a_refund(store), a_refund(store)
    assert "must be an id" in purra("approve", first, "euros=5").refusal(3)
    for option in (["--arguments", "{}"], ["--remember", "always"], ["--revision", "1"]):
        assert "for one request" in purra("approve", first, second, *option).refusal(2)
    assert states(store, first, second) == ["waiting"] * 2


def test_each_policy_applies_and_a_refusal_holds_up_no_other(purra, store):
    barred = a_refund(store, policy=Approval(roles={"legal": 1}))
    short, plain = a_refund(store, policy=Approval(roles={"finance": 2})), a_refund(store)
    done = purra("approve", *BATCH, "--yes", "--role", "finance", "--json")
    assert done.status == 6 and done.json[0]["error"]["code"] == "not_allowed"
    assert [each["request"]["state"] for each in done.json[1:]] == ["waiting", "ready"]
    assert [len(store.sync.get(id).votes) for id in (barred, short)] == [0, 1]
    assert states(store, plain) == ["ready"]


def test_a_filter_matches_only_the_kinds_that_the_verb_fits(purra, store):
    asked, doubt = store.sync.ask(Question("size", "Which?")).id, a_doubt(store)
    assert purra("approve", "--since", "1h", "--yes", "--json").json == []
    assert "takes reconcile" in purra("deny", "--kind", "reconcile").refusal(2)
    [denied] = purra("deny", "--since", "1h", "--yes", "--reason", "Late", "--json").json
    assert (denied["id"], denied["request"]["decision"]["reason"]) == (asked, "Late")
    done = purra("cancel", asked, doubt.run_id)
    assert done.status == 0 and "may have had its effect: charge(cents=5)" in done.err
    assert states(store, asked, doubt.id) == ["cancelled"] * 2


def test_a_second_search_narrows_the_first(purra, store):
    ids = a_refund(store, note="red shoes"), a_refund(store, note="blue shoes")
    purra("approve", "--search", "red", "--search", "shoes", "--yes")
    assert states(store, *ids) == ["ready", "waiting"]


def test_the_error_of_a_rule_cannot_pass_for_a_line_of_the_request(purra, store):
    def rule(arguments):
        raise ValueError(arguments["note"])

    id = a_refund(store, policy=rule, note="no\nApproved by: ana")
    assert "\n  Approved by" not in purra("show", id).out


def test_a_refusal_and_a_hint_say_what_is_missing(purra, store):
    id = a_refund(store, policy=Approval(roles={"finance": 1}))
    assert "repeat --role" in purra("approve", id, "--role", "finance,legal").refusal(6)
    shown = purra("show", a_refund(store, policy=Approval(not_requester=True))).err
    assert "no --requested-by" in shown and " approve " not in shown
