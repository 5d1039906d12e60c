"""Random votes, edits, denials, escalations, grants and crashes, and no unapproved payment.

The test keeps its own record of who approved what they had read. `Mandate` judges each payment by
that record and the manual alone: it shares no code with the library, and reads no stored votes.
"""

import multiprocessing
import os
import signal
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import permutations
from typing import NamedTuple

import anyio
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from purra_interaction import (
    Approval,
    Escalation,
    NotAllowed,
    Person,
    RequestClosed,
    RevisionConflict,
    UserInputRequired,
    open_store,
    tool,
)
from purra_interaction.admin import upkeep
from purra_interaction.admin.inspect import settle_as_seen
from purra_interaction.testing import Clock
from tests.support import Script, call, make_agent

SEED = 1
LEASE, ESCALATE_AFTER, VALID_FOR = 1, 1000, 1500  # seconds
PATIENCE = 60  # seconds; only a failing test waits this long
MOST_CRASHES = 2  # of one run; many in a row would fail it

ROLES = {
    "ana": {"finance"},
    "ben": {"finance"},
    "cy": {"finance", "legal"},
    "lou": {"legal"},
    "max": {"manager"},
    "uma": {"finance", "legal", "manager"},
    "zed": set(),
}
REQUESTER = "uma"
SEATS = {
    150: ["finance"],
    900: ["finance", "legal"],
    901: ["finance", "legal"],
    9000: ["finance", "finance", "legal"],
}

names = st.sampled_from(list(ROLES))
amounts = st.sampled_from(list(SEATS))


def policy(arguments):
    return Approval(
        roles=Counter(SEATS[arguments["euros"]]),
        not_requester=True,
        escalate=[Escalation(ESCALATE_AFTER, "manager")],
        valid_for=VALID_FOR,
    )


def paying_agent(store, ledger, euros, needs_approval=policy, dies=None):
    @tool(needs_approval=needs_approval)
    def pay(euros: int):
        if dies != "before":
            with ledger.open("a") as file:
                print(euros, file=file)
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)

    return make_agent(store, Script(call("pay", euros=euros), "Done"), pay)


class Consent(NamedTuple):
    name: str
    euros: int  # as they read it, or as they edited it
    at: int
    escalated: bool

    def fills(self, seat):
        roles = ROLES[self.name]
        return self.name != REQUESTER and (seat in roles or (self.escalated and "manager" in roles))


class Mandate:
    """The consents that stand for one call. An attempt uses them up."""

    def __init__(self):
        self.request_id, self.consents = None, []
        self.refused = self.attempted = False

    def add(self, request_id, consent):
        stands = [c for c in self.consents if c.euros == consent.euros]
        self.consents = [*(stands if request_id == self.request_id else ()), consent]
        self.request_id = request_id

    def spend(self, euros, now):
        """Check an attempt to pay, and return people whose consent allowed it."""
        assert not self.refused, "It was paid after a final word against that."
        seats, consents = SEATS[euros], {c for c in self.consents if c.euros == euros}
        seated = (
            group
            for group in permutations(consents, len(seats))
            if len({c.name for c in group}) == len(seats) and all(map(Consent.fills, group, seats))
        )
        group = next(seated, None)
        assert group, f"{euros} was paid on {self.consents}."
        assert self.attempted or now < self.consents[-1].at + VALID_FOR, "The approval had lapsed."
        self.consents, self.attempted = [], True
        return group


