"""Who gets in, and to what."""

import re
from itertools import product

import pytest
from fastapi import FastAPI, HTTPException
from fastapi.routing import iter_route_contexts

from purra_interaction import ALL_SCOPES, Attachment, InvalidArgument, Reply, Worker
from purra_interaction.web import Person, create_app
from purra_interaction.web.server import token_app
from tests.cli.helpers import a_doubt, an_approval, deploy, pause_on
from tests.support import Script, ask, call, make_agent
from tests.web.helpers import BEARER, TOKEN, browse, client_for, problem

pytestmark = pytest.mark.on("sqlite")

OPEN = {"/healthz", "/sign-in", "/static"}
CHOICES = {
    "verb": ["answer", "approve", "deny", "reconcile"],
    "action": ["stop", "continue", "cancel"],
}
BODIES = {"answer": {"answers": {"env": "x"}}, "reconcile": {"outcome": "done"}}


@pytest.fixture
def theirs(everything):
    """The ids of one of everything, in the scope "theirs"."""
    store = everything.scoped("theirs")
    prompt = ["Ship it", Attachment(b"%PDF-1.7", "application/pdf")]
    granted = pause_on(store, call("deploy", env="prod"), deploy, prompt=prompt)
    store.sync.approve(granted.id, remember="always")
    Worker(make_agent(store, Script("", "Done."), deploy)).sync.run_until_idle()
    events = {event.type: event for event in store.sync.get_run(granted.run_id).sync.events()}
    waiting = [
        pause_on(store, ask()),
        a_doubt(store),
        store.sync.ask([{"id": "env", "prompt": "?"}]),
    ]
    return {
        "requests": [request.id for request in waiting],
        "runs": [granted.run_id, waiting[0].run_id],
        "grants": [store.sync.grants()[0].id],
        "call_id": [events["tool_finished"].call_id],
        "step_id": [f"call-{events['tool_finished'].call_id}"],
        "digest": [events["run_started"].attachments[0].digest],
    }


def every_call(app, ids):
    """Each method and path in the route table, with each value that its parameters can have."""
    for route in iter_route_contexts(app.routes):
        if route.path in OPEN:
            continue
        names = re.findall(r"{(\w+)}", route.path)
        owner = route.path.removeprefix("/api").split("/")[1]
        values = [(CHOICES | ids)[owner if name == "id" else name] for name in names]
        for method, chosen in product(route.methods - {"HEAD"}, product(*values)):
            yield method, route.path.format(**dict(zip(names, chosen, strict=True))), bool(names)


def send(client, method, path):
    body = BODIES.get(path.rpartition("/")[2]) if path.startswith("/api") else None
    return client.request(method, path, json=body, follow_redirects=False)


def state(store):
    return store.sync.list_pending(), store.sync.list_runs(), store.sync.grants()


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer no", "Cookie": "purra_session="}]
)
def test_every_route_refuses_a_missing_or_wrong_token(everything, theirs, headers):
    app, before = token_app(everything, TOKEN, "support"), state(everything)
    calls = list(every_call(app, theirs))
    with browse(app, **headers) as client:
        for method, path, _ in calls:
            response = send(client, method, path)
            assert response.status_code == 401, (method, path)
            assert not path.startswith("/api") or problem(response, 401) == "unauthorized"
        assert client.get("/healthz").json() == {"status": "ok"}
    assert len(calls) > 50 and state(everything) == before


@pytest.mark.parametrize("scopes", [[], ["ours"], ["ours", "shared"], "the store's own"])
def test_every_route_hides_another_scope(everything, theirs, scopes):
    before = state(everything)
    narrow = isinstance(scopes, str)
    store = everything.scoped("ours") if narrow else everything
    with client_for(store, ["ours", "theirs"] if narrow else scopes) as client:
        for method, path, names_one in every_call(client.app, theirs):
            if path in ("/api/decisions", "/api/erase"):  # see test_several.py and test_audit.py
                continue
            if (method, path) == ("POST", "/review"):  # see test_review.py
                continue
            response = send(client, method, path if names_one else f"{path}?scope=theirs")
            assert response.status_code == (404 if names_one else 200), (method, path)
            if not names_one:
                assert not re.search(r"(req|run|grant)_\w{12}\b", response.text), path
                assert not re.search(r"(req|run|grant)_\w{12}\b", client.get(path).text), path
        request, run = theirs["requests"][0], theirs["runs"][0]
        for query in (f"requests?after={request}", f"runs?after={run}", f"runs?parent={run}"):
            assert problem(client.get(f"/api/{query}"), 404) == "not_found"
        hidden, absent = (client.get(f"/api/requests/{id}").text for id in (request, "req_0"))
        assert hidden.replace(request, "req_0") == absent
    assert state(everything) == before


def test_the_walk_reaches_the_routes_when_the_scope_is_the_persons_own(everything, theirs):
    with client_for(everything, ["theirs"]) as client:
        finished = theirs | {"runs": theirs["runs"][:1]}
        for method, path, _ in every_call(client.app, finished):
            if not path.endswith("/revoke"):  # the API has done that by now
                assert send(client, method, path).status_code not in (401, 403, 404), path


@pytest.mark.on("sqlite", "postgres")
def test_several_scopes_are_paged_as_one_list(everything):
    asked = [pause_on(everything.scoped(scope), ask()) for scope in "abxbaxxab"]
    ours = [request for request in asked if request.scope != "x"]
    with client_for(everything, ["a", "b"]) as client:

        def paged(path):
            found = []
            while page := client.get(f"{path}&limit=2&after={found[-1] if found else ''}").json():
                found += [item["id"] for item in page]
            return found

        assert paged("/api/requests?kind=question") == [request.id for request in ours]
        assert paged("/api/requests?scope=b") == [r.id for r in ours if r.scope == "b"]
        assert paged("/api/runs?newest_first=true") == [r.run_id for r in reversed(ours)]


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:9"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ],
)
def test_nothing_can_be_changed_from_another_site(everything, theirs, client, headers):
    before = state(everything)
    del client.headers["Sec-Fetch-Site"]
    client.headers.update(headers)
    for method, path, _ in every_call(client.app, theirs):
        assert method == "GET" or send(client, method, path).status_code == 403, path
    assert state(everything) == before


