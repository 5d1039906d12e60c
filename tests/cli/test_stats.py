"""`purra stats`, and the metrics that a worker serves."""

import re
import socket

import httpx2
import pytest

from purra_interaction import Question
from purra_interaction.admin.people import hash_token
from purra_interaction.cli.commands import worker
from tests.support import Script, make_agent

pytestmark = pytest.mark.on("sqlite")


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("PURRA_TOKEN", raising=False)


def test_stats_are_shown_in_words_and_as_json(purra, store, question):
    shown = " ".join(purra("stats").out.split())
    assert "Waiting requests 1 (question 1)" in shown and "Runs 1 (waiting 1)" in shown
    assert re.search(r"for a person \d+[smhd] .* for a worker none", shown)
    assert purra("stats", "--json").json["requests"]["question"] == 1
    elsewhere = purra("stats", "--json", "--scope", "other").json
    assert (elsewhere["runs"]["waiting"], elsewhere["oldest_waiting_age"]) == (0, None)


def test_a_worker_serves_metrics_on_loopback_to_those_with_a_token(
    purra, store, reopen, tmp_path, capsys, monkeypatch
):
    (tmp_path / "people.toml").write_text(
        f'[people.monitor]\nscopes = ["default"]\ntoken = "{hash_token("secret")}"\n'
    )
    reopen(scope="other").sync.ask(Question("env", "Where?"))
    responses = []

    def scrape(request):
        [url] = re.findall(r"http://127\.0\.0\.1:\d+/metrics", capsys.readouterr().err)
        for headers in ({}, {"Authorization": "Bearer secret"}):
            responses.append(httpx2.get(url, headers=headers, trust_env=False))
        return "Done"

    agent = make_agent(store, Script(scrape))
    agent.sync.submit("Go")
    monkeypatch.setattr(worker, "load_agent", lambda spec: agent)
    options = "--until-idle", "--metrics-port", "0", "--people", "people.toml"
    assert purra("worker", "app:agent", *options).status == 0
    assert [response.status_code for response in responses] == [401, 200]
    assert 'purra_runs{status="running"} 1.0' in responses[1].text
    assert 'purra_waiting_requests{kind="question"} 0.0' in responses[1].text


def test_a_worker_that_cannot_serve_metrics_says_why(purra, monkeypatch):
    def refusal(*options):
        return purra("worker", "app:agent", "--until-idle", *options).refusal(2)

    assert "PURRA_TOKEN" in refusal("--metrics-port", "0")
    assert "need --metrics-port" in refusal("--metrics-host", "127.0.0.1")
    monkeypatch.setenv("PURRA_TOKEN", "a-token-for-the-tests")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "or --metrics-port" in refusal("--metrics-port", str(taken.getsockname()[1]))
