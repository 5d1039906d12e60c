"""Approval policies, as the pages and the API show them."""

import re
from dataclasses import replace

import pytest

from purra_interaction import ALL_SCOPES, Approval, Escalation, Person, Question, tool
from purra_interaction.web import create_app
from purra_interaction.web.server import token_app
from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, pause_on
from tests.support import ask, call
from tests.web.helpers import BEARER, TOKEN, browse, problem, text_of

pytestmark = pytest.mark.on("sqlite")

ANA, BEN, UMA = (Person(name, ALL_SCOPES, ["finance"]) for name in ("ana", "ben", "uma"))
LOU, MAX = Person("lou", ALL_SCOPES, ["legal"]), Person("max", ALL_SCOPES, ["manager"])
POLICY = Approval(
    roles={"finance": 2},
    not_requester=True,
    summary="Refund <b>150</b> EUR",
    remind_every=600,
    escalate=[Escalation(3600, "manager")],
)


@tool(needs_approval=POLICY)
def refund(euros: int) -> str:
    """Refund."""
    return "refunded"


def a_refund(store, requested_by="uma"):
    return pause_on(store, call("refund", euros=150), refund, requested_by=requested_by)


@pytest.fixture
def as_(everything):
    """Gives a client for a person."""
    app = create_app(everything, authenticate=lambda request: people[request.headers["who"]])
    people = {}

    def client(person):
        people[person.name] = person
        return browse(app, who=person.name)

    return client


def rows(response):
    return re.findall(r'<tr id="(\w+)"', response.text)


def actions(response):
    """The last word of each address that the page's forms can post to."""
    return set(re.findall(r'action="[^"]*/(\w+)"', response.text))


def filled(response):
    """The form as a browser would send it untouched."""
    fields = dict(re.findall(r'<textarea id="[^"]+" name="(\w+)".*?>\n(.*?)</', response.text))
    return fields | {"seen": re.search(r'name="seen" value="(\d+)"', response.text)[1]}


def test_two_people_approve_from_pages_that_they_opened_at_the_same_time(store, as_):
    path = f"/requests/{(id := a_refund(store).id)}"
    anas, bens = as_(ANA).get(path), as_(BEN).get(path)
    assert re.search("Refund <b>150</b> EUR .* 2 of finance.* euros 150", text_of(anas))
    assert "risk" not in text_of(anas) and "tag risk" not in as_(ANA).get("/").text
    assert "Refund <b>150</b> EUR refund(euros=150)" in text_of(as_(ANA).get("/"))
    first = as_(ANA).post(f"{path}/approve", data=filled(anas))
    assert "Approved by ana (finance) Still needed 1 of finance, other than uma" in text_of(first)
    assert "Your approval is recorded, but is not enough yet" in text_of(first)
    assert actions(first) == {"deny", "stop", "cancel"}
    second = as_(BEN).post(f"{path}/approve", data=filled(bens))
    assert "Approved by ana (finance), ben (finance)" in text_of(second)
    assert store.sync.get(id).state == "ready" and actions(as_(LOU).get(path)) == {"stop"}


@pytest.mark.parametrize("says_what_it_saw", [True, False])
def test_a_page_from_before_an_edit_approves_nothing_and_comes_back_with_the_edit(
    store, as_, says_what_it_saw
):
    path = f"/requests/{(id := a_refund(store).id)}"
    stale = filled(as_(ANA).get(path))
    for _ in range(2):  # a double click
        assert as_(BEN).post(f"{path}/approve", data=stale | {"a0": "9000"}).is_success
    refused = as_(ANA).post(f"{path}/approve", data=stale if says_what_it_saw else {})
    assert refused.status_code == 409 and store.sync.get(id).revision == 2
    assert "ben changed euros=150 to euros=9000 and approved" in text_of(refused)
    assert "edited since the agent asked" in text_of(refused) and "EUR" not in refused.text
    assert "Approval, edited refund(euros=9000)" in text_of(as_(ANA).get("/"))
    settled = as_(ANA).post(f"{path}/approve", data=filled(refused))
    assert "by ben (finance), ana (finance): changed euros=150 to euros=9000" in text_of(settled)
    assert store.sync.get(id).decision.arguments == {"euros": 9000}


def test_a_form_whose_revision_is_no_revision_is_refused(store, as_):
    request = a_refund(store)
    for seen in ("", "x", "0", "-1", "9" * 5000):
        refused = as_(ANA).post(f"/requests/{request.id}/approve", data={"seen": seen})
        assert refused.status_code == 422
    assert store.sync.get(request.id) == request