class Machine(RuleBasedStateMachine):
    def __init__(self, fresh_db, ledger, seen):
        super().__init__()
        self.lent = ExitStack()
        self.db, self.ledger, self.seen = self.lent.enter_context(fresh_db()), ledger, seen
        self.clock, self.now = Clock(datetime(2030, 1, 1, tzinfo=UTC)), 0
        self.store = open_store(self.db, lease=LEASE, clock=self.clock)
        self.granted = False

    def teardown(self):
        with self.lent, self.store.sync:
            assert anyio.run(upkeep.check, self.store) == []

    @initialize(euros=amounts)
    def submit(self, euros):
        self.euros, self.mandate, self.crashes = euros, Mandate(), 0
        self.ledger.write_text("")
        self.judged, self.opened_at = 0, {}
        self.pages = []  # the requests as people have read them, oldest first
        agent = paying_agent(self.store, self.ledger, euros)
        self.run = agent.sync.submit("Pay", requested_by=REQUESTER)
        self.execute(euros)

    def read(self):
        """Open a fresh page. Returns it, or None if nothing waits."""
        for request in self.store.sync.list_pending("waiting"):
            self.opened_at.setdefault(request.id, self.now)
            if request not in self.pages:
                self.pages.append(request)
            return request
        return None

    # Deciding

    def send(self, page, name, verb, **payload):
        """Whether it was accepted. A refusal must change nothing."""
        before, by = self.store.sync.get(page.id), Person(name, roles=ROLES[name])
        try:
            anyio.run(
                lambda: settle_as_seen(
                    self.store, page.id, verb, payload, by=by, seen=page.revision
                )
            )
        except (NotAllowed, RequestClosed, RevisionConflict) as error:
            self.seen[type(error).__name__] += 1
            assert self.store.sync.get(page.id) == before
            return False
        return self.store.sync.get(page.id) != before

    def consent(self, page, name, edit=None):
        if page.kind == "reconcile":
            edit, accepted = None, self.send(page, name, "reconcile", outcome="retry")
        else:
            accepted = self.send(page, name, "approve", arguments=edit and {"euros": edit})
        if accepted:
            escalated = self.now >= self.opened_at[page.id] + ESCALATE_AFTER
            euros = edit or page.call.arguments["euros"]
            self.mandate.add(page.id, Consent(name, euros, self.now, escalated))
        self.read()

    @rule(name=names, edit=st.none() | amounts)
    def vote(self, name, edit):
        self.consent(self.pages[-1], name, edit)

    @rule(name=names, age=st.integers(1, 3))
    def vote_from_an_old_page(self, name, age):
        self.consent(self.pages[-1 - age % len(self.pages)], name)

    @rule(editor=names, edit=amounts, others=st.permutations(list(ROLES)), euros=amounts)
    def vote_unaware_of_an_edit(self, editor, edit, others, euros):
        page = self.pages[-1]
        self.consent(page, editor, edit)
        for name in others[:3]:
            self.consent(page, name)
        self.execute(euros)

    @rule(order=st.permutations(list(ROLES)))
    def vote_until_settled(self, order):
        """Left to single votes, few calls would ever run."""
        for name in order:
            if page := self.read():
                self.consent(page, name)

    @rule(name=names, outcome=st.sampled_from(["done", "fail"]))
    def refuse(self, name, outcome):
        page = self.pages[-1]
        verb = {"verb": "reconcile", "outcome": outcome} if page.kind == "reconcile" else {}
        if self.send(page, name, **(verb or {"verb": "deny"})):
            escalated = self.now >= self.opened_at[page.id] + ESCALATE_AFTER
            assert any(map(Consent(name, 0, 0, escalated).fills, ["finance", "legal"]))
            self.mandate.refused = True
            self.seen["refused"] += 1

    @precondition(lambda self: not self.granted)
    @rule()
    def grant(self):
        """Other code has the same tool with no policy, and someone allows that for good."""
        other = paying_agent(self.store, self.ledger.with_name("other"), 1, needs_approval=True)
        try:
            other.sync.run("Pay")
        except UserInputRequired as pause:
            self.store.sync.approve(pause.request_id, remember="always", by="ana")
        assert other.sync.run("Pay").output == "Done"
        self.granted = True

    @rule(seconds=st.sampled_from([ESCALATE_AFTER - 1, ESCALATE_AFTER, VALID_FOR]))
    def wait(self, seconds):
        self.clock.advance(seconds)
        self.now += seconds

    # Executing

    @rule(euros=amounts)
    def execute(self, euros):
        """Once the run has ended, another is submitted, for `euros`."""
        try:
            self.run.sync.result()
        except UserInputRequired:
            self.read()
        else:
            self.each_payment_was_approved()
            self.submit(euros)

    @rule(order=st.permutations(list(ROLES)), late=st.booleans(), euros=amounts)
    def approve_and_execute(self, order, late, euros):
        self.vote_until_settled(order)
        self.wait(VALID_FOR if late else VALID_FOR - 1)
        self.execute(euros)

    @rule(order=st.permutations(list(ROLES)), edit=amounts, euros=amounts)
    def escalate_and_execute(self, order, edit, euros):
        self.wait(ESCALATE_AFTER)
        self.consent(self.pages[-1], "max", edit)
        self.approve_and_execute(order, False, euros)

    @precondition(lambda self: self.crashes < MOST_CRASHES)
    @rule(order=st.permutations(list(ROLES)), dies=st.sampled_from(["before", "after"]))
    def crash(self, order, dies):
        """Another process executes the run, and is killed in the tool if it gets there."""
        self.vote_until_settled(order)

        def execute():
            store = open_store(self.db, lease=LEASE, clock=self.clock)
            agent = paying_agent(store, self.ledger, self.euros, dies=dies)
            with suppress(UserInputRequired):
                store.sync.get_run(self.run.id, agent).sync.result()

        executor = multiprocessing.get_context("fork").Process(target=execute)
        executor.start()
        executor.join(PATIENCE)
        exit_code = executor.exitcode
        executor.kill()
        assert exit_code in (0, -signal.SIGKILL)
        self.each_payment_was_approved()
        if exit_code:
            self.crashes += 1
            self.mandate.consents, self.mandate.attempted = [], True
            self.wait(LEASE)
        self.execute(self.euros)

    @invariant()
    def each_payment_was_approved(self):
        payments = self.ledger.read_text().split()
        for euros in map(int, payments[self.judged :]):
            self.seen.update(
                paid=1,
                retried=self.mandate.attempted,
                edited=euros != self.euros,
                granted=self.granted,
            )
            group = self.mandate.spend(euros, self.now)
            self.seen["escalated"] += any(consent.name == "max" for consent in group)
        self.judged = len(payments)


