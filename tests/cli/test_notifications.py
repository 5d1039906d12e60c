import os

import pytest

from tests.support.receiving import SECRET, TOKEN, serving

pytestmark = pytest.mark.on("sqlite")

WORK = ("worker", "--until-idle")


@pytest.fixture(autouse=True)
def plain_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith("PURRA_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def clock():
    """The commands are on the real one."""


@pytest.mark.on("sqlite", "postgres")
def test_a_failed_webhook_is_listed_retried_and_forgotten(purra, question, monkeypatch):
    monkeypatch.setenv("PURRA_WEBHOOK_SECRET", SECRET)
    with serving(503) as server:
        worked = purra(*WORK, "app:agent", "--webhook", server.url)
        listed = purra("notifications")
        assert "status 503" in worked.err and TOKEN not in f"{worked}{listed}"
        assert f"{question.id}_opened" in listed.out and "status 503" in listed.out
        assert "notifications retry" in listed.err
        assert purra("notifications", "--state", "failed", "--json").json == []
        assert "Nothing has failed" in purra("notifications", "retry", "slack").out
        assert purra("notifications", "retry", "--json").json == {"retried": 1}
        purra(*WORK, "--webhook", server.url)
    assert len(server.posts) == 2 and "No undelivered" in purra("notifications").err

    purra("deny", question.id)
    assert [owed["type"] for owed in purra("notifications", "--json").json] == ["request.settled"]
    assert "scope" in purra("notifications", "forget", "webhook", "--scope", "a").refusal(3)
    assert purra("notifications", "forget", "webhook").status == 0
    assert purra("notifications", "--json").json == []


def test_slack_is_set_up_from_the_environment(purra, question, monkeypatch):
    with serving(secret=None) as server:
        monkeypatch.setenv("PURRA_SLACK_URL", server.url)
        monkeypatch.setenv("PURRA_INBOX_URL", "https://example.com")
        assert purra(*WORK).status == 0
    assert f"<https://example.com/requests/{question.id}|".encode() in server.posts[0].body


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*WORK], "Name an APP"),
        ([*WORK, "--webhook", f"http://127.0.0.1/{TOKEN}"], "PURRA_WEBHOOK_SECRET"),
        ([*WORK, "--slack", TOKEN], "not valid"),
        ([*WORK, "--slack", TOKEN, "--slack", TOKEN], "once"),
        ([*WORK, "app:agent", "--inbox-url", "http://127.0.0.1"], "--slack"),
        ([*WORK, "--receiver", "app"], "module:function"),
        ([*WORK, "--receiver", "app:absent"], "top-level function"),
        ([*WORK, "--receiver", "app:agent"], "of type Agent"),
        (["notifications", "forget"], "Name the receiver"),
        (["notifications", "retry", "--state", "failed"], "for listing"),
    ],
)
def test_bad_usage_gets_one_line_that_shows_no_url(purra, arguments, cause):
    message = purra(*arguments).refusal(2)
    assert cause in message and TOKEN not in message


def test_a_worker_sends_only_the_types_that_are_chosen(purra, question):
    with serving(secret=None) as server:
        chosen = (*WORK, "--slack", server.url, "--notify", "run.cancelled,run.completed")
        purra(*chosen)
        purra("cancel", question.run_id)
        purra(*chosen)
        assert "run.blocked" in purra(*chosen, "--notify", "run.done").refusal(2)
    assert [post.json["text"] for post in server.posts] == [
        f"A run was cancelled: {question.run_id}"
    ]


OWN_RECEIVERS = """
from purra_interaction import Receiver

def plain(notification):
    print("plain got", notification.type)

async def choosy(notification):
    print("choosy got", notification.type)

cancellations = Receiver(choosy, types=["run.cancelled"])
"""


def test_a_worker_notifies_the_apps_own_functions(purra, question, tmp_path):
    (file := tmp_path / "own_receivers.py").write_text(OWN_RECEIVERS)
    work = (*WORK, "--receiver", f"{file}:plain", "--receiver", f"{file}:cancellations")
    printed = purra(*work).err
    purra("cancel", question.run_id)
    printed += purra(*work).err

    assert [line for line in printed.splitlines() if " got " in line] == [
        "plain got request.opened",
        "choosy got run.cancelled",
    ]
