"""Random sequences of everything that can happen to runs, compared with a reference model."""

import json
import multiprocessing
import threading
import traceback
from contextlib import ExitStack
from datetime import UTC, datetime
from math import inf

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
    Budgets,
    PurraError,
    RequestOpened,
    SqliteClarification,
    Worker,
    open_store,
)
from purra_interaction.admin import upkeep
from purra_interaction.testing import Clock
from tests.support import assert_valid_history, reference, results_in
from tests.support.reference_agent import ledger_agent

SEED = 1
LEASE = 1
PATIENCE = 60  # seconds; only a failing test waits this long
MOST_CRASHES = 4  # a fifth in a row would fail the run

ROUNDS = [
    ["pay"],
    ["pay", "ask_user"],
    ["post"],
    ["sync"],
    ["ask_user"],
    ["ask_user", "pay"],
    ["post", "ask_user"],
    ["ask_user", "sync", "ask_user"],
]
DECISIONS = [
    ("answer", "staging"),
    ("answer", "production"),
    ("approve", None),
    ("reconcile", "retry"),
    ("reconcile", "done"),
    ("reconcile", "fail"),
    ("deny", "not today"),
]
ERRORS = {"waiting": "UserInputRequired", "failed": "DeadlineExceeded", "cancelled": "RunCancelled"}

plans = st.lists(st.sampled_from(ROUNDS), min_size=2, max_size=4)
keys = st.sampled_from([None, "a", "b"])
revisions = st.sampled_from([None, 1, 2, 3])
crashes = st.sampled_from(["killed", "hung"])
deadlines = st.sampled_from([None, None, 500, 1000, 2500])


def error_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except PurraError as error:
        return type(error).__name__
    return None


def pick(data, options):
    return options[data.draw(st.integers(0, len(options) - 1))]


