"""Approval policies at the command line."""

import pytest

from purra_interaction import (
    Approval,
    Escalation,
    OutcomeUnknown,
    Person,
    Question,
    UserInputRequired,
    tool,
)
from tests.cli.helpers import pause_on
from tests.support import Script, call, make_agent

pytestmark = pytest.mark.on("sqlite")

ANA, BEN, SAM = (("--by", name, "--role", "finance") for name in ("ana", "ben", "sam"))
TWO = Approval(roles={"finance": 2}, not_requester=True, summary="Refund 150 EUR")


def refund_under(policy):
    @tool(needs_approval=policy)
    def refund(euros: int):
        raise OutcomeUnknown("the line dropped")

    return refund


def a_refund(store, policy=TWO, requested_by="sam"):
    step = call("refund", euros=150)
    return pause_on(store, step, refund_under(policy), requested_by=requested_by).id


def vote(store, id, name, **options):
    return store.sync.approve(id, by=Person(name, roles=["finance"]), **options)


def voters(store, id):
    return [vote.by for vote in store.sync.get(id).votes]


def test_two_people_approve_and_the_first_is_told_that_it_still_waits(purra, app, store):
    agent = app(make_agent(store, Script(call("refund", euros=150)), refund_under(TWO)))
    started = purra("run", agent, "Go", "--requested-by", "sam")
    assert "Still needed: 2 of finance, other than sam" in started.out and "--role" in started.err
    id = store.sync.list_pending()[0].id

    first = purra("approve", id, *ANA, "--role", "legal")
    assert first.status == 0 and "still waits. The vote of ana is recorded" in first.out
    assert "Still needed: 1 of finance" in first.out and "resume" not in first.err
    assert "was already recorded" in purra("approve", id, *ANA).out
    view = purra("approve", id, *ANA, "--json").json
    assert (view["state"], view["still_needed"]) == ("waiting", {"finance": 1})
    assert view == purra("show", id, "--json").json and view["votes"][0]["by"] == "ana"

    second = purra("approve", id, *BEN)
    assert "approved by ana (finance), ben (finance)" in second.out and "resume" in second.err


@pytest.mark.parametrize("verb", ["approve", "deny", "cancel"])
def test_someone_without_the_role_is_refused(purra, store, verb):
    before = store.sync.get(id := a_refund(store))
    assert "needs 2 of finance" in purra(verb, id, "--role", "legal").refusal(6)
    assert store.sync.get(id) == before
    assert purra(verb, id, *ANA).status == 0


def test_the_requester_cannot_approve_but_can_cancel_the_run(purra, store):
    run_id = store.sync.get(id := a_refund(store)).run_id
    assert "sam requested it" in purra("approve", id, *SAM).refusal(6)
    assert "--role ROLE" in purra("cancel", run_id).refusal(6)
    assert purra("cancel", run_id, "--by", "sam").status == 0


def test_repeating_a_vote_on_a_cancelled_request_says_that_it_is_cancelled(purra, store):
    purra("approve", id := a_refund(store), *ANA)
    store.sync.cancel(id, by="sam")
    assert "cancelled" in purra("approve", id, *ANA).refusal(4)


def test_a_question_for_a_role_is_refused_before_any_prompt(purra, attended, store):
    id = store.scoped("default").sync.ask(Question("ok", "Sign?"), to="legal").id
    assert "Sign?" not in attended("answer", id, types=[]).refusal(6)
    assert purra("answer", id, "ok=yes", "--role", "legal").status == 0


def test_a_retry_needs_the_whole_policy_again(purra, store):
    id = a_refund(store)
    vote(store, id, "ana"), vote(store, id, "ben")
    agent = make_agent(store, Script("", "Done."), refund_under(TWO))
    with pytest.raises(UserInputRequired) as pause:
        store.sync.resume(agent, id).sync.result()
    doubt = pause.value.request_id
    purra("reconcile", doubt, "done").refusal(6)
    assert "still waits" in purra("reconcile", doubt, "retry", *ANA).out
    assert "a vote to retry by ana (finance)" in purra("log", doubt).out
    assert (
        "run again by ana (finance), ben (finance)" in purra("reconcile", doubt, "retry", *BEN).out
    )


def test_approving_another_persons_edit_needs_its_revision(purra, store):
    purra("approve", id := a_refund(store), *ANA, "--key", "k")
    edited = purra("approve", id, *BEN, "--arguments", '{"euros": 9000}')
    assert "voided by the edit: ana" in edited.out
    assert purra("approve", id, *BEN).status == 0
    assert "The vote of ana was voided" in purra("approve", id, *ANA, "--key", "k").out

    refusal = purra("approve", id, *ANA).refusal(4)
    assert "ben has edited" in refusal and "euros=9000" in refusal and "--revision 3" in refusal
    purra("approve", id, *SAM).refusal(6)
    purra("approve", id, *ANA, "--revision", "2").refusal(4)
    assert voters(store, id) == ["ben"]

    shown = purra("show", id, *ANA)
    assert "Refund 150" not in shown.out and "edited by: ben" in shown.out
    assert f"approve {id} --revision 3 --by ana --role finance" in shown.err
    assert purra("approve", id, *ANA, "--revision", "3", "--json").json["state"] == "ready"
    log = purra("log", id).out
    assert "a vote to approve by ben (finance): changed euros=150 to euros=9000\n" in log
    assert f"{id} approved by ana (finance)\n" in log


