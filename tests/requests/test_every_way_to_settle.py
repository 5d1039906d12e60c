"""Every way to settle a request meets the same refusals.

A way is a function of `(desk, person, verb, seen)`, where `seen` is the request as the person last
read it. If it is refused, it returns the kind of error and the words that the person is shown.
Slack shows only words, so its kind is None.
"""

import io
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import NamedTuple

import pytest
from starlette.testclient import TestClient

from purra_interaction import (
    ALL_SCOPES,
    Approval,
    Conflict,
    Escalation,
    NotAllowed,
    OutcomeUnknown,
    Person,
    Question,
    UserInputRequired,
    tool,
)
from purra_interaction.cli import exits
from purra_interaction.cli.app import dispatch
from purra_interaction.integrations.slack import messages
from purra_interaction.web import create_app
from tests.support import Script, call, make_agent
from tests.support import slack as loopback
from tests.web.helpers import browse, text_of

pytestmark = pytest.mark.on("sqlite")

ANA, BEN, UMA = (Person(name, ALL_SCOPES, ["finance"]) for name in ("ana", "ben", "uma"))
LOU, MAX = Person("lou", ALL_SCOPES, ["legal"]), Person("max", ALL_SCOPES, ["manager"])
POLICY = Approval(roles={"finance": 2}, not_requester=True, escalate=[Escalation(3600, "manager")])
HTTP, EXITS = {403: NotAllowed, 409: Conflict}, {6: NotAllowed, exits.CONFLICT: Conflict}
PAYLOADS = {"answer": {"answers": {"sign": "yes"}}, "reconcile": {"outcome": "retry"}}


class Desk:
    """The test's store, and the requests that can be put in it."""

    def __init__(self, store, db, clock):
        self.store, self.db, self.clock = store, db, clock

    def refund(self, requested_by="uma"):
        @tool(needs_approval=POLICY)
        def refund(euros: int):
            raise OutcomeUnknown("the line dropped")

        agent = make_agent(self.store, Script(call("refund", euros=150), "Done"), refund)
        self.run = agent.sync.submit("Go", requested_by=requested_by)
        return self._paused()

    def refund_for_nobody(self):
        return self.refund(requested_by=None)

    def refund_since_edited(self):
        seen = self.refund()
        self.store.sync.approve(seen.id, arguments={"euros": 9000}, by=BEN)
        return seen

    def refund_since_denied(self):
        seen = self.refund()
        self.store.sync.deny(seen.id, by=BEN)
        return seen

    def refund_escalated(self):
        id = self.refund().id
        self.clock.advance(3601)
        return self.store.sync.get(id)

    def refund_cut_short(self):
        id = self.refund().id
        for person in (ANA, BEN):
            self.store.sync.approve(id, by=person)
        return self._paused()

    def question_for_legal(self):
        return self.store.sync.ask(Question("sign", "Sign it?"), to="legal")

    def post(self, person, path, **body):
        app = create_app(self.store, authenticate=lambda request: person)
        return browse(app).post(path, **body)

    def _paused(self):
        with pytest.raises(UserInputRequired) as pause:
            self.run.sync.result()
        return pause.value.requests[0]


@pytest.fixture
def desk(store, db, clock, monkeypatch):
    loopback.without_proxies(monkeypatch)
    return Desk(store, db, clock)


def library(desk, person, verb, seen):
    revision = {} if verb == "cancel" else {"revision": seen.revision}
    try:
        getattr(desk.store.sync, verb)(seen.id, **PAYLOADS.get(verb, {}), **revision, by=person)
    except (NotAllowed, Conflict) as error:
        return NotAllowed if isinstance(error, NotAllowed) else Conflict, str(error)


def cli(desk, person, verb, seen):
    words = [verb, seen.id, *{"answer": ["sign=yes"], "reconcile": ["retry"]}.get(verb, [])]
    words += [] if verb == "cancel" else ["--revision", str(seen.revision)]
    words += ["--db", desk.db, "--by", person.name, *(f"--role={role}" for role in person.roles)]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        status = dispatch(words)
    return status and (EXITS[status], said.getvalue())


def api(desk, person, verb, seen):
    reply = desk.post(person, f"/api/requests/{seen.id}/{verb}", json=PAYLOADS.get(verb, {}))
    return reply.is_error and (HTTP[reply.status_code], reply.json()["detail"])


