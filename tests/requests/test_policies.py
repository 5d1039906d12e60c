"""Who may approve: roles, several people, edits, escalation and reminders."""

import threading
from datetime import timedelta
from itertools import permutations

import anyio
import pytest

from purra_interaction import (
    Approval,
    Ask,
    Budgets,
    DeadlineExceeded,
    Escalation,
    IdempotencyConflict,
    InvalidAnswer,
    InvalidArgument,
    NotAllowed,
    OutcomeUnknown,
    Person,
    Preset,
    Question,
    Receiver,
    RequestClosed,
    RevisionConflict,
    ToolContext,
    tool,
)
from purra_interaction.admin.inspect import settle_as_seen
from purra_interaction.admin.upkeep import check
from purra_interaction.domain.types.people import SharedIdentity
from tests.support import Script, call, make_agent, paused, resumed
from tests.support.workers import PATIENCE, work_off

pytestmark = pytest.mark.anyio

HOUR = 3600
ANA, BEN, CY = (Person(name, roles=["finance"]) for name in ("ana", "ben", "cy"))
LAWYER, BOSS = Person("lou", roles=["legal"]), Person("max", roles=["manager"])
TWO = Approval(roles={"finance": 2})


class Refund:
    """A run that has asked to refund 150, under a policy or a rule."""

    def __init__(self, store, policy, steps=None):
        self.store, self.paid, self.fails = store, [], []

        @tool(needs_approval=policy)
        def refund(euros: int):
            if self.fails:
                raise self.fails.pop()
            self.paid.append(euros)

        self.tool, self.model = refund, Script(*(steps or [call("refund", euros=150)]), "Done")
        self.agent = make_agent(store, self.model, refund)

    async def open(self, **options):
        self.run = await self.agent.submit("Go", **options)
        return await self.next()

    async def next(self):
        [self.request] = (await paused(self.run.result())).requests
        assert self.request == await self.store.get(self.request.id)
        return self.request.id

    async def finish(self):
        await self.run.result()
        assert await check(self.store) == []
        return self.paid


def voters(request):
    return [vote.by for vote in request.votes]


async def test_a_vote_that_does_not_meet_the_policy_is_recorded_and_the_request_waits(store):
    case = Refund(store, TWO)
    id = await case.open(requested_by="uma")
    assert (case.request.approval, case.request.requested_by) == (TWO, "uma")
    first = await store.approve(id, by=ANA)
    assert (first.state, first.revision, first.still_needed) == ("waiting", 2, {"finance": 1})
    assert await case.next() == id and case.paid == []
    second = await store.approve(id, by=BEN)
    assert (second, voters(second), second.state) == (await store.get(id), ["ana", "ben"], "ready")
    assert await store.approve(id, by=ANA) == await store.approve(id, by=BEN) == second
    with pytest.raises(RequestClosed):
        await store.approve(id, by=CY)
    assert await case.finish() == [150]


@pytest.mark.parametrize(
    "by", [None, "ana", LAWYER, Person("ana", roles=["finance"], read_only=True)]
)
async def test_anyone_else_is_refused_and_told_who_may(store, by):
    case = Refund(store, TWO)
    id = await case.open()
    for act in (store.approve, store.deny, store.cancel, lambda _, by: case.run.cancel(by=by)):
        with pytest.raises(NotAllowed, match=r"2 of finance|only read"):
            await act(id, by=by)
    assert await store.get(id) == case.request


async def test_one_person_is_one_vote_and_keys_are_each_persons_own(store):
    case = Refund(store, Approval(roles={"finance": 1, "legal": 1}))
    id = await case.open()
    both = Person("ana", roles=["finance", "legal"])
    for key in ("web", "slack", None):
        assert (await store.approve(id, by=both, key=key)).revision == 2
    with pytest.raises(IdempotencyConflict):
        await store.deny(id, by=both, key="web")
    assert (await store.approve(id, by=BEN, key="web")).state == "ready"


@pytest.mark.on("sqlite")
async def test_votes_are_matched_to_seats_in_whatever_order_they_come(store):
    people = [
        Person("ab", roles=["a", "b"]),
        Person("bc", roles=["b", "c"]),
        Person("a", roles=["a"]),
    ]
    for order in permutations(people):
        id = await Refund(store, Approval(roles={"a": 1, "b": 1, "c": 1})).open()
        states = [(await store.approve(id, by=person)).state for person in order]
        assert states == ["waiting", "waiting", "ready"]