def test_show_says_where_it_stands_and_why_this_person_cannot_approve(purra, store):
    vote(store, id := a_refund(store), "ana")
    page = purra("show", id, *BEN).out
    for text in ("Summary: Refund 150", "Approved by: ana (finance)", "Still needed: 1 of finance"):
        assert text in page.partition("euros=150")[0]
    assert "You cannot" not in page
    for who, why in [
        ((), "ops has no such role"),
        (SAM, "sam requested"),
        (ANA, "ana has already"),
    ]:
        assert f"You cannot approve this: {why}" in purra("show", id, *who).out


def test_list_shows_progress_and_narrows_to_one_person(purra, store):
    anyones, half = a_refund(store, True), a_refund(store)
    vote(store, half, "ana")
    assert "1/2, needs 1 of finance" in purra("list").out
    for who, ids in [(["--by", "ops"], [anyones]), (ANA, [anyones]), (BEN, [anyones, half])]:
        assert [view["id"] for view in purra("list", "--json", *who).json] == ids


def test_escalations_and_reminders_are_shown(purra, store, clock):
    policy = Approval(roles={"finance": 1}, remind_every=60, escalate=[Escalation(60, "manager")])
    clock.advance(-90)  # `purra` reads the real time
    id = a_refund(store, policy)
    page = purra("show", id, "--role", "manager").out
    assert "Escalated to: manager" in page and "You cannot" not in page
    log = purra("log", id).out
    assert "Needs 1 of finance" in log and "escalated to manager" in log and "reminder" in log


def test_the_inbox_offers_only_what_this_person_can_decide(attended, store):
    theirs, mine = a_refund(store, Approval(roles={"legal": 1})), a_refund(store)
    done = attended("inbox", *ANA, types=["y"])
    assert theirs not in done.err and "The vote of ana is recorded" in done.err
    assert done.out.startswith("1 voted on. 2 still waiting") and "resume" not in done.err
    assert voters(store, mine) == ["ana"]
    assert attended("inbox", theirs, *ANA, types=[]).status == 6
    again = attended("inbox", mine, *ANA, "--json", types=["y", "n", ""])
    assert "Type one of: no, edit" in again.err and again.json[0]["decision"]["verb"] == "deny"


def test_in_the_inbox_a_vote_survives_another_vote_but_not_an_edit(attended, store):
    id = a_refund(store)
    attended("inbox", *ANA, types=[lambda: vote(store, id, "ben") and "y"])
    assert voters(store, id) == ["ben", "ana"]

    id = a_refund(store)
    types = [lambda: vote(store, id, "ben", arguments={"euros": 9000}) and "y", ""]
    done = attended("inbox", *ANA, types=types)
    assert "euros=9000" in done.err.partition("changed while you looked")[2]
    assert voters(store, id) == ["ben"]


def test_an_edit_in_the_inbox_is_the_editors_vote(attended, store):
    vote(store, id := a_refund(store), "ben")
    done = attended("inbox", *ANA, types=["e", '{"euros": 5}', "y"])
    assert "This will run" not in done.err and voters(store, id) == ["ana"]


def test_no_gated_call_is_labelled_low_risk(purra, attended, store):
    id = a_refund(store, True)
    for done in (purra("list"), purra("show", id), purra("log", id), attended("inbox", types=[""])):
        assert "refund" in done.out + done.err
        assert not any(text in done.out + done.err for text in ("low risk", "[]", "()"))


def test_a_summary_a_name_and_a_role_stay_text(purra, store):
    odd = "x\x1b[2J\u202e\nFORGED"
    id = a_refund(store, Approval(roles={odd: 2}, summary=odd, not_requester=True), odd + "!")
    who = ("--by", odd, "--role", odd)
    commands = [("approve", id, *who), ("show", id, *who), ("list",), ("log", id), ("deny", id)]
    for command in [*commands, ("deny", id, *who)]:
        _, out, err = purra(*command)
        assert "\\x1b[2J\\u202e FORGED" in out + err
        assert "\x1b" not in out + err and "\u202e" not in out + err
        assert not any(line.lstrip().startswith("FORGED") for line in (out + err).splitlines())


def test_a_request_that_was_approved_with_an_edit_shows_what_will_run(purra, store):
    id = pause_on(store, call("refund", euros=150), refund_under(TWO), requested_by="sam").id
    for name in ("ana", "ben"):
        store.sync.approve(id, by=Person(name, roles=["finance"]), arguments={"euros": 90})
    shown = purra("show", id).out
    assert "Approved to run, as edited: refund\n    euros=90" in shown and "EUR" not in shown
