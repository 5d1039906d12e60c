"""`purra serve` with Slack, against one on loopback."""

import signal
import subprocess

import httpx
import pytest

from purra_interaction import Question, open_store
from purra_interaction.cli.app import dispatch
from tests.cli.helpers import PURRA
from tests.support import slack as loopback
from tests.support.processes import PATIENCE, until
from tests.support.slack import APP_TOKEN, BOT_TOKEN, CHANNEL, SECRET, signed, words

PEOPLE = '[people.ana]\nscopes = ["*"]\nroles = ["legal"]\nslack = "U024BE7LH"\n'
SERVE = ["serve", "--port", "0", "--db", "purra.db", "--slack-channel", CHANNEL]


@pytest.fixture
def slack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.toml").write_text(PEOPLE)
    loopback.without_proxies(monkeypatch)
    with loopback.running() as slack:
        monkeypatch.setenv("PURRA_SLACK_API_URL", slack.url)
        yield slack


def test_serve_takes_clicks_by_signed_http_and_by_socket_mode(slack, monkeypatch):
    secrets = {"BOT_TOKEN": BOT_TOKEN, "APP_TOKEN": APP_TOKEN, "SIGNING_SECRET": SECRET}
    for name, value in secrets.items():
        monkeypatch.setenv(f"PURRA_SLACK_{name}", value)
    command = [*PURRA, *SERVE, "--people", "people.toml", "--inbox-url", "https://example.com"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with open_store("purra.db").sync as store, subprocess.Popen(command, **pipes) as server:
        try:
            id = store.ask(Question("env", "Where?"), to="legal").id
            url = server.stdout.readline().split()[1] + "slack/interactions"
            until(lambda: slack.messages)
            click = slack.click("U024BE7LH", "answer")
            assert httpx.post(url, **signed(click, secret="another")).status_code == 401
            assert httpx.post(url, **signed(click)).status_code == 200
            answer = slack.submission("U024BE7LH", q0={"value": "here"})
            slack.over_socket(slack.sockets.get(timeout=PATIENCE), answer)
            assert store.get(id).answers == {"env": "here"}
            until(lambda: "answered by ana" in words(slack.message))
            assert f"https://example.com/requests/{id}" in words(slack.message)
            server.send_signal(signal.SIGTERM)
            printed = server.communicate(timeout=PATIENCE)[0]
        finally:
            server.kill()
    assert server.returncode == 0, printed
    assert not any(word in printed for word in ("Traceback", *secrets.values())), printed


def test_each_missing_setting_is_named_before_anything_starts(slack, tmp_path, monkeypatch, capsys):
    def refusal(*options):
        assert dispatch([*SERVE, *options]) != 0
        return capsys.readouterr().err

    assert "--people" in refusal()
    assert "PURRA_SLACK_BOT_TOKEN" in refusal("--people", "people.toml")
    monkeypatch.setenv("PURRA_SLACK_BOT_TOKEN", BOT_TOKEN)
    assert "PURRA_SLACK_SIGNING_SECRET" in refusal("--people", "people.toml")
    assert not (tmp_path / "purra.db").exists()
