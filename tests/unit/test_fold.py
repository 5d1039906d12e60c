"""The state and the history that a journal adds up to."""

import gc
import weakref

import pytest

from purra_interaction import Reply, ToolResult, UserMessage
from purra_interaction.base.times import SECOND
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.history import history, window
from purra_interaction.domain.rules import control
from tests.support.trees import Journal


def messages(run):
    return history(run.tree.root, ())


def test_results_join_the_history_in_call_order_once_the_round_is_whole():
    run = Journal()
    run.reply("read", "send")
    run.decide()
    run.add(e.Finished("c1", "second"))
    assert isinstance(run.tree.root.messages[-1], Reply)
    run.add(e.Finished("c0", "first"))
    assert messages(run)[2:] == [
        ToolResult("c0", "read", "first"),
        ToolResult("c1", "send", "second"),
    ]
    assert (run.tree.calls, run.tree.in_flight) == ({}, {})


def test_an_attempt_that_never_began_leaves_the_earlier_one_uncertain():
    run = Journal()
    run.reply("send")
    run.add(e.Started("c0"), crash := e.ToolInterrupted("c0", "crash", True))
    run.add(e.Started("c0"), e.ToolInterrupted("c0", "unstarted"))
    [call] = run.tree.uncertain_calls
    assert (call.interruption, call.attempts, run.tree.root.usage.tool_calls) == (crash, 1, 1)


def test_only_the_time_in_which_an_executor_worked_is_active():
    run = Journal()
    run.wait(2)
    run.reply("pay")
    run.decide()
    run.wait(100)
    run.settle("approve")
    run.take_over()
    run.decide()
    run.wait(100)  # the executor is dead
    run.take_over()
    assert run.tree.active_time == 2 * SECOND


@pytest.mark.parametrize(
    ("failure", "counted"),
    [(e.ModelFailed([0, 0], "error", kind="unavailable"), 0), (e.ModelFailed([9, 9], "crash"), 1)],
)
def test_an_outage_gives_back_a_refused_model_call_but_not_one_lost_in_a_crash(failure, counted):
    run = Journal()
    run.decide()
    run.add(failure, e.Deferred(SECOND, "unavailable"))
    assert run.tree.root.usage.model_calls == counted


def test_a_change_of_status_outside_the_table_is_refused():
    run = Journal()
    run.add(e.StatusMoved("completed"))
    with pytest.raises(RuntimeError, match="from completed to running"):
        run.add(e.StatusMoved("running"))


# The texts below are not stored: reading a journal puts them into its history. They must stay as
# released, or a paused run would resume with another history than its model has seen.


def test_the_note_after_a_reply_that_was_cut_off_is_as_released():
    run = Journal()
    run.reply(text="Half", incomplete=True)
    run.decide()
    assert messages(run)[-1] == UserMessage(
        "[System note: your last reply was cut off before it was finished. "
        "Carry on, and make your next reply complete in itself.]"
    )


def test_the_results_of_calls_that_a_run_ended_on_are_as_released():
    run = Journal()
    run.reply("pay", "pay")
    run.decide()
    run.settle("approve", arguments={"n": 7})
    run.add(e.Started("c0", {"n": 7}))
    run.change(control.cancel, "run_1", None)
    assert [result.content for result in messages(run)[2:]] == [
        '[A person changed this call\'s arguments to {"n":7}]\n'
        "No result: the run ended while this call ran. It may or may not have had effect.",
        "No result: the run ended before this call finished.",
    ]


@pytest.mark.parametrize(
    ("payload", "text"),
    [
        ({"outcome": "done"}, "This call was interrupted. A person confirmed that it took effect."),
        ({"outcome": "done", "result": "Paid"}, "Paid"),
        ({"outcome": "fail"}, "This call was interrupted. A person marked it as failed."),
        (
            {"outcome": "fail", "result": "No"},
            "This call was interrupted. A person marked it as failed. No",
        ),
    ],
)
def test_the_result_of_a_reconciled_call_that_a_run_ended_on_is_as_released(payload, text):
    run = Journal()
    run.reply("send")
    run.decide()
    run.take_over()
    run.decide()
    run.settle("reconcile", **payload)
    run.change(control.cancel, "run_1", None)
    assert messages(run)[-1].content == text


def test_a_paused_tree_is_freed_without_a_garbage_collection():
    class Text(str):
        pass

    run = Journal()
    run.reply("helper", "pay")
    run.add(
        e.Started("c0"), e.RunBegun(["b", "1"], "d", prompt := Text("Go"), call="c0", run="run_2")
    )
    run.decide()
    run.tree.root.messages.append(UserMessage(long := Text("long")))
    held = [weakref.ref(prompt), weakref.ref(long)]
    gc.disable()
    try:
        del run, prompt, long
        assert [each() for each in held] == [None, None]
    finally:
        gc.enable()


def test_the_wording_of_a_summary_and_of_a_clipped_result_is_fixed():
    run = Journal()
    run.reply("read")
    run.add(e.Finished("c0", "a" * 100 + "z" * 100), e.Clipped(70, 1000))
    run.add(e.Compacted(["run_1", 1], "So far.", [["deny", "Denied it."]], 2, "Go"))
    summary, _, result = window(run.tree.root, ()).messages()
    assert summary.text == (
        "[System note: this summary stands for the earlier messages.]\nSo far.\n\n"
        "[What people decided, word for word. 2 older ones are left out.]\n- Denied it.\n\n"
        "[The user's message at that time.]\nGo"
    )
    note = "\n[... the middle of these 200 characters is left out ...]\n"
    assert result.content == "a" * 8 + note + "z" * 4