def form(desk, person, verb, seen):
    path = f"/runs/{seen.run_id}" if verb == "cancel" else f"/requests/{seen.id}"
    fields = {"seen": seen.arguments_revision, "q0": "yes", "outcome": "retry"}
    reply = desk.post(person, f"{path}/{verb}", data=fields)
    return reply.is_error and (HTTP[reply.status_code], text_of(reply))


def slack(desk, person, verb, seen):
    message = messages.of_request(seen, None) | {"channel": loopback.CHANNEL, "ts": "1.0"}
    with loopback.running() as server:
        endpoint = server.app(desk.store, {"U1": person}).endpoint(loopback.SECRET)
        click = server.click("U1", verb, message)
        click["actions"][0]["action_ts"] = str(time.time_ns())  # no click here is a replay
        TestClient(endpoint).post("/", **loopback.signed(click)).raise_for_status()
    # Someone who approves twice is told so, where the other ways just show the request again.
    return next(
        ((None, said) for _, said in server.private if "already approved" not in said), None
    )


WAYS = [library, cli, api, form, slack]


class Refusal(NamedTuple):
    request: str  # the method of `Desk` that opens it
    person: Person
    verb: str
    error: type
    says: str


REFUSALS = {
    "no such role": Refusal("refund", LOU, "approve", NotAllowed, "lou has no such role"),
    "denial with no role": Refusal("refund", LOU, "deny", NotAllowed, "needs 2 of finance"),
    "cancel with no role": Refusal("refund", LOU, "cancel", NotAllowed, "needs 2 of finance"),
    "the requester": Refusal("refund", UMA, "approve", NotAllowed, "uma requested it"),
    "no requester": Refusal("refund_for_nobody", ANA, "approve", NotAllowed, "no `requested_by`"),
    "before escalation": Refusal("refund", MAX, "approve", NotAllowed, "max has no such role"),
    "read only": Refusal(
        "refund", replace(ANA, read_only=True), "approve", NotAllowed, "only read"
    ),
    "since edited": Refusal("refund_since_edited", ANA, "approve", Conflict, "Read it again"),
    "since denied": Refusal("refund_since_denied", ANA, "approve", Conflict, "no longer waits"),
    "retry with no role": Refusal("refund_cut_short", LOU, "reconcile", NotAllowed, "no such role"),
    "another's question": Refusal("question_for_legal", ANA, "answer", NotAllowed, "1 of legal"),
}


def can_express(way, refusal):
    """The command line has no read-only people: whoever runs it can write the database."""
    if way is slack:  # it has no buttons for these
        return refusal.verb not in ("cancel", "reconcile")
    return not (way is cli and refusal.person.read_only)


@pytest.mark.parametrize(
    ("way", "refusal"),
    [
        pytest.param(way, refusal, id=f"{way.__name__}-{name}")
        for way in WAYS
        for name, refusal in REFUSALS.items()
        if can_express(way, refusal)
    ],
)
def test_a_refusal_says_why_and_changes_nothing(desk, way, refusal):
    seen = getattr(desk, refusal.request)()
    before = desk.store.sync.get(seen.id)
    error, words = way(desk, refusal.person, refusal.verb, seen)
    assert error is (None if way is slack else refusal.error) and refusal.says in words
    assert desk.store.sync.get(seen.id) == before


@pytest.mark.parametrize("way", WAYS)
def test_a_person_counts_once_and_those_eligible_meet_the_policy(desk, way):
    id = desk.refund_escalated().id
    for person, state in ((ANA, "waiting"), (ANA, "waiting"), (MAX, "ready")):
        assert not way(desk, person, "approve", desk.store.sync.get(id))
        assert desk.store.sync.get(id).state == state
    assert [vote.by for vote in desk.store.sync.get(id).votes] == ["ana", "max"]


def test_one_person_by_every_way_is_one_vote(desk):
    id = desk.refund().id
    for way in WAYS:
        assert not way(desk, ANA, "approve", desk.store.sync.get(id))
    request = desk.store.sync.get(id)
    assert (request.state, request.revision, len(request.votes)) == ("waiting", 2, 1)