def test_the_api_approves_an_edit_only_for_someone_who_has_seen_it(store, as_):
    path = f"/api/requests/{a_refund(store).id}/approve"
    for euros in (900, 9000):
        edited = as_(BEN).post(path, json={"arguments": {"euros": euros}}).json()
        assert (edited["state"], edited["still_needed"]) == ("waiting", {"finance": 1})
    for body in (None, {"arguments": {}}, {"revision": 1}):
        assert problem(as_(ANA).post(path, json=body), 409) == "revision_conflict"
    assert "send the `revision`" in as_(ANA).post(path).json()["detail"]
    done = as_(ANA).post(path, json={"revision": edited["revision"]}).json()
    assert (done["state"], done["decision"]["arguments"]) == ("ready", {"euros": 9000})
    assert as_(ANA).post(path).json() == done


@pytest.mark.parametrize(
    ("person", "requested_by", "why", "offered"),
    [
        (LOU, "uma", "lou has no such role", {"stop"}),
        (UMA, "uma", "uma requested it", {"stop", "cancel"}),
        (ANA, None, "can only be denied or cancelled", {"stop", "cancel", "deny"}),
        (replace(ANA, read_only=True), "uma", "ana may only read", set()),
    ],
)
def test_someone_who_cannot_approve_is_told_why_and_offered_only_what_they_may_do(
    store, as_, person, requested_by, why, offered
):
    id, client = a_refund(store, requested_by).id, as_(person)
    page = client.get(f"/requests/{id}")
    assert why in text_of(page) and "euros 150" in text_of(page) and actions(page) == offered
    assert ("Waiting for you" in page.text) == ("deny" in offered)
    assert "Waiting for you" not in client.get("/runs").text
    assert why in text_of(client.get("/?show=all"))
    may = client.get(f"/api/requests/{id}/permissions").json()
    assert why in may.pop("why_not")
    assert may == {"can_approve": False, "can_deny": "deny" in offered}
    assert problem(client.post(f"/api/requests/{id}/approve"), 403) == "not_allowed"


def test_the_shared_token_meets_no_policy(store, everything):
    request = a_refund(store)
    client = browse(token_app(everything, TOKEN, "ana"), **BEARER)
    assert "sign in as yourself" in text_of(client.get(f"/requests/{request.id}"))
    for path in (f"requests/{request.id}/approve", f"runs/{request.run_id}/cancel"):
        assert problem(client.post(f"/api/{path}"), 403) == "not_allowed"


def test_the_inbox_opens_on_what_this_person_can_decide_and_the_api_only_if_asked(store, as_):
    voted, fresh, open_to_all = a_refund(store), a_refund(store), an_approval(store)
    legal = store.sync.ask(Question("sign", "Sign it?"), to="legal")
    store.sync.approve(voted.id, by=ANA)
    every = [voted.id, fresh.id, open_to_all.id, legal.id]
    for person, theirs in ((ANA, every[1:3]), (LOU, every[2:])):
        client = as_(person)
        inbox = client.get("/")
        assert rows(inbox) == theirs and 'href="?show=all"' in inbox.text
        assert rows(client.get("/?show=all")) == every
        for query, expected in (("", every), ("?decidable=true", theirs)):
            assert [r["id"] for r in client.get(f"/api/requests{query}").json()] == expected


def test_an_escalation_and_reminders_are_shown_with_no_worker(store, as_, clock):
    id = a_refund(store).id
    assert rows(as_(MAX).get("/")) == []
    for _ in range(2):
        clock.advance(1801)
        page = as_(MAX).get(f"/requests/{id}")
    assert re.findall(r"Still waiting after \d+", page.text) == ["Still waiting after 2"]
    assert "Escalated to manager, who may now decide too" in text_of(page)
    assert "approve" in actions(page) and rows(as_(MAX).get("/")) == [id]


def test_someone_who_may_only_read_sees_everything_and_changes_nothing(store, as_):
    client = as_(replace(ANA, read_only=True))
    waiting = [pause_on(store, ask()), a_doubt(store), a_spent_budget(store), an_approval(store)]
    store.sync.approve(an_approval(store).id, remember="always")
    [grant] = store.sync.grants()
    before = store.sync.list_runs()
    for path in ("/grants", *(f"/requests/{request.id}" for request in waiting)):
        page = client.get(path)
        assert page.is_success and actions(page) == set()
    paths = [f"/runs/{waiting[0].run_id}/{action}" for action in ("stop", "continue", "cancel")]
    for path in (*paths, *(f"/api{path}" for path in paths), f"/grants/{grant.id}/revoke"):
        assert client.post(path).status_code == 403, path
    assert problem(client.delete(f"/api/grants/{grant.id}"), 403) == "not_allowed"
    assert (store.sync.grants(), store.sync.list_runs()) == ([grant], before)