def test_no_payment_is_made_without_enough_eligible_people_who_saw_it(fresh_db, tmp_path):
    seen = Counter()
    run_state_machine_as_test(
        seed(SEED)(lambda: Machine(fresh_db, tmp_path / "ledger", seen)),
        settings=settings(
            max_examples=6,
            stateful_step_count=20,
            database=None,
            report_multiple_bugs=False,
            phases=[Phase.generate],  # add Phase.shrink for a shorter failure
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert seen["paid"]  # to refuse everything would also keep the invariant


def test_the_invariant_holds_through_each_kind_of_step(fresh_db, tmp_path):
    """Which steps a seed gives changes with the code, so this sequence has them all."""
    seen, everyone = Counter(), sorted(ROLES, reverse=True)
    machine = Machine(fresh_db, tmp_path / "ledger", seen)
    try:
        machine.submit(900)
        machine.grant()
        machine.vote("ana", None)
        machine.vote_unaware_of_an_edit("lou", 901, ["ben", "cy", "uma"], 150)
        machine.approve_and_execute(everyone, True, 150)
        machine.crash(everyone, "after")
        machine.escalate_and_execute(everyone, 901, 150)
        machine.vote("ana", 9000)
        machine.execute(150)
        machine.refuse("lou", "fail")
        machine.execute(150)
    finally:
        machine.teardown()
    assert seen["paid"] == 2 and seen["retried"] == seen["refused"] == 1
    assert set(+seen) >= {"edited", "granted", "escalated", "NotAllowed", "RevisionConflict"}
