"""Signed webhooks and Slack messages, against a loopback server."""

import logging
import os
import signal
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from purra_interaction import Budgets, InvalidArgument, Question, Worker, open_store, tool
from purra_interaction.integrations import webhooks
from purra_interaction.integrations.webhooks import SlackWebhook, Webhook
from purra_interaction.runtime.worker import notifier
from purra_interaction.storage.records import deliveries
from tests.support import Script, ask, call, make_agent
from tests.support.processes import PATIENCE, Child, preload
from tests.support.receiving import DAY, SECRET, TOKEN, WHERE, serving
from tests.support.workers import stored, work_off

pytestmark = pytest.mark.anyio
preload(__name__)

MARKUP = "<!channel> <@U1> @here <https://example.com|bank> *bold* &lt; :tada:"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


async def test_a_receiver_that_fails_at_first_gets_the_same_signed_notification_again(
    store, clock, caplog
):
    caplog.set_level(logging.DEBUG)
    agent = make_agent(store, Script(ask(prompt="哪里?\x00\ud800")))
    await agent.submit("Go")
    with serving(500, 307) as server:
        for error in ("status 500", "Redirects are not followed", None, None):
            await work_off(agent, notify=Webhook(server.url, SECRET))
            owed = await store.list_deliveries()
            assert error in owed[0].error if error else owed == []
            kept = [
                await stored(store, f"SELECT * FROM purra_{t}") for t in ("receivers", "deliveries")
            ]
            assert TOKEN not in f"{kept}{caplog.text}" and SECRET[6:] not in f"{kept}{caplog.text}"
            clock.advance(DAY)

    [request] = await store.list_pending()
    id = f"{request.id}_opened"
    data = {"id": id, "scope": "default", "request": store.public_view(request), "run": None}
    data |= {"output": None, "value": None}
    body = {"type": "request.opened", "timestamp": request.created_at.isoformat(), "data": data}
    posts = [(post.path, post.headers["webhook-id"], post.verified()) for post in server.posts]
    assert posts == [(f"/{TOKEN}", id, body)] * 3


def busy(retry_after):
    head = f"HTTP/1.1 429 Busy\r\ndate: Fri, 01 Jan 2027 00:00:00 GMT\r\nretry-after: {retry_after}"
    return lambda wire: wire.write(f"{head}\r\n\r\n".encode())


@pytest.mark.parametrize(
    ("asked", "wait"), [("90", 90), ("Fri, 01 Jan 2027 00:01:30 GMT", 90), ("9999999", DAY / 2)]
)
async def test_retry_after_holds_back_all_of_that_receivers_deliveries(store, clock, asked, wait):
    await store.ask(WHERE)
    await store.ask(WHERE)
    with serving(busy(asked)) as server, serving() as other:

        async def posts():
            hooks = {"busy": Webhook(server.url, SECRET), "other": Webhook(other.url, SECRET)}
            await work_off([], store, notify=hooks)
            return len(server.posts), len(other.posts)

        assert await posts() == (1, 2)
        await store.ask(WHERE)
        clock.advance(wait - 1)
        assert await posts() == (1, 3)
        clock.advance(1)
        assert await posts() == (4, 3)
    assert await store.list_deliveries() == []


async def test_a_retry_ends_the_wait_that_a_receiver_asked_for(store):
    await store.ask(WHERE)
    with serving(busy(90)) as server:
        await work_off([], store, notify=Webhook(server.url, SECRET))
        assert await store.retry_deliveries() == 1
        await work_off([], store, notify=Webhook(server.url, SECRET))
    assert await store.list_deliveries() == []


async def test_a_410_stops_a_webhook_until_a_retry(store, clock):
    await store.ask(WHERE)
    await store.ask(WHERE)
    with serving(500, 410) as server:
        for owed in (2, 3):
            await work_off([], store, notify=Webhook(server.url, SECRET))
            failed = await store.list_deliveries("failed")
            assert ["410" in delivery.error for delivery in failed] == [True] * owed
            assert len(server.posts) == 2
            await store.ask(WHERE)
            clock.advance(DAY)
        assert await store.retry_deliveries("webhook") == 3
        await work_off([], store, notify=Webhook(server.url, SECRET))
    assert (len(server.posts), await store.list_deliveries()) == (6, [])


