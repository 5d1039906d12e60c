from itertools import islice

import pytest

from purra_interaction import ALL_SCOPES, Budgets, RunFailed, Worker
from purra_interaction.base.limits import ANSWER_BYTES, PAYLOAD_BYTES
from purra_interaction.web import Person, create_app
from purra_interaction.web.json_api import sse
from purra_interaction.web.server import serving
from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, pause_on
from tests.support import Script, ask, make_agent
from tests.web.helpers import events_in, over_tcp, problem

pytestmark = pytest.mark.on("sqlite")

JSON = {"Content-Type": "application/json"}


def a_question(store):
    return pause_on(store, ask(choices=["staging", "production"]))


@pytest.mark.parametrize(
    ("opened", "verb", "body", "stored"),
    [
        (a_question, "answer", {"answers": {"env": "STAGING"}, "revision": 1}, {}),
        (a_question, "deny", None, {}),
        (an_approval, "approve", None, {}),
        (an_approval, "approve", {"remember": "run"}, {"remember": "run"}),
        (
            an_approval,
            "approve",
            {"arguments": {"replicas": 2}},
            {"arguments": {"env": "prod", "replicas": 2}},
        ),
        (an_approval, "deny", {"reason": "Not today"}, {"reason": "Not today"}),
        (a_spent_budget, "approve", {"extend": 7}, {"extend": {"max_model_calls": 7}}),
        (a_doubt, "reconcile", {"outcome": "done", "result": {"n": 1}}, {"result": '{"n":1}'}),
    ],
)
def test_a_request_is_settled_once_in_the_persons_name(store, client, opened, verb, body, stored):
    request = opened(store)
    assert client.get("/api/requests").json() == [store.public_view(request)]
    first, again = (client.post(f"/api/requests/{request.id}/{verb}", json=body) for _ in "12")
    settled = store.public_view(store.sync.get(request.id))
    assert (
        first.json() == again.json() == client.get(f"/api/requests/{request.id}").json() == settled
    )
    assert (settled["settled_by"], settled["revision"]) == ("support", 2)
    assert (stored | {"verb": verb}).items() <= settled["decision"].items()


def test_conflicts_have_the_librarys_codes(store, client):
    path = f"/api/requests/{a_question(store).id}"

    def answer(env, key, **body):
        body |= {"answers": {"env": env}}
        return client.post(f"{path}/answer", json=body, headers={"Idempotency-Key": key})

    assert problem(client.post(f"{path}/approve"), 409) == "wrong_request_kind"
    assert problem(answer("staging", "k", revision=9), 409) == "revision_conflict"
    assert answer("staging", "k").is_success
    assert problem(answer("production", "k"), 409) == "idempotency_conflict"
    assert problem(answer("staging", "other"), 409) == "request_closed"


@pytest.mark.parametrize(
    ("content", "status", "code", "field"),
    [
        ('{"answers": {"env": "moon"}}', 422, "invalid_answer", "env"),
        ('{"answers": {"\\ud800": 1}}', 422, "invalid_answer", "env"),
        ('{"answers": {"env": NaN}}', 422, "invalid_argument", None),
        ('{"answers": {"env": "production", "env": "staging"}}', 422, "invalid_argument", None),
        ('{"answers": {"env": "staging"}, "by": "boss"}', 422, "invalid_argument", "by"),
        ('{"answers": {}, "revision": true}', 422, "invalid_argument", "revision"),
        ("{", 422, "invalid_argument", "body"),
        ("", 422, "invalid_argument", "body"),
        (b"\xff\xfe{", 422, "invalid_argument", None),
        ("[" * 100_000, 422, "invalid_argument", None),
        ('{"answers": {"env": "%s"}}' % ("x" * (ANSWER_BYTES + 1)), 413, "limit_exceeded", None),
        ('{"answers": {"env": "staging"}}' + " " * PAYLOAD_BYTES, 413, "limit_exceeded", None),
    ],
    ids=range(12),
)
def test_a_bad_body_is_refused_and_changes_nothing(store, client, content, status, code, field):
    request = a_question(store)
    response = client.post(f"/api/requests/{request.id}/answer", content=content, headers=JSON)
    assert problem(response, status) == code
    assert field is None or field in response.json()["problems"]
    assert store.sync.get(request.id) == request


def test_no_post_acts_on_part_of_what_it_was_sent(store, client):
    request = an_approval(store)
    paths = [f"/api/requests/{request.id}/{verb}" for verb in ("approve", "deny", "cancel")]
    paths += [f"/api/runs/{request.run_id}/{action}" for action in ("stop", "continue", "cancel")]
    for path in paths:
        assert problem(client.post(f"{path}?revision=9"), 422) == "invalid_argument"
        assert problem(client.post(path, json={"bogus": 1}), 422) == "invalid_argument"
    assert [run.status for run in store.sync.list_runs()] == ["waiting"]


