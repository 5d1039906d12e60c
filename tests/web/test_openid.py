"""Signing in through a real OpenID provider."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from purra_interaction import Approval, open_store
from purra_interaction.admin.people import PeopleFile, hash_token
from purra_interaction.admin.sessions import OpenIdAccount
from purra_interaction.web.server import server_app, serving
from purra_interaction.web.sign_in.oidc import account_of
from purra_interaction.web.sign_in.settings import Provider, SignIn
from tests.browser.conftest import OFFLINE
from tests.browser.helpers import click
from tests.cli.helpers import PURRA, pause_on
from tests.support import Script, make_agent
from tests.support.gated import pay, payer
from tests.support.openid_provider import CLIENT_ID, CLIENT_SECRET, PASSWORD
from tests.support.prerequisites import require
from tests.web.helpers import OUR_PAGE, text_of

PEOPLE = f"""
[people."Ana Silva"]
scopes = ["*"]
email = "ana@example.com"
token = "{hash_token("ana-token")}"
roles = ["finance"]

[people."Ben Okri"]
scopes = ["default"]
subject = "id-of-ben"
"""


@contextmanager
def running(*command, **options):
    """Yields the last word of the first line that it prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    script = Path(__file__).parents[1] / "support" / "openid_provider.py"
    back = "http://127.0.0.1/sign-in/oidc/callback"  # on loopback, any port matches
    with running(sys.executable, "-P", script, tmp_path_factory.mktemp("provider"), back) as issuer:
        yield issuer


@pytest.fixture
def people(tmp_path):
    (tmp_path / "people.toml").write_text(PEOPLE)
    return tmp_path / "people.toml"


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "purra.db").sync as opened:
        yield opened._target


@pytest.fixture
def visit(issuer, store):
    """Gives a client of a new server."""
    with ExitStack() as cleanup:

        def visit(people=None, **changes):
            provider = replace(Provider(issuer, CLIENT_ID, CLIENT_SECRET, "groups"), **changes)
            sign_in = SignIn(None, people and PeopleFile(people), provider)
            app = server_app(store, sign_in)
            port = cleanup.enter_context(serving(app, "127.0.0.1", 0))
            options = {"follow_redirects": True, "trust_env": False, "timeout": 60}
            client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=OUR_PAGE, **options)
            return cleanup.enter_context(client)

        yield visit


def callback_for(client, name, target="/"):
    """Log in at the provider, and return where it sends the browser back to."""
    form = client.get("/sign-in/oidc", params={"next": target})
    fields = {"username": name, "password": PASSWORD}
    fields["csrfmiddlewaretoken"] = re.search(r'value="(\w+)"', form.text)[1]
    logged_in = client.post(form.url, data=fields, follow_redirects=False)
    return client.send(logged_in.next_request, follow_redirects=False).headers["location"]


def sign_in(client, name, target="/"):
    return client.get(callback_for(client, name, target))


def test_two_people_sign_in_and_approve_one_payment_together(issuer, people, store, tmp_path):
    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    chromium = require(found, "Chromium is not on the PATH. On Debian: apt install chromium.")
    ledger = []
    tool = payer(ledger, needs_approval=Approval(roles={"finance": 2}))
    id = pause_on(store, pay("acme", amount=9000), tool).id
    serve = [*PURRA, "serve", "--port", "0", "--db", tmp_path / "purra.db", "--people", people]
    serve += ["--oidc-issuer", issuer, "--oidc-client-id", CLIENT_ID]
    serve += ["--oidc-roles-claim", "groups"]
    with (
        running(*serve, env=os.environ | {"PURRA_OIDC_CLIENT_SECRET": CLIENT_SECRET}) as url,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser,
    ):

        def arrive(account):
            page = browser.new_context(base_url=url).new_page()
            page.goto(f"/requests/{id}")
            page.get_by_role("link", name="Continue with single sign-on").click()
            page.get_by_label("Username").fill(account)
            page.get_by_label("Password").fill(PASSWORD)
            click(page, "Log in")
            expect(page).to_have_url(re.compile(f"^{url}runs/.*{id}"))
            return page

        def approve(page):
            with page.expect_response(lambda response: response.request.method == "POST"):
                page.locator("button.primary").click()

        def by_anas_token(method, path):
            headers = {"Authorization": "Bearer ana-token"}
            options = {"json": {}, "headers": headers, "trust_env": False, "timeout": 60}
            return httpx2.request(method, f"{url}api/requests/{id}{path}", **options).json()

        ana, ben = arrive("ana"), arrive("ben")
        approve(ana)
        by_anas_token("POST", "/approve")  # she is the same person, so it adds nothing
        request = by_anas_token("GET", "")
        assert (request["state"], len(request["votes"])) == ("waiting", 1)
        expect(ben.locator("main")).to_contain_text("Ana Silva")
        approve(ben)
    assert [vote.by for vote in store.sync.get(id).votes] == ["Ana Silva", "Ben Okri"]
    assert store.sync.resume(make_agent(store, Script("", "Done."), tool), id).sync.result().output
    assert ledger == [("acme", 9000)]