async def test_a_count_needs_different_people_and_never_a_shared_token(store):
    id = await Refund(store, Approval(count=2)).open()
    with pytest.raises(NotAllowed, match="shared token"):
        await store.approve(id, by=SharedIdentity("root"))
    states = [(await store.approve(id, by=name)).state for name in ("ana", "ana", "ben")]
    assert states == ["waiting", "waiting", "ready"]


async def test_a_denial_by_anyone_eligible_is_final(store):
    case = Refund(store, TWO)
    id = await case.open()
    await store.approve(id, by=ANA)
    await store.deny(id, by=BEN)
    with pytest.raises(RequestClosed):
        await store.approve(id, by=CY)
    assert await case.finish() == []


@pytest.mark.parametrize("by", ["uma", ANA])
async def test_cancelling_is_open_to_those_eligible_and_to_the_requester(store, by):
    id = await Refund(store, Approval({"finance": 1}, not_requester=True)).open(requested_by="uma")
    assert (await store.cancel(id, by=by)).state == "cancelled"


async def test_an_edit_voids_earlier_votes_and_a_stale_page_cannot_approve_it(store):
    case = Refund(store, TWO)
    id = await case.open()
    await store.approve(id, by=ANA, key="click")
    edited = await store.approve(id, by=BEN, arguments={"euros": 90})
    assert (voters(edited), edited.call.arguments) == (["ben"], {"euros": 90})
    assert await store.approve(id, by=ANA, key="click") == edited
    with pytest.raises(RevisionConflict):
        await store.approve(id, by=ANA, revision=2)
    with pytest.raises(RevisionConflict, match="edited"):
        await settle_as_seen(store, id, "approve", {}, by=ANA, seen=2)
    await settle_as_seen(store, id, "approve", {}, by=ANA, seen=edited.revision)
    assert await case.finish() == [90]


async def test_two_people_can_vote_from_pages_opened_at_the_same_time(store):
    id = await Refund(store, TWO).open()
    async with anyio.create_task_group() as tasks:
        for by in (ANA, BEN):
            tasks.start_soon(lambda by=by: settle_as_seen(store, id, "approve", {}, by=by, seen=1))
    assert (await store.get(id)).state == "ready"


async def test_an_edit_that_needs_more_than_was_given_is_asked_again(store):
    case = Refund(store, lambda args: Approval({"finance": 2 if args["euros"] > 5000 else 1}))
    await store.approve(await case.open(), by=ANA, arguments={"euros": 9000})
    again = await case.next()
    assert (case.request.call.arguments, case.request.approval) == ({"euros": 9000}, TWO)
    await store.approve(again, by=ANA)
    await store.approve(again, by=BEN)
    assert await case.finish() == [9000]


async def test_a_summary_is_not_shown_above_arguments_that_it_was_not_written_for(store):
    case = Refund(store, lambda args: Approval({"finance": 2}, summary=f"{args['euros']} EUR"))
    case.fails.append(OutcomeUnknown("Lost"))
    id = await case.open()
    assert (await store.approve(id, by=ANA)).approval.summary == "150 EUR"
    assert (await store.approve(id, by=BEN, arguments={"euros": 4000})).approval == TWO
    await store.approve(id, by=ANA)
    await case.next()
    assert (case.request.kind, case.request.approval) == ("reconcile", TWO)


async def test_a_retry_needs_what_the_rule_asked_of_the_edited_arguments(store):
    case = Refund(store, lambda args: Approval({"finance": 1}, not_requester=args["euros"] > 500))
    case.fails.append(OutcomeUnknown("Lost"))
    await store.approve(await case.open(requested_by=ANA), by=BEN, arguments={"euros": 9000})
    await store.approve(await case.next(), by=BEN)
    with pytest.raises(NotAllowed, match="requested it"):
        await store.reconcile(await case.next(), outcome="retry", by=ANA)