def test_runs_are_stopped_continued_and_cancelled(store, client):
    request = a_question(store)
    path = f"/api/runs/{request.run_id}"
    assert client.post(f"{path}/stop").json()["status"] == "stopped"
    assert [run["id"] for run in client.get("/api/runs?status=stopped").json()] == [request.run_id]
    assert client.post(f"{path}/continue").json()["status"] == "waiting"
    assert client.post(f"/api/requests/{request.id}/cancel").json()["state"] == "cancelled"
    assert client.post(f"{path}/cancel").json() == client.get(path).json()
    assert problem(client.post(f"{path}/continue"), 409) == "conflict"


def test_a_failed_run_is_continued_with_more_budget(store, client):
    with pytest.raises(RunFailed) as failed:
        make_agent(store, Script("Hi.")).sync.run("Go", budgets=Budgets(max_model_calls=0))
    path = f"/api/runs/{failed.value.run_id}/continue"
    assert problem(client.post(path, json={"extend": {"self": 1}}), 422) == "invalid_argument"
    run = client.post(path, json={"extend": 3}).json()
    assert (run["status"], run["budgets"]["max_model_calls"]) == ("ready", 3)


def test_grants_are_listed_and_revoked(store, client):
    store.sync.approve(an_approval(store).id, remember="always")
    [grant] = client.get("/api/grants").json()
    assert client.get("/api/grants?scope=another").json() == []
    assert client.delete(f"/api/grants/{grant['id']}").json() == grant
    assert store.sync.grants() == []


@pytest.mark.parametrize(
    "query", ["requests?status=waiting", "requests?state=failed", "runs?state=ready", "grants?x=1"]
)
def test_a_filter_that_a_list_does_not_have_is_refused(client, query):
    refused = client.get(f"/api/{query}")
    assert problem(refused, 422) == "invalid_argument"
    assert list(refused.json()["problems"]) == [query.partition("?")[2].partition("=")[0]]


def test_a_wrong_path_gets_a_problem_and_no_page(client):
    assert {problem(client.get(path), 404) for path in ("/api", "/api/x")} == {"not_found"}


def test_a_storage_fault_is_a_503_that_does_not_name_the_database(db, everything, client):
    everything.sync.close()
    response = client.get("/api/requests")
    assert problem(response, 503) == "storage_error" and str(db) not in response.text
    assert client.get("/").status_code == 503


@pytest.mark.on("sqlite", "postgres")
def test_a_stream_that_reconnects_around_a_pause_has_each_event_once(store, url):
    agent = make_agent(store, Script(ask(), "Done."))
    run, seen = agent.sync.submit("Go"), []
    path, work = f"/api/runs/{run.id}/events", lambda: Worker(agent).sync.run_until_idle()
    with over_tcp(url) as client:
        with client.stream("GET", path) as response:
            work()
            for event in events_in(response.iter_lines()):
                seen.append(event)
                if event["type"] == "request_opened":
                    break
        assert run.sync.info().status == "waiting"
        with client.stream(
            "GET", path, headers={"Last-Event-ID": str(seen[-1]["seq"])}
        ) as response:
            answer = f"/api/requests/{seen[-1]['request_id']}/answer"
            assert client.post(answer, json={"answers": {"env": "x"}}).is_success
            work()
            seen += events_in(response.iter_lines())
        assert seen == [event.to_json() for event in run.sync.events()]
        assert seen[-1]["status"] == "completed"
        assert client.get(f"{path}?after={len(seen)}").status_code == 204
        assert problem(client.get(f"{path}?after=999"), 422) == "invalid_argument"


def test_a_stream_ends_when_the_person_loses_access(store, monkeypatch):
    monkeypatch.setattr(sse, "PING_EVERY", 0)
    people, request = [Person("support", ALL_SCOPES)], a_question(store)
    app = create_app(store, authenticate=lambda request: people[-1])
    with (
        serving(app, "127.0.0.1", 0) as port,
        over_tcp(f"http://127.0.0.1:{port}") as client,
        client.stream("GET", f"/api/runs/{request.run_id}/events") as response,
    ):
        lines = response.iter_lines()
        assert len(list(islice((line for line in lines if line == ": ping"), 2))) == 2
        people.append(Person("support", ["another"]))
        assert list(events_in(lines)) == []


def test_a_fault_names_its_item_and_a_mistyped_scope_is_not_ignored(client):
    body = {"verb": "deny", "items": [{"id": "a"}, {"id": "b", "revision": "1"}]}
    assert "items.1.revision" in client.post("/api/decisions", json=body).json()["detail"]
    assert problem(client.get("/api/stats?scop=acme"), 422) == "invalid_argument"