def test_a_form_must_say_where_it_comes_from_and_a_program_need_not(store, client):
    first, second = an_approval(store), an_approval(store)
    del client.headers["Sec-Fetch-Site"]
    assert client.post(f"/requests/{first.id}/approve").status_code == 403
    assert client.post(
        f"/requests/{first.id}/approve", headers={"Origin": "http://localhost"}
    ).is_success
    assert client.post(f"/api/requests/{second.id}/approve").is_success


def test_only_the_allowed_hosts_are_served(store):
    hosts = ["Inbox.test", "*.example.test", "[::1]"]
    app = create_app(store, authenticate=lambda _: Person("x", ALL_SCOPES), allowed_hosts=hosts)
    with browse(app) as client:
        for host in ("inbox.test:8400", "a.example.test", "[::1]:80"):
            assert client.get("/api/runs", headers={"Host": host}).is_success
        for host in ("localhost", "inbox.test.other.test", "badexample.test", ""):
            assert problem(client.get("/api/runs", headers={"Host": host}), 400) == "bad_request"
        for probe in (client.get, client.head):
            assert probe("/healthz", headers={"Host": "probe.test"}).status_code == 200


@pytest.mark.parametrize("host", ["https://inbox.test", "inbox.test:8400", "::1", "*test", ""])
def test_a_host_that_could_never_match_is_refused(store, host):
    with pytest.raises(InvalidArgument, match="not a host name"):
        create_app(store, authenticate=lambda _: None, allowed_hosts=[host])


@pytest.mark.parametrize("path", ["/", "/nowhere", "/api/runs", "/static/live.js"])
def test_every_response_has_the_content_policy(client, path):
    headers = client.get(path).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and headers["x-content-type-options"] == "nosniff"


def test_checkpoints_and_opaque_parts_are_never_served(store, client):
    asked = store.sync.ask([{"id": "env", "prompt": "?"}], checkpoint="CONCEALED")
    request = pause_on(store, Reply("Hm.", [call("deploy", env="x")], opaque="CONCEALED"), deploy)
    store.sync.cancel(request.id)  # so that its events come to an end
    ids = {
        "requests": [asked.id, request.id],
        "runs": [request.run_id],
        "grants": [],
        "step_id": [],
        "call_id": [],
        "digest": [],
    }
    for method, path, _ in every_call(client.app, ids):
        if method == "GET":
            response = client.get(path)
            assert response.status_code == (409 if path.endswith("/result") else 200), path
            assert "CONCEALED" not in response.text, path


def test_the_cookie_opens_pages_but_not_the_api_and_hides_the_token(everything):
    with browse(token_app(everything, TOKEN, "support")) as client:
        assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
        cookie = client.get(f"/sign-in?token={TOKEN}", follow_redirects=False).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
        assert client.get("/").is_success
        assert client.get("/api/runs").status_code == 401
        assert client.get("/api/runs", headers=BEARER).is_success
        client.post("/sign-out")
        assert client.get("/").status_code == 401


@pytest.mark.parametrize(
    "target", ["//other.test", "/\\other.test", "/\t/other.test", "http://other.test"]
)
def test_signing_in_never_leads_to_another_site(everything, target):
    with browse(token_app(everything, TOKEN, "support")) as client:
        sent = client.post(
            "/sign-in", data={"token": TOKEN, "next": target}, follow_redirects=False
        )
    assert re.fullmatch(r"/[\w%][\w%./]*", sent.headers["location"])


def test_it_works_mounted_under_a_prefix_with_the_apps_own_sign_in(store):
    async def authenticate(request):
        if "user" not in request.cookies:
            raise HTTPException(303, headers={"Location": "/login"})
        return Person(request.cookies["user"], ["default"])

    request, outer = an_approval(store), FastAPI()
    outer.mount("/teams/{team}/inbox", create_app(store, authenticate=authenticate))
    base = "/teams/a%20b/inbox"
    with browse(outer) as client:
        assert client.get(f"{base}/", follow_redirects=False).headers["location"] == "/login"
        client.cookies["user"] = "on-call"
        for path in ("/", "/runs", "/grants", f"/requests/{request.id}"):
            links = re.findall(r'(?:href|src|action|live)="(/[^"]*)', client.get(base + path).text)
            assert links and all(link.startswith(f"{base}/") for link in links)
        assert client.get(f"{base}/static/live.js").is_success
        assert problem(client.get(f"{base}/api/runs/nope"), 404) == "not_found"
        assert client.get(f"{base}/openapi.json").json()["servers"] == [{"url": "/teams/a b/inbox"}]
        done = client.post(f"{base}/requests/{request.id}/approve", follow_redirects=False)
    assert done.headers["location"] == f"{base}/runs/{request.run_id}#{request.id}"
    assert store.sync.get(request.id).settled_by == "on-call"


def test_a_hook_that_returns_no_person_lets_nobody_in(store):
    app = create_app(store, authenticate=lambda request: True)
    with browse(app) as client, pytest.raises(TypeError, match="Person or None"):
        client.get("/")


@pytest.mark.parametrize("scopes", ["acme", None, [""], [None]])
def test_scopes_that_could_be_misread_are_refused(scopes):
    with pytest.raises(InvalidArgument, match="scope"):
        Person("support", scopes)
