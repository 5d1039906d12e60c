import pytest

from tests.cli.helpers import Terminal, a_doubt, a_spent_budget, an_approval

pytestmark = pytest.mark.on("sqlite")


def decision(store, request):
    made = store.sync.get(request.id).decision
    return made and made.model_dump(exclude_none=True)


@pytest.mark.parametrize(
    ("make", "types", "expected"),
    [
        (an_approval, ["y"], {"verb": "approve"}),
        (an_approval, ["yep", " YES "], {"verb": "approve"}),
        (an_approval, ["n", "Friday"], {"verb": "deny", "reason": "Friday"}),
        (an_approval, ["r", "y"], {"verb": "approve", "remember": "run"}),
        (an_approval, ["a", "y"], {"verb": "approve", "remember": "always"}),
        (an_approval, ["a", "", ""], None),
        (an_approval, ["e", "", ""], None),
        (an_approval, ["e", '{"env": "x"}', "", ""], None),
        (
            an_approval,
            ["e", "oops", '{"replicas": "x"}', '{"replicas": 2}', "y"],
            {"verb": "approve", "arguments": {"env": "prod", "replicas": 2}},
        ),
        (a_spent_budget, ["y"], {"verb": "approve", "extend": {"max_model_calls": 1}}),
        (a_spent_budget, ["e", "", ""], None),
        (a_spent_budget, ["e", "x", "7"], {"verb": "approve", "extend": {"max_model_calls": 7}}),
        (a_spent_budget, ["n", ""], {"verb": "deny"}),
        (a_doubt, ["d", "ch_1"], {"verb": "reconcile", "outcome": "done", "result": "ch_1"}),
        (a_doubt, ["f", ""], {"verb": "reconcile", "outcome": "fail"}),
        (a_doubt, ["r", "y"], {"verb": "reconcile", "outcome": "retry"}),
        (a_doubt, ["r", "", ""], None),
    ],
)
def test_what_is_typed_is_what_is_stored(attended, store, make, types, expected):
    request = make(store)
    assert attended("inbox", types=types).status == 0
    assert decision(store, request) == expected


def test_enter_alone_settles_nothing(attended, store, question):
    before = [question, an_approval(store), a_spent_budget(store), a_doubt(store)]
    done = attended("inbox", types=[""] * 4)
    assert "4 of 4" in done.err and "4 still waiting" in done.out
    assert store.sync.list_pending() == before


@pytest.mark.parametrize("leaving", [["q"], []])
def test_leaving_keeps_what_was_settled(attended, store, question, leaving):
    an_approval(store), an_approval(store)
    [settled] = attended("inbox", "--json", types=["a", "2", *leaving]).json
    assert (settled["answers"], settled["settled_by"]) == ({"env": "production"}, "ops")
    assert len(store.sync.list_pending("waiting")) == 2


def test_it_copes_with_what_others_do_meanwhile(attended, store):
    first, second, third = (an_approval(store) for _ in range(3))

    def meanwhile():
        store.sync.approve(first.id, by="audit")
        store.sync.deny(second.id, by="audit")
        store.sync.cancel(third.id)
        a_doubt(store)
        return "y"

    done = attended("inbox", "--json", types=[meanwhile, "s"])
    assert done.json == [] and "your decision was not stored" in done.err
    for text in ("already approved by audit", "already denied by audit", "already cancelled"):
        assert text in done.err
    assert "4 of 4" in done.err


def test_a_decision_goes_with_the_revision_that_was_shown(attended, store, monkeypatch):
    request, real = an_approval(store), type(store.sync).get
    stale = iter([request.model_copy(update={"revision": 0})])
    monkeypatch.setattr(type(store.sync), "get", lambda s, id: next(stale, None) or real(s, id))
    assert "changed while you looked" in attended("inbox", types=["y", ""]).err
    assert decision(store, request) is None


def test_an_id_narrows_it_to_one_request(attended, store):
    first, second = an_approval(store), an_approval(store)
    assert first.id not in attended("inbox", second.id, types=["y"]).err
    assert store.sync.list_pending("waiting") == [first]


def test_without_a_terminal_it_says_what_to_use(purra, store):
    request = an_approval(store)
    assert "list --json" in purra("inbox", stdin=b"y\n").refusal(2)
    assert decision(store, request) is None


def test_a_key_pressed_twice_does_not_approve_the_next_call(db, store):
    first, second = an_approval(store), an_approval(store)
    with Terminal("inbox", "--db", db) as terminal:
        shown = terminal.reply("y\ny\n")
        assert all(text in shown for text in ("Ship it", "Tests pass.", "HIGH RISK", 'env="prod"'))
        terminal.expect("2 of 2")
        terminal.reply("q\n")
        assert terminal.process.wait() == 0
    assert (decision(store, first), decision(store, second)) == ({"verb": "approve"}, None)
