"""Finding requests and runs through the HTTP API, and deciding several at once."""

import pytest

from purra_interaction import ALL_SCOPES, Approval, StorageError
from purra_interaction.admin.access import PersonView
from purra_interaction.web import Person, create_app
from tests.cli.test_several import a_refund, states
from tests.web.helpers import browse, client_for, problem

pytestmark = pytest.mark.on("sqlite")


def decide(client, verb, *ids, revision=1, **rest):
    items = [{"id": id, "revision": revision} for id in ids]
    return client.post("/api/decisions", json={"verb": verb, "items": items, **rest})


def codes(response):
    assert response.status_code == 200, response.text
    return [each["error"] and each["error"]["code"] for each in response.json()]


@pytest.mark.on("sqlite", "postgres")
def test_a_filter_finds_what_matches_and_nothing_of_another_scope(everything):
    ours, theirs = (a_refund(everything.scoped(scope)) for scope in ("ours", "theirs"))
    request = everything.sync.get(ours)
    both = ["label=batch=7", "search=REFUND+it", "since=2000-01-01", "until=2999-01-01T00:00Z"]
    neither = ["label=batch=7&label=a=b", "search=nothing", "since=2999-01-01", "until=2000-01-01"]
    with client_for(everything, ["ours"]) as client:

        def found(path):
            return [each["id"] for each in client.get(f"/api/{path}").raise_for_status().json()]

        for query in [*both, "risk=low", "state=all"]:
            assert found(f"requests?{query}") == [ours]
            assert found(f"requests?{query}&scope=theirs") == []
        for query in [*both, f"preset={request.agent_path[0]}"]:
            assert found(f"runs?{query}") == [request.run_id]
            assert found(f"runs?{query}&scope=theirs") == []
        for query in neither:
            assert found(f"requests?{query}") == found(f"runs?{query}") == []
        assert found("requests?risk=high") == found("runs?preset=other") == []
        for id in (ours, theirs):
            everything.sync.cancel(id)
        assert found("requests?search=refund") == []
        assert found("requests?search=refund&state=cancelled") == [ours]


@pytest.mark.parametrize("path", ["requests", "runs"])
def test_a_faulty_filter_is_refused(client, path):
    for query in ("label=A7", "label=", "search=", "since=30", "until=soon", "labels=a=b"):
        assert problem(client.get(f"/api/{path}?{query}"), 422) == "invalid_argument"


@pytest.mark.on("sqlite", "postgres")
def test_each_item_gets_its_own_outcome(store, client):
    barred = a_refund(store, policy=Approval(roles={"legal": 1}))
    edited, voted = (a_refund(store, policy=Approval(count=2)) for _ in range(2))
    plain = a_refund(store)
    store.sync.approve(edited, arguments={"euros": 9000}, by="ana")
    store.sync.approve(voted, by="ana")
    for _ in range(2):
        response = decide(client, "approve", barred, edited, "req_0", voted, plain)
        assert codes(response) == ["not_allowed", "revision_conflict", "not_found", None, None]
    assert response.json()[-1]["request"] == client.get(f"/api/requests/{plain}").json()
    for revision in (None, 99):
        assert codes(decide(client, "approve", edited, revision=revision)) == ["revision_conflict"]
    assert states(store, barred, edited, voted, plain) == ["waiting", "waiting", "ready", "ready"]
    assert codes(decide(client, "approve", edited, revision=2)) == [None]


@pytest.mark.parametrize("verb", ["approve", "deny", "cancel"])
def test_another_scope_and_a_reader_decide_nothing(everything, verb):
    ours, theirs = (a_refund(everything.scoped(scope)) for scope in ("ours", "theirs"))
    reader = Person("rae", ALL_SCOPES, read_only=True)
    with browse(create_app(everything, authenticate=lambda _: reader)) as client:
        assert problem(decide(client, verb, ours), 403) == "not_allowed"
    assert states(everything, ours) == ["waiting"]
    with client_for(everything, ["ours"]) as client:
        response = decide(client, verb, theirs, everything.sync.get(theirs).run_id, ours)
    assert codes(response) == ["not_found", "not_found", None]
    assert states(everything, theirs) == ["waiting"] != states(everything, ours)


def test_a_call_that_is_faulty_as_a_whole_changes_nothing(store, client):
    id = a_refund(store)
    assert problem(decide(client, "approve", *[id] * 1001), 413) == "limit_exceeded"
    assert problem(decide(client, "approve", id, reason="Fine"), 422) == "invalid_argument"
    assert problem(decide(client, "answer", id), 422) == "invalid_argument"
    assert codes(decide(client, "approve")) == [] and states(store, id) == ["waiting"]


def test_the_rest_are_not_tried_once_the_database_has_failed(store, client, monkeypatch):
    first, second, third = (a_refund(store) for _ in range(3))
    settle = PersonView.settle

    async def failing(view, request, *rest):
        if request.id == second:
            raise StorageError("The disk of secret.db is full.")
        return await settle(view, request, *rest)

    monkeypatch.setattr(PersonView, "settle", failing)
    response = decide(client, "deny", first, second, third, reason="Late")
    assert codes(response) == [None, "storage_error", "storage_error"]
    assert "secret.db" not in response.text
    assert states(store, first, second, third) == ["ready", "waiting", "waiting"]