def broken(arguments):
    raise ConnectionError


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("later", [False, True, Approval({"finance": 1}), broken])
async def test_a_failed_run_that_proceeds_asks_for_no_less_than_before(store, clock, later):
    await store.approve(await Refund(store, True).open(), remember="always")
    case = Refund(store, TWO)
    await store.approve(await case.open(budgets=Budgets(deadline=60)), by=ANA)
    clock.advance(60)
    with pytest.raises(DeadlineExceeded):
        await case.run.result()
    after = Refund(store, later)
    after.run = await store.get_run(case.run.id, after.agent)
    await after.run.proceed(Budgets(deadline=HOUR))
    await after.next()
    asked = after.request
    assert (asked.approval, asked.votes, asked.call.can_remember) == (TWO, (), ())
    for by in (ANA, BEN):
        await store.approve(asked.id, by=by)
    assert await after.finish() == ([] if later is broken else [150])


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("voted", [[ANA], [ANA, BEN]])
@pytest.mark.parametrize(
    ("later", "asked"),
    [(False, TWO), (lambda args: False, TWO), (Approval({"finance": 3}), Approval({"finance": 3}))],
)
async def test_a_move_asks_for_no_less_than_before(store, voted, later, asked):
    @tool(needs_approval=later)
    def refund(euros: int, currency: str = "USD"): ...

    case = Refund(store, TWO)
    id = await case.open()
    for by in voted:
        await store.approve(id, by=by)
    await case.run.move_to(make_agent(store, case.model, refund, preset=Preset("assistant", "2")))
    assert await case.next() != id
    assert (case.request.approval, case.request.votes) == (asked, ())


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("later", [TWO, lambda args: TWO])
async def test_a_move_keeps_an_edit_that_still_needs_votes_and_the_model_is_told(store, later):
    @tool(needs_approval=later)
    def refund(euros: int, currency: str = "USD"):
        return f"Paid {euros}"

    case = Refund(store, TWO)
    await store.approve(await case.open(), by=ANA, arguments={"euros": 90})
    await case.run.move_to(make_agent(store, case.model, refund, preset=Preset("assistant", "2")))
    id = await case.next()
    assert case.request.call.arguments == {"euros": 90, "currency": "USD"}
    for by in (ANA, BEN):
        await store.approve(id, by=by)
    await case.finish()
    note, result = case.model.results[0].content.splitlines()
    assert "A person changed" in note and result == "Paid 90"


async def test_an_approval_that_has_lapsed_is_not_renewed_by_just_anyone(store, clock):
    policy = Approval({"finance": 1}, valid_for=HOUR)
    case = Refund(store, lambda args: args["euros"] > 100 and policy)
    await store.approve(await case.open(), by=ANA, arguments={"euros": 90})
    clock.advance(HOUR)
    await case.next()
    assert (case.request.approval, case.paid) == (policy, [])


async def test_a_stranger_cannot_cancel_an_approved_call_that_has_yet_to_start(store):
    case = Refund(store, Approval({"finance": 1}))
    id = await case.open()
    await store.approve(id, by=ANA)
    with pytest.raises(NotAllowed):
        await store.cancel(id, by=LAWYER)
    assert await case.finish() == [150]


@pytest.mark.parametrize("voters", [[], [ANA, BEN]])
@pytest.mark.parametrize("closed_by", ["move", "deadline"])
async def test_a_stranger_cannot_cancel_while_a_closed_request_has_no_successor(
    store, clock, closed_by, voters
):
    @tool(needs_approval=lambda arguments: TWO)
    def refund(euros: int, currency: str = "USD"): ...

    case = Refund(store, TWO)
    id = await case.open(budgets=Budgets(deadline=HOUR))
    for by in voters:
        await store.approve(id, by=by)
    if closed_by == "move":
        await case.run.move_to(make_agent(store, case.model, refund))
    else:
        clock.advance(HOUR)
    assert await store.list_pending() == []

    with pytest.raises(NotAllowed, match="2 of finance"):
        await case.run.cancel(by=LAWYER)
    for by in (ANA, LAWYER):  # once it is cancelled, a repeat by anyone changes nothing
        assert (await case.run.cancel(by=by)).status == "cancelled"


async def test_grants_and_remember_never_satisfy_a_policy(store):
    await store.approve(await Refund(store, True).open(), remember="always")
    id = await Refund(store, TWO).open()
    with pytest.raises(InvalidAnswer, match="remember"):
        await store.approve(id, by=ANA, remember="run")
    steps = [call("refund", euros=1), call("refund", euros=9000)]
    case = Refund(store, lambda arguments: arguments["euros"] < 10 or TWO, steps)
    await store.approve(await case.open(), remember="run")
    await case.next()
    assert (case.paid, case.request.approval) == ([1], TWO)
    assert (await Refund(store, Approval(summary="A refund")).agent.run("Go")).output == "Done"


