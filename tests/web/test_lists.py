"""The lists, the overview and the review of several keep to scopes and roles, and stay true."""

import re
from dataclasses import replace

import pytest

from purra_interaction import ALL_SCOPES, Approval, Budgets, Person, Question
from purra_interaction.base.limits import ANSWER_BYTES
from purra_interaction.presentation import excerpts
from purra_interaction.web import create_app
from purra_interaction.web.pages import listing, lists
from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, pause_on
from tests.support.gated import pay, payer
from tests.web.helpers import browse, client_for, text_of

pytestmark = pytest.mark.on("sqlite")

ANA, BEN = (Person(name, ALL_SCOPES, ["finance"]) for name in ("ana", "ben"))


def as_(store, person):
    return browse(create_app(store, authenticate=lambda request: person))


def for_two(store):
    return pause_on(store, pay(), payer([], needs_approval=Approval(roles={"finance": 2})))


def approve(client, *requests):
    items = [f"{request.id}:{request.arguments_revision}" for request in requests]
    return client.post("/review", data={"verb": "approve", "item": items})


def test_another_scope_is_on_no_page_and_cannot_be_decided(everything):
    theirs = everything.scoped("theirs")
    waiting, denied = an_approval(theirs, "secret"), an_approval(theirs, "secret")
    theirs.sync.deny(denied.id)
    ours = an_approval(everything.scoped("ours"))
    client = client_for(everything, ["ours"])
    for path in ("/audit", "/audit?scope=theirs", f"/review?id={waiting.id}"):
        assert "secret" not in client.get(path).text
    assert "Denied" not in client.get(f"/?decided={denied.id}").text
    assert "1 Approval" in text_of(client.get("/overview"))
    assert "0 Approval" in text_of(client.get("/overview?scope=theirs"))
    told = text_of(approve(client, waiting, ours))
    assert "1 of 2 stored" in told and "There is no request" in told and "secret" not in told
    assert theirs.sync.get(waiting.id) == waiting


def test_a_review_keeps_to_roles_and_never_approves_an_unread_edit(store):
    edited, plain = for_two(store), for_two(store)
    for person in (Person("lou", ALL_SCOPES), replace(ANA, read_only=True)):
        client = as_(store, person)
        assert "checkbox" not in client.get("/?show=all").text
        assert "checkbox" not in client.get(f"/review?id={plain.id}").text
        assert re.search("no such role|may only read", approve(client, plain).text)
    store.sync.approve(edited.id, arguments={"amount": 9000}, by=BEN)
    told = text_of(approve(as_(store, ANA), edited, plain))
    assert "Not stored Its arguments were edited after you read them" in told
    assert "Stored Your approval is recorded. Still needed: 1 of finance" in told
    voters = [[vote.by for vote in store.sync.get(r.id).votes] for r in (edited, plain)]
    assert voters == [["ben"], ["ana"]]


def test_a_faulty_review_decides_nothing_and_keeps_the_reason(store, client):
    request, budget = an_approval(store), a_spent_budget(store)
    assert approve(client, request, budget).status_code == 422
    for items, reason in (([], "Mine"), ([f"{request.id}:1"], "x" * (ANSWER_BYTES + 1))):
        form = {"verb": "deny", "item": items, "reason": reason}
        refused = client.post(f"/review?id={request.id}", data=form)
        assert refused.status_code == 422 and f"{reason}</textarea>" in refused.text
    assert client.post("/review", data={"verb": "approve", "item": request.id}).status_code == 422
    assert store.sync.list_pending() == [request, budget]


@pytest.mark.on("sqlite", "postgres")
def test_runs_are_found_by_the_risk_of_what_waits_in_them(store, client):
    waits, decided = an_approval(store), an_approval(store)
    store.sync.deny(decided.id)
    assert re.findall(r'<tr id="(\w+)"', client.get("/runs?risk=high").text) == [waits.run_id]
    assert "Nothing matches" in client.get("/runs?risk=medium").text


def test_a_count_that_stops_short_says_so(store, client, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 1)
    monkeypatch.setattr(lists, "MOST_COUNTED", 2)
    for _ in range(3):
        store.sync.ask(Question("q", "Which?"))
    assert "Inbox 2+ waiting" in text_of(client.get("/"))


def test_the_time_left_is_the_sooner_of_the_expiry_and_the_deadline(store, client):
    store.sync.ask(Question("q", "Expires?"), expires_in=9000)
    pause_on(store, pay(), payer([]), budgets=Budgets(deadline=3 * 86400 + 99))
    an_approval(store)
    assert re.search(
        "Expires.* 2h .* 3d to the run.s deadline .* no limit", text_of(client.get("/"))
    )


@pytest.mark.parametrize("path", ["/", "/runs", "/audit"])
@pytest.mark.parametrize("query", ["label=x", "sort=up", "since=0001-01-01T00:00%2B09", "after=x"])
def test_a_faulty_address_keeps_the_filters_and_claims_no_count(client, path, query):
    response = client.get(f"{path}?{query}")
    assert response.status_code < 500 and 'id="search"' in response.text
    assert response.status_code == 200 or "0 waiting" not in response.text


def test_the_audit_trail_has_words_for_each_kind_of_record(store, client):
    store.sync.approve(a_spent_budget(store).id, extend=3)
    store.sync.reconcile(a_doubt(store).id, outcome="fail")
    store.sync.answer(store.sync.ask(Question("q", "Which?")).id, answers={"q": "This"})
    store.sync.approve(for_two(store).id, by=ANA)
    store.sync.approve((erased := an_approval(store, "secret")).id, remember="always")
    store.sync.revoke(store.sync.grants()[0].id)
    (store.sync.get_run(erased.run_id)).sync.cancel()
    store.sync.erase(run=erased.run_id)
    said = text_of(client.get("/audit"))
    for words in ("3 to the limit on model calls", "Gave up the call", 'q="This"', "Voted to"):
        assert words in said
    assert "Always allowed" in said and "Revoked a grant" in said and "content was erased" in said
    assert "secret" not in said


@pytest.mark.parametrize("amount", ["1250000", "1 250 000", "1,250,000.00", "€1.250.000"])
@pytest.mark.parametrize("start", ["Pay them ", "支付"])
def test_shortened_text_never_ends_in_part_of_a_number(start, amount):
    whole = f"{start}{amount} now"
    for most in range(len(start), len(start) + len(amount)):
        assert not re.search(r"\d", excerpts.text(whole, most))