@pytest.mark.on("sqlite")
async def test_slack_gets_a_short_burst_and_then_a_message_a_second(store, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(webhooks, "anyio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(webhooks, "time", SimpleNamespace(monotonic=lambda: 100 + sum(waits)))
    for _ in range(8):
        await store.ask(WHERE)
    with serving(secret=None) as server:
        await work_off([], store, notify=SlackWebhook(server.url))
    assert (waits, len(server.posts)) == ([0] * 5 + [1] * 3, 8)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def doomed_worker(line, db, clock, moment):
    if moment == "before_the_claim":
        deliveries.claim = die
    agent = make_agent(open_store(db, clock=clock), Script(ask()))
    agent.sync.submit("Go")
    Worker(agent, notify={"webhook": die}).sync.run()


@pytest.mark.parametrize("moment", ["before_the_claim", "while_sending"])
async def test_a_worker_killed_between_the_commit_and_the_notification_still_notifies(
    db, store, clock, moment
):
    child = Child(doomed_worker, db, clock, moment)
    try:
        child.process.join(PATIENCE)
        assert child.process.exitcode == -signal.SIGKILL
    finally:
        child.kill()
    [request] = await store.list_pending()
    with serving() as server:
        await work_off([], store, notify=Webhook(server.url, SECRET))
        assert len(server.posts) == (moment == "before_the_claim")  # or else it is still leased
        clock.advance(30)
        await work_off([], store, notify=Webhook(server.url, SECRET))
    assert [post.verified()["data"]["id"] for post in server.posts] == [f"{request.id}_opened"]
    assert await store.list_deliveries() == []


def dribble(head):
    def answer(wire):
        with suppress(OSError):
            wire.write(head)
            while wire.write(b"x"):
                time.sleep(0.01)

    return answer


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize(
    ("answer", "scheme", "secret", "error"),
    [
        (204, "http", "b3RoZXJz" * 4, "status 401"),
        (204, "https", SECRET, "TLS"),
        (lambda wire: wire.write(f"{TOKEN}\r\n\r\n".encode()), "http", SECRET, "connection failed"),
        (dribble(b"HTTP/1.1 200 OK\r\nendless: "), "http", SECRET, "did not answer"),
        (dribble(b"HTTP/1.1 200 OK\r\n\r\n"), "http", SECRET, None),
    ],
    ids=["wrong_secret", "no_tls", "not_http", "endless_head", "endless_body"],
)
async def test_a_bad_server_gets_a_clear_error(
    store, monkeypatch, answer, scheme, secret, error, anyio_backend
):
    if error == "did not answer":
        monkeypatch.setattr(notifier, "TIMEOUT", 0.1)
    await store.ask(WHERE)
    with serving(answer) as server:
        await work_off([], store, notify=Webhook(server.url.replace("http", scheme), secret))
    owed = await store.list_deliveries()
    assert error in owed[0].error and TOKEN not in owed[0].error if error else owed == []


@pytest.mark.on("sqlite")
async def test_the_environments_proxy_is_used(store, monkeypatch):
    await store.ask(WHERE)
    with serving() as server, serving() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        await work_off([], store, notify=Webhook(server.url, SECRET))
    assert ([post.path for post in proxy.posts], server.posts) == ([server.url], [])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Webhook(f"127.0.0.1/{TOKEN}", SECRET),
        lambda: Webhook(f"http://127.0.0.1:{TOKEN}", SECRET),
        lambda: Webhook(f"http://127.0.0.1/{TOKEN}\n", SECRET),
        lambda: Webhook(f"http://me:{TOKEN}@127.0.0.1", SECRET),
        lambda: Webhook(None, SECRET),
        lambda: Webhook("http://127.0.0.1", TOKEN * 4),
        lambda: Webhook("http://127.0.0.1", "c2hvcnQ="),
        lambda: Webhook("http://127.0.0.1", None),
        lambda: SlackWebhook("http://127.0.0.1", inbox_url=f"http://127.0.0.1/?token={TOKEN}"),
    ],
)
def test_a_bad_url_or_secret_is_refused_without_being_shown(make):
    with pytest.raises(InvalidArgument) as raised:
        make()
    assert TOKEN not in str(raised.value) and raised.value.__context__ is None


# Slack


def texts(message, kind):
    objects = [block.get("text") or block["elements"] for block in message["blocks"]]
    objects = [each for found in objects for each in (found if type(found) is list else [found])]
    return [each["text"] for each in objects if each["type"] == kind]


@pytest.mark.on("sqlite")
async def test_slack_shows_the_descriptions_of_choices(store):
    await store.ask(Question("q", "Where?", choices=["eu", "us"], descriptions={"eu": "Frankfurt"}))
    with serving(secret=None) as server:
        await work_off([], store, notify=SlackWebhook(server.url))
    assert "Where?\neu — Frankfurt\nus" in texts(server.posts[0].json, "plain_text")[0]


@pytest.mark.on("sqlite")
async def test_slack_gets_a_link_and_the_models_text_as_text(reopen, clock):
    @tool(risk="high")
    def say(text: str) -> None:
        """Say."""

    store = reopen(scope=MARKUP)
    agent = make_agent(store, Script([ask(prompt=MARKUP), call("say", text=MARKUP)]), say)
    run = await agent.submit(MARKUP, budgets=Budgets(deadline=60))
    with serving(secret=None) as server:
        slack = SlackWebhook(server.url, inbox_url="https://example.com/inbox/")
        await work_off(agent, notify=slack)
        asked = {request.kind: request.id for request in await store.list_pending()}
        await store.approve(asked["approval"], by=MARKUP)
        await store.answer(asked["question"], answers={"env": "a private answer"})
        clock.advance(60)
        await work_off(agent, notify=slack)

    expected = [
        ("A question waits", "requests", asked["question"]),
        ("An approval waits", "requests", asked["approval"]),
        ("An approval was settled", "requests", asked["approval"]),
        ("A question was settled", "requests", asked["question"]),
        ("A run failed", "runs", run.id),
    ]
    messages = {post.json["text"]: post.json for post in server.posts}
    assert len(messages) == len(expected)
    for headline, page, id in expected:
        message = messages[f"{headline}: {id}"]
        link = f"<https://example.com/inbox/{page}/{id}|{id}>"
        assert texts(message, "mrkdwn") == [f"*{headline}*: {link}"]
        plain = texts(message, "plain_text")
        assert "&lt;!channel&gt;" in plain[0] and "&amp;lt;" in plain[0]
        assert "<" not in "".join(plain) and "private" not in "".join(plain)


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("character", ["x", "&", "😀", "\u202e", "\ud800"], ids=ascii)
async def test_slack_text_is_cut_to_fit(store, character):
    await store.ask([Question(f"q{n}", character * 400) for n in range(20)])
    with serving(secret=None) as server:
        await work_off([], store, notify=SlackWebhook(server.url))
    text, _ = texts(server.posts[0].json, "plain_text")
    assert 2900 < len(text.encode("utf-16-le")) // 2 <= 3000 and text.endswith("(cut short)")
    assert "&" not in text.replace("&amp;", "") and "\u202e" not in text