@pytest.mark.parametrize(("outcome", "needed", "paid"), [("done", 1, []), ("retry", 2, [150])])
async def test_reconciling_needs_someone_eligible_and_a_retry_the_whole_policy(
    store, outcome, needed, paid
):
    case = Refund(store, TWO)
    case.fails.append(OutcomeUnknown("Lost"))
    id = await case.open()
    for by in (ANA, BEN):
        await store.approve(id, by=by)
    id = await case.next()
    with pytest.raises(NotAllowed):
        await store.reconcile(id, outcome=outcome, by=LAWYER)
    states = [
        (await store.reconcile(id, outcome=outcome, by=by)).state for by in (ANA, BEN)[:needed]
    ]
    assert states == ["waiting", "ready"][-needed:]
    assert await case.finish() == paid


async def test_the_requester_may_not_approve_even_in_a_child_and_none_is_no_way_round(store):
    case = Refund(None, Approval(not_requester=True))
    child = make_agent(None, case.model, case.tool, preset=Preset("child", "1")).as_tool("c", ".")
    agent = make_agent(store, Script(call("c", task="Go"), "Done"), child)
    id = (await paused(agent.run("Go", requested_by=ANA))).request_id
    with pytest.raises(NotAllowed, match="ana requested it"):
        await store.approve(id, by=ANA)
    await store.approve(id, by="ben")
    await resumed(store, agent, id)
    assert case.paid == [150]
    id = (await paused(agent.run("Go"))).request_id
    with pytest.raises(NotAllowed, match="requested_by"):
        await store.approve(id, by=BEN)
    assert (await store.deny(id, by=BEN)).state == "ready"


async def test_escalation_lets_a_role_fill_any_seat_with_no_worker_and_lowers_nothing(store, clock):
    case = Refund(store, Approval({"finance": 2}, escalate=[Escalation(4 * HOUR, "manager")]))
    id = await case.open()
    with pytest.raises(NotAllowed):
        await store.approve(id, by=BOSS)
    clock.advance(4 * HOUR)
    after = await store.approve(id, by=BOSS)
    assert (after.state, after.escalated_to) == ("waiting", ("manager",))
    await store.approve(id, by=ANA)
    assert await case.finish() == [150]


async def test_an_escalation_approves_nothing_by_itself(store, clock):
    policy = Approval({"finance": 1, "legal": 1}, escalate=[Escalation(HOUR, "manager")])
    id, both = await Refund(store, policy).open(), Person("ana", roles=["finance", "manager"])
    for by in (both, BEN):
        await store.approve(id, by=by)
    clock.advance(HOUR)
    assert await store.list_pending(decidable_by=both) == [await store.get(id)]
    assert (await store.approve(id, by=both)).state == "ready"


@pytest.mark.on("sqlite")
async def test_with_no_roles_an_escalation_asks_nobody_to_vote_again(store, clock):
    id = await Refund(store, Approval(count=2, escalate=[Escalation(HOUR, "manager")])).open()
    await store.approve(id, by=BOSS)
    clock.advance(HOUR)
    assert await store.list_pending(decidable_by=BOSS) == []


async def test_a_read_ends_though_a_reminder_is_due_whenever_it_looks(store, reopen, clock):
    id = await Refund(store, Approval(remind_every=1)).open()
    hurried = reopen(clock=lambda: clock.advance(2) or clock())
    with anyio.fail_after(PATIENCE):
        assert (await hurried.get(id)).state == "waiting"
        assert [request.id for request in await hurried.list_pending()] == [id]


async def test_missed_reminders_are_sent_as_one_and_only_to_those_who_ask(store, clock):
    policy = Approval({"finance": 1}, remind_every=HOUR, escalate=[Escalation(2 * HOUR, "manager")])
    case, told, plain = Refund(store, policy), [], []
    asking = Receiver(told.append, types=["request.reminder", "request.escalated"])
    notify = {"asking": asking, "plain": plain.append}
    await work_off([], store, notify=notify)
    id = await case.open()
    for hours in (0.9, 0.1, 5.5, 0.4, 0.1):
        clock.advance(hours * HOUR)
        await work_off([], store, notify=notify)
    await store.approve(id, by=ANA)
    clock.advance(5 * HOUR)
    await work_off([], store, notify=notify)
    assert [note.type.partition(".")[2] for note in told] == [
        "reminder",
        "escalated",
        "reminder",
        "reminder",
    ]
    assert [note.type for note in plain] == ["request.opened", "request.settled"]
    assert await case.finish() == [150]


