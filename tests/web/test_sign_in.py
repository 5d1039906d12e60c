"""Personal tokens, sessions, and wrong guesses."""

import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import anyio
import pytest

from purra_interaction import ALL_SCOPES, Approval, Person, StorageError
from purra_interaction.admin.people import PeopleFile, hash_token
from purra_interaction.admin.sessions import Sessions
from purra_interaction.cli.app import dispatch
from purra_interaction.web.server import server_app
from purra_interaction.web.sign_in.guesses import Guesses
from purra_interaction.web.sign_in.settings import Shared, SignIn
from tests.cli.helpers import pause_on
from tests.support.gated import pay, payer
from tests.web.helpers import TOKEN, browse, problem, text_of

sqlite = pytest.mark.on("sqlite")

PEOPLE = f"""
[people.ana]
scopes = ["*"]
roles = ["finance"]
token = "{hash_token("ana-token")}"
"""


@pytest.fixture
def people(tmp_path):
    (tmp_path / "people.toml").write_text(PEOPLE)
    return tmp_path / "people.toml"


@pytest.fixture
def visit(reopen, people):
    """Gives a new browser, at a new server on the same database."""

    def visit(token=None, shared=TOKEN, cookies=None):
        sign_in = SignIn(Shared(shared, "ana"), PeopleFile(people), session_seconds=60)
        client = browse(server_app(reopen(scope=ALL_SCOPES), sign_in))
        client.cookies.update(cookies or {})
        assert not token or client.post("/sign-in", data={"token": token}).is_success
        return client

    return visit


@pytest.fixture
def payment(store):
    tool = payer([], needs_approval=Approval(roles={"finance": 2}))
    return pause_on(store, pay(), tool).id


def approve(client, id, token):
    headers = {"Authorization": f"Bearer {token}"}
    return client.post(f"/api/requests/{id}/approve", json={}, headers=headers)


@sqlite
def test_ones_own_token_votes_and_the_shared_one_does_not(visit, store, payment):
    assert problem(approve(visit(), payment, TOKEN), 403) == "not_allowed"
    assert approve(visit(), payment, "ana-token").is_success
    assert [vote.by for vote in store.sync.get(payment).votes] == ["ana"]


@sqlite
@pytest.mark.parametrize(
    "changed", ["", PEOPLE.replace(hash_token("ana-token"), hash_token("new"))]
)
def test_removing_a_person_or_their_token_ends_their_open_session(visit, people, changed):
    client = visit("ana-token")
    people.write_text(changed)
    assert client.get("/").status_code == 401
    assert problem(approve(client, "req_1", "ana-token"), 401) == "unauthorized"


@sqlite
def test_a_role_that_is_taken_away_is_lost_in_an_open_session(visit, people, store, payment):
    client = visit("ana-token")
    people.write_text(PEOPLE.replace("finance", "support"))
    assert client.post(f"/requests/{payment}/deny").status_code == 403
    people.write_text(PEOPLE)
    client.post(f"/requests/{payment}/deny")
    assert store.sync.get(payment).state != "waiting"


@pytest.mark.parametrize("token", ["ana-token", TOKEN])
def test_a_session_holds_on_every_server_until_it_is_ended_or_expires(visit, clock, token):
    leaving, staying = visit(token), visit(token)
    copy = visit(cookies=dict(leaving.cookies))
    assert copy.get("/").is_success
    leaving.post("/sign-out")
    assert copy.get("/").status_code == 401
    clock.advance(59)
    assert staying.get("/").is_success
    clock.advance(2)
    assert staying.get("/").status_code == 401


@sqlite
def test_a_new_shared_token_ends_the_sessions_of_the_old_one(visit):
    assert visit(shared="another", cookies=dict(visit(TOKEN).cookies)).get("/").status_code == 401


@sqlite
def test_a_session_that_cannot_be_looked_up_is_a_503(visit, monkeypatch):
    async def find(self, secret):
        raise StorageError("The database is down.")

    client = visit("ana-token")
    monkeypatch.setattr(Sessions, "find", find)
    assert client.get("/").status_code == 503