def test_an_unverified_address_is_not_trusted(visit, people):
    client = visit(people)
    refused = sign_in(client, "eve")
    assert refused.status_code == 403 and "subject id-of-eve and no verified" in text_of(refused)
    assert client.get("/").status_code == 401


def test_someone_removed_from_the_file_is_out_whatever_their_claim_says(visit, people):
    client = visit(people)
    assert "Ben Okri Sign out" in text_of(sign_in(client, "ben"))
    people.write_text(PEOPLE.partition('[people."Ben')[0])
    assert client.get("/").status_code == 401


def test_with_no_file_a_role_lets_someone_in_under_their_subject(visit):
    arrived = sign_in(visit(), "ana", "/runs?status=waiting")
    assert arrived.url.raw_path == b"/runs?status=waiting"
    assert "id-of-ana Sign out" in text_of(arrived)
    assert sign_in(visit(), "eve").status_code == 403


def test_a_callback_works_once_and_only_in_the_browser_that_began(visit):
    client = visit()
    callback = callback_for(client, "ana", "//other.test")
    assert visit().get(callback).status_code == 400
    assert client.get(callback, follow_redirects=False).headers["location"] == "/other.test"
    client.post("/sign-out")
    assert client.get(callback).status_code == 400
    assert client.get("/").status_code == 401


def test_a_wrong_secret_or_a_provider_that_is_down_gets_a_page_and_a_log_line(visit, caplog):
    assert sign_in(visit(client_secret="wrong"), "ana").status_code == 502
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = visit(issuer=f"http://127.0.0.1:{closed.getsockname()[1]}").get("/sign-in/oidc")
    assert down.status_code == 502 and "Continue with single sign-on" in down.text
    assert "invalid_client" in caplog.text and "ConnectError" in caplog.text


@pytest.mark.parametrize(
    ("claim", "in_token", "in_userinfo", "email", "roles"),
    [
        (None, {"email_verified": True, "groups": ["a"]}, {"email": "a@b"}, None, ()),
        (None, {"email": "a@b", "email_verified": "false"}, {}, None, ()),
        ("role", {"email": "a@b", "email_verified": True}, {"role": "a b"}, "a@b", ("a b",)),
        ("realm.roles", {"realm": {"roles": ["a", 1, ""]}}, {"realm": 1}, None, ("a",)),
        ("https://a.test/roles", {}, {"https://a.test/roles": ["a"]}, None, ("a",)),
    ],
)
def test_claims_are_read_in_the_shapes_that_providers_send(
    claim, in_token, in_userinfo, email, roles
):
    sources = [{"sub": "1", **in_token}, in_userinfo]
    assert account_of(sources, claim) == OpenIdAccount("1", email, roles)


def test_signing_in_at_the_provider_keeps_a_long_query(visit):
    wanted = "/runs?search=" + "%E6%94%AF" * 250 + "&label=order%3DA7"
    client = visit()
    client.get("/sign-in/oidc", params={"next": wanted}, follow_redirects=False)
    assert len(client.cookies["purra_oidc"]) < 4000  # or a browser would drop it
    assert sign_in(client, "ana", wanted).url.raw_path.decode() == wanted