async def test_an_approval_that_is_not_used_in_time_is_asked_again_and_a_request_expires(
    store, clock
):
    case = Refund(store, Approval(valid_for=timedelta(hours=1), expires_in=60))
    await store.approve(await case.open())
    clock.advance(HOUR)
    again = await case.next()
    clock.advance(60)
    assert ((await store.get(again)).state, await case.finish()) == ("expired", [])


async def test_a_question_can_be_kept_to_a_role(store):
    @tool
    def consult(ctx: ToolContext):
        return ctx.answers or Ask(Question("q", "May we?"), to="legal")

    in_run = (
        await paused(make_agent(store, Script(call("consult")), consult).run("Go"))
    ).request_id
    alone, anyone = (
        await store.ask(Question("q", "?"), to="legal"),
        await store.ask(Question("q", "?")),
    )
    assert await store.list_pending(decidable_by=ANA) == [anyone]
    for id in (in_run, alone.id):
        for refused in (store.answer(id, answers={"q": "yes"}, by=ANA), store.cancel(id, by=ANA)):
            with pytest.raises(NotAllowed, match="legal"):
                await refused
        assert (await store.answer(id, answers={"q": "yes"}, by=LAWYER)).state == "ready"


async def test_what_a_person_can_decide_leaves_out_what_they_have_voted_on(store):
    ids = [await Refund(store, TWO).open() for _ in range(3)]
    await store.approve(ids[0], by=ANA)
    assert [each.id for each in await store.list_pending(decidable_by=ANA, limit=1)] == [ids[1]]
    assert len(await store.list_pending(decidable_by=BEN)) == 3


async def test_a_rule_gets_the_context_and_runs_off_the_event_loop(store):
    seen = []

    def rule(arguments, ctx):
        seen.append((ctx.context, ctx.requested_by, threading.get_ident() == loop_thread))
        return False

    async def plain(arguments, limit=100):
        return arguments["euros"] > limit

    loop_thread = threading.get_ident()
    await Refund(store, rule).agent.run("Go", context="shop", requested_by="uma")
    assert seen == [("shop", "uma", False)]
    assert await Refund(store, plain).open()


@pytest.mark.parametrize(
    ("rule", "paid"),
    [
        (lambda args: 1 / 0, [150]),
        (lambda args, ctx: 1 / 0, []),
        (lambda args: Approval(count=0), []),
        (lambda args: Approval, []),
        (lambda args: [TWO], []),
        (lambda args: Escalation(HOUR, "manager"), []),
    ],
)
async def test_a_rule_that_raises_gates_the_call_and_cannot_be_got_round(store, rule, paid):
    case = Refund(store, rule)
    await store.approve(await case.open())
    assert "Error" in case.request.detail or "FaultyPolicy" in case.request.detail
    assert await case.finish() == paid


@pytest.mark.parametrize(
    "faulty",
    [
        lambda: Approval(roles=["finance"]),
        lambda: Approval(roles={}),
        lambda: Approval(roles={"finance": 0}),
        lambda: Approval(roles={"finance": 1}, count=2),
        lambda: Approval(remind_every=0),
        lambda: Approval(escalate=Escalation(1, "manager")),
        lambda: Escalation("1h", "manager"),
        lambda: Person("ana", roles="finance"),
        lambda: tool(needs_approval=lambda: True),
        lambda: tool(needs_approval=lambda a, b, c: True),
        lambda: tool(needs_approval=Approval),
    ],
)
def test_a_faulty_policy_is_refused_where_it_is_defined(faulty):
    with pytest.raises(InvalidArgument):
        faulty()


def test_equal_policies_are_one_in_a_set():
    assert {TWO, Approval({"finance": 2})} == {TWO}


@pytest.mark.parametrize("namesake", ["ana", SharedIdentity("ana")])
async def test_a_voters_name_alone_is_refused_and_is_no_repeat_of_their_vote(store, namesake):
    id = await Refund(store, TWO).open()
    voted = await store.approve(id, by=ANA, key="k")
    for key in (None, "k"):
        with pytest.raises(NotAllowed):
            await store.approve(id, by=namesake, key=key)
    assert await store.approve(id, by=ANA, key="k") == voted


@pytest.mark.parametrize(("roles", "by"), [({"finance": 1}, ANA), (None, None)])
async def test_a_request_that_is_approved_with_an_edit_loses_its_summary(store, roles, by):
    id = await Refund(store, Approval(roles, summary="150 EUR")).open()
    settled = await store.approve(id, by=by, arguments={"euros": 90})
    assert settled.approval.summary is None and settled == await store.get(id)