class Machine(RuleBasedStateMachine):
    def __init__(self, fresh_db, ledger):
        super().__init__()
        self.lent = ExitStack()
        self.db, self.ledger = self.lent.enter_context(fresh_db()), ledger
        ledger.write_text("")
        self.clock, self.now = Clock(datetime(2030, 1, 1, tzinfo=UTC)), 0
        self.store = open_store(self.db, lease=LEASE, clock=self.clock)
        self.agent = ledger_agent(self.store, ledger)
        self.runs, self.keys, self.executors = [], {}, []
        self.look, self.cancels = True, 0

    def teardown(self):
        for executor in self.executors:
            executor.kill()
            executor.join()
        with self.lent, self.store.sync:
            assert anyio.run(upkeep.check, self.store) == []

    def requests(self, *states):
        return [r for run in self.runs for r in run.requests if not states or r.state in states]

    def unended(self):
        return [run for run in self.runs if run.executable or run.status == "waiting"]

    def crashable(self):
        return [run for run in self.unended() if run.crashes < MOST_CRASHES]

    # Submitting

    @initialize(plan=plans, deadline=deadlines)
    def begin(self, plan, deadline):
        self.submit(plan, "a", deadline)

    @precondition(lambda self: len(self.unended()) < 2)
    @rule(plan=plans, key=keys, deadline=deadlines)
    def submit(self, plan, key, deadline):
        run = reference.Run(f"run{len(self.runs)}", plan, self.now + (deadline or inf))
        prompt = json.dumps([run.name, plan])
        if earlier := self.keys.get(key):
            assert error_of(self.agent.sync.submit, prompt, key=key) == "IdempotencyConflict"
            same = json.dumps([earlier.name, earlier.plan])
            assert self.agent.sync.submit(same, key=key).id == earlier.id
            return
        run.id = self.agent.sync.submit(prompt, key=key, budgets=Budgets(deadline=deadline)).id
        self.runs.append(run)
        if key:
            self.keys[key] = run

    # Settling

    @precondition(lambda self: self.requests("waiting"))
    @rule(data=st.data(), revision=revisions)
    def settle(self, data, revision):
        self.decide(data, pick(data, self.requests("waiting")), revision)

    def decide(self, data, request, revision=1):
        fitting = [d for d in DECISIONS if d[0] in reference.VERBS[request.kind]]
        self.send(request, pick(data, fitting), data.draw(keys), revision)

    def unblock(self, data, run):
        """Left to single steps, few runs would get past their first round."""
        if run.status == "waiting":
            for request in run.having("waiting"):
                self.decide(data, request)
                if request.kind == "reconcile":
                    anyio.run(self.compare)

    @precondition(lambda self: any(request.decision for request in self.requests()))
    @rule(data=st.data(), other=st.none() | st.sampled_from(DECISIONS), revision=revisions)
    def use_a_key_again(self, data, other, revision):
        request = pick(data, [request for request in self.requests() if request.decision])
        self.send(request, other or request.decision, request.key, revision)

    @precondition(lambda self: self.requests())
    @rule(data=st.data(), decision=st.sampled_from(DECISIONS), key=keys, revision=revisions)
    def settle_carelessly(self, data, decision, key, revision):
        self.send(pick(data, self.requests()[::-1]), decision, key, revision)

    def send(self, request, decision, key, revision):
        verb, value = decision
        payload = {
            "answer": {"answers": {"env": value}},
            "approve": {},
            "deny": {"reason": value},
            "reconcile": {"outcome": value},
        }[verb]
        method = getattr(self.store.sync, verb)
        error = error_of(method, request.id, key=key, revision=revision, **payload)
        assert error == request.settle(decision, key, revision)

    # Cancelling, and the passing of time

    @precondition(lambda self: len(self.requests()) > 2 * self.cancels)  # or little else happens
    @rule(data=st.data(), by_request=st.booleans())
    def cancel(self, data, by_request):
        self.cancels += 1
        if by_request:
            request = pick(data, self.requests())
            assert error_of(self.store.sync.cancel, request.id) == request.cancel()
        else:
            run = pick(data, self.runs)
            run.cancel()
            assert self.store.sync.get_run(run.id).sync.cancel().status == run.status

    @precondition(lambda self: self.unended())
    @rule(seconds=st.sampled_from([500, 999, 1000]), look=st.booleans())
    def wait(self, seconds, look):
        self.advance(seconds)
        self.look = look  # a read stores what has expired, and no other step may rely on one

    def advance(self, seconds):
        self.clock.advance(seconds)
        self.now += seconds
        for run in self.runs:
            run.pass_time(self.now)

    # Executing

    @rule(data=st.data())
    def execute(self, data):
        self.execute_here(pick(data, self.runs[::-1]))

    @precondition(lambda self: self.unended())
    @rule(data=st.data())
    def settle_and_execute(self, data):
        run = pick(data, self.unended())
        self.unblock(data, run)
        self.execute_here(run)

    def execute_here(self, run):
        run.execute(self.now)
        handle = self.store.sync.get_run(run.id, self.agent)
        assert error_of(handle.sync.result) == ERRORS.get(run.status)
        if run.status == "completed":
            messages = handle.sync.result().messages
            assert_valid_history(messages)
            for result, expected in zip(results_in(messages), run.calls, strict=True):
                assert result.name == expected.tool and expected.result in result.content

    @precondition(lambda self: any(run.executable for run in self.runs))
    @rule()
    def work(self):
        Worker(self.agent).sync.run_until_idle()
        for run in self.runs:
            run.execute(self.now)

    @precondition(lambda self: self.crashable())
    @rule(data=st.data(), how=crashes, after_effect=st.booleans())
    def crash(self, data, how, after_effect):
        """Another process executes a run, and gets no further than the middle of its next tool."""
        run = pick(data, self.crashable())
        self.unblock(data, run)
        run.execute(self.now, (how, after_effect))
        if run.status != "running":  # it reaches no tool, so spare the fork
            self.execute_here(run)
            return
        ours, theirs = multiprocessing.Pipe()

        def hang():
            # This blocks its event loop, or it would go back to compete for the run. Its copy of
            # the clock stands still, so it never renews its lease.
            theirs.send("running")
            threading.Event().wait(PATIENCE)

        def execute():
            store = open_store(self.db, lease=LEASE, clock=self.clock)
            agent = ledger_agent(
                store, self.ledger, **{"after" if after_effect else "before": hang}
            )
            try:
                theirs.send(store.sync.get_run(run.id, agent).sync.result().output)
            except Exception:
                theirs.send(traceback.format_exc())

        executor = multiprocessing.get_context("fork").Process(target=execute)
        executor.start()
        self.executors.append(executor)
        assert ours.poll(PATIENCE)
        assert (heard := ours.recv()) == "running", heard
        if how == "killed":
            executor.kill()
            executor.join()
        if not self.known_dead(how):
            self.advance(LEASE)

    @precondition(lambda self: self.crashable())
    @rule(data=st.data(), how=crashes, after_effect=st.booleans())
    def crash_and_recover(self, data, how, after_effect):
        self.crash(data, how, after_effect)
        self.work()

    def known_dead(self, how):
        """SQLite only: a lock of the OS tells that an executor has died."""
        return how == "killed" and isinstance(self.store, SqliteClarification)

    # After each step

    @invariant()
    def agrees_with_the_reference(self):
        look, self.look = self.look, True
        if look:
            anyio.run(self.compare)

    async def compare(self):
        lines = [tuple(line.split()) for line in self.ledger.read_text().splitlines()]
        labels, idempotency_keys = {label for label, _ in lines}, {key for _, key in lines}
        assert len(labels) == len(idempotency_keys) == len(set(lines))
        for run, info in zip(self.runs, await self.store.list_runs(), strict=True):
            assert (info.id, info.status) == (run.id, run.status)
            assert [label for label, _ in lines if label.startswith(f"{run.name}/")] == run.ledger
            if run.status != "running":
                assert [call.name for call in info.uncertain_calls] == run.uncertain
            if any(request.id is None for request in run.requests):
                events = await (await self.store.get_run(run.id)).events()
                opened = [event for event in events if isinstance(event, RequestOpened)]
                for request, event in zip(run.requests, opened, strict=True):
                    request.id = event.request_id
        for request in self.requests():
            stored = await self.store.get(request.id)
            assert (stored.kind, stored.state) == (request.kind, request.state)
            assert stored.revision == request.revision
            if request.cut:
                assert stored.call.may_be_running != self.known_dead(request.cut)
        pending = {request.id for request in await self.store.list_pending()}
        assert pending == {request.id for request in self.requests("waiting", "ready")}


def test_any_sequence_of_operations_agrees_with_the_reference_model(fresh_db, tmp_path):
    run_state_machine_as_test(
        seed(SEED)(lambda: Machine(fresh_db, tmp_path / "ledger")),
        settings=settings(
            max_examples=13,
            stateful_step_count=30,
            database=None,
            report_multiple_bugs=False,
            phases=[Phase.generate],  # add Phase.shrink for a shorter failure; it takes minutes
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