@sqlite
def test_signing_in_leads_to_the_page_that_was_asked_for(visit):
    client, wanted = visit(), "/runs?scope=a%26b+%C3%A9&status=waiting"
    form = client.get(wanted)
    for token in ("a slip", "ana-token"):
        target = unescape(re.search(r'name="next" value="(.*?)"', form.text)[1])
        form = client.post("/sign-in", data={"token": token, "next": target})
    assert form.url.raw_path.decode() == wanted and "ana Sign out" in text_of(form)


def test_new_wrong_guesses_wait_longer_until_they_stop():
    now = [0]
    guesses = Guesses(lambda: now[0])
    assert [guesses.wait_for(n) for n in range(9)] == [0, 0, 0, 0.25, 0.5, 1, 2, 4, 4]
    assert [guesses.wait_for(n) for n in (0, 6)] == [0, 2]
    now[0] += 601
    assert guesses.wait_for("later") == 0


@sqlite
@pytest.mark.parametrize("by", ["form", "bearer"])
def test_a_right_token_gets_in_while_a_guess_waits(visit, monkeypatch, by):
    waiting, released, sleep = threading.Event(), threading.Event(), anyio.sleep

    async def held(seconds):
        if seconds != 0.25:
            return await sleep(seconds)
        waiting.set()
        return await anyio.to_thread.run_sync(released.wait, 60)

    def attempt(token):
        if by == "form":
            return client.post("/sign-in", data={"token": token}).status_code
        return client.get("/api/runs", headers={"Authorization": f"Bearer {token}"}).status_code

    monkeypatch.setattr(anyio, "sleep", held)
    with visit() as client, ThreadPoolExecutor(1) as guesser:
        guesses = [guesser.submit(attempt, f"guess {n}") for n in range(4)]
        assert waiting.wait(60)
        assert attempt("ana-token") == 200 and not guesses[-1].done()
        released.set()
    assert [guess.result() for guess in guesses] == [401] * 4


def test_the_token_command_prints_a_token_and_the_line_that_admits_it(tmp_path, capsys):
    assert dispatch(["token"]) == 0
    _, token, _, line = capsys.readouterr().out.splitlines()
    (tmp_path / "people.toml").write_text(f'[people.ana]\nscopes = ["a"]\n{line}')
    assert PeopleFile(tmp_path / "people.toml").by_token(token.strip()) == Person("ana", ["a"])
    assert token.strip() not in line
    assert dispatch(["token", "--json"]) == 0
    another = json.loads(capsys.readouterr().out)
    assert another["hash"] == hash_token(another["token"]) and another["hash"] not in line


OIDC = "--oidc-issuer https://127.0.0.1:1 --oidc-client-id inbox"


@pytest.mark.parametrize(
    ("options", "secret", "words"),
    [
        ("--people nowhere.toml", "", "Cannot read the people file"),
        ("--people faulty.toml", "", "faulty.toml, line 2: "),
        ("--session 0s", "", "above zero"),
        ("--session 12", "", "needs a unit"),
        ("--oidc-roles-claim groups", "s", "needs both"),
        (OIDC.replace("https", "ftp"), "s", "https:// URL"),
        (OIDC, "", "Set PURRA_OIDC_CLIENT_SECRET"),
        (OIDC, "s", "would let in everyone"),
        (f"{OIDC} --oidc-roles-claim groups", "no Authlib", "needs the 'oidc' extra"),
    ],
)
def test_faulty_options_are_refused(tmp_path, monkeypatch, capsys, options, secret, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PURRA_OIDC_CLIENT_SECRET", secret)
    (tmp_path / "faulty.toml").write_text("[people.ana]\nscopes = 1")
    if secret == "no Authlib":
        monkeypatch.delitem(sys.modules, "purra_interaction.web.sign_in.oidc", raising=False)
        monkeypatch.setitem(sys.modules, "authlib.common.errors", None)
    assert dispatch(["serve", "--port", "0", *options.split()]) == 2
    assert words in capsys.readouterr().err
