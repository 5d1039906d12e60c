"""What happens next, for each phase of a call and each way that a pass can end."""

import pytest

from purra_interaction.base.times import SECOND
from purra_interaction.domain.journal import entries as e
from tests.support.trees import Agents, Journal, kinds


def test_a_new_run_reserves_one_model_call_and_then_has_nothing_to_decide():
    run = Journal()
    assert kinds(run.decide()) == [e.Reserved]
    assert run.decide() == []


def test_a_reply_with_no_calls_completes_the_run():
    run = Journal()
    run.reply(text="Done")
    assert run.decide() == [e.StatusMoved("completed")]


def test_each_call_of_a_round_is_started_refused_or_put_to_a_person():
    run = Journal()
    run.reply("read", "unknown", "pay")
    started, refused, opened = run.decide()
    assert (started, refused) == (e.Started("c0"), e.Finished("c1", "No such tool.", True))
    assert (opened.kind, opened.body["call"]["arguments"]) == ("approval", {"n": 2})
    run.add(e.Finished("c0", "read"))
    assert run.decide() == [e.StatusMoved("waiting")]


def test_calls_in_order_wait_behind_one_that_needs_approval():
    run = Journal(Agents(parallel_tools=False))
    run.reply("pay", "read")
    assert kinds(run.decide()) == [e.Opened, e.StatusMoved]


def test_an_approved_call_starts_with_the_edit_and_a_denied_one_never_starts():
    run = Journal()
    run.reply("pay", "pay")
    run.decide()
    run.settle("approve", arguments={"n": 7})
    assert run.tree.root.status == "waiting"
    run.settle("deny", reason="Twice")
    run.take_over()
    started, denied = run.decide()
    assert started == e.Started("c0", {"n": 7}, allowed_by="approval")
    assert (denied.call, denied.is_error, "Twice" in denied.content) == ("c1", True, True)


def test_a_grant_stands_in_for_an_approval():
    run = Journal(Agents(grants={"pay": "grant_1"}))
    run.reply("pay")
    assert run.decide() == [e.Started("c0", allowed_by="grant_1")]


def test_after_a_crash_only_an_idempotent_call_runs_again():
    run = Journal()
    run.reply("fetch", "send")
    run.decide()
    run.take_over()
    again, opened = run.decide()
    assert again == e.Started("c0", idempotent=True)
    assert (opened.kind, opened.call) == ("reconcile", "c1")


def test_no_call_of_a_reply_that_was_cut_off_runs():
    run = Journal()
    run.reply("read", incomplete=True)
    assert kinds(run.decide()) == [e.Finished, e.Reserved]


def test_draining_starts_nothing_and_hands_the_tree_back():
    run = Journal()
    run.reply("read")
    assert run.decide(draining=True) == [e.StatusMoved("ready")]


@pytest.mark.parametrize(("on_exhausted", "status"), [("fail", "failed"), ("ask", "waiting")])
def test_a_spent_budget_fails_the_run_or_asks_for_more(on_exhausted, status):
    run = Journal(max_tool_calls=0, on_exhausted=on_exhausted)
    run.reply("read")
    assert e.Started not in kinds(run.decide())
    assert run.tree.root.status == status


@pytest.mark.parametrize(("timeout", "state"), [(5, "expired"), (20, "cancelled")])
def test_an_expiry_and_a_deadline_apply_in_the_order_of_their_times(timeout, state):
    run = Journal(Agents(request_timeout=timeout * SECOND), deadline=10 * SECOND)
    run.reply("pay")
    run.decide()
    run.wait(30)
    closed, failed = run.decide()
    assert (closed.state, failed.error["budget"]) == (state, "deadline")


@pytest.mark.parametrize(
    ("endings", "message"),
    [
        ("ddd", "Reset."),
        ("ccc", "3 replies in a row were cut off by a token limit."),
        (
            "ddc",
            "3 model calls in a row gave no whole reply: 2 broke off, and a token limit cut off 1.",
        ),
        ("ccd", "no whole reply: 1 broke off, and a token limit cut off 2. Reset."),
    ],
)
def test_three_dropped_or_cut_off_replies_fail_the_run_as_what_they_were(endings, message):
    run = Journal()
    for ending in endings:
        run.decide()
        dropped = e.ModelFailed([1, 1], "dropped", "Reset.")
        run.add(dropped if ending == "d" else e.Replied([1, 1], incomplete=True))
    [failed] = run.decide()
    assert failed.error["message"].endswith(message)


def test_a_lost_call_is_charged_for_all_that_its_model_read():
    run = Journal(Agents(prior=400_000))
    run.decide()
    assert run.take_over()[-1].tokens[0] == 100_001
    run.reply("read")  # the provider counts 10 tokens
    run.decide()
    run.add(e.Finished("c0", "x" * 4_000))
    run.decide()
    assert run.take_over()[-1].tokens[0] == 1_010


def test_a_blank_last_reply_is_asked_for_once_more_and_then_the_last_text_stands():
    run = Journal()
    run.reply("read", text="It is 42.")
    run.decide()
    run.add(e.Finished("c0", "kept"))
    run.reply(text=" \n")
    [again] = run.decide()
    assert "empty" in again.note and run.tree.root.messages[-1].text == again.note
    run.reply()
    assert (run.decide(), run.tree.root.output) == ([e.StatusMoved("completed")], "It is 42.")


@pytest.mark.parametrize("limit", [{"max_model_calls": 1}, {"max_generation_tokens": 5}])
def test_a_blank_last_reply_ends_a_run_that_cannot_afford_to_ask_again(limit):
    run = Journal(**limit)
    run.reply()
    assert run.decide() == [e.StatusMoved("completed")]
