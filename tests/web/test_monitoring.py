"""Stats and metrics over HTTP, and in an app's own registry."""

import sys

import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from purra_interaction import Question, integrations
from purra_interaction.integrations.prometheus import StatsCollector
from purra_interaction.web.server import metrics_app
from purra_interaction.web.sign_in.settings import Shared, SignIn
from tests.support import Script, make_agent
from tests.web.helpers import BEARER, TOKEN, browse, client_for, problem


def scraped(response):
    """The samples that are not zero."""
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    families = text_string_to_metric_families(response.text)
    samples = [sample for family in families for sample in family.samples]
    assert len(samples) == 17
    return {" ".join([s.name, *s.labels.values()]): s.value for s in samples if s.value}


@pytest.fixture
def tenants(everything, clock):
    """The scopes a, b and c each have a request and a ready run, 30, 20 and 10 seconds old."""
    for name in "abc":
        everything.scoped(name).sync.ask(Question("env", "Where?"))
        make_agent(everything.scoped(name), Script()).sync.submit("Go")
        clock.advance(10)


def test_a_person_gets_the_totals_of_their_own_scopes(everything, tenants):
    with client_for(everything, ["b", "c"]) as client:
        for query, count, age in (("", 2, 20), ("?scope=c", 1, 10)):
            stats = client.get(f"/api/stats{query}").json()
            assert (stats["requests"]["question"], stats["oldest_waiting_age"]) == (count, age)
            assert scraped(client.get(f"/metrics{query}")) == {
                "purra_waiting_requests question": count,
                "purra_runs ready": count,
                "purra_oldest_waiting_age_seconds": age,
                "purra_oldest_ready_age_seconds": age,
            }
        assert scraped(client.get("/metrics?scope=a")) == {}
        assert client.get("/api/stats?scope=a").json()["oldest_waiting_age"] is None


@pytest.mark.on("sqlite")
def test_a_workers_server_needs_a_token_and_has_no_inbox(everything, tenants):
    app = metrics_app(everything, SignIn(Shared(TOKEN, "metrics")))
    with browse(app, Host="pod-7:9400") as client:
        assert problem(client.get("/metrics"), 401) == "unauthorized"
        assert scraped(client.get("/metrics", headers=BEARER))["purra_runs ready"] == 3
        for path in ("/", "/api/requests", "/sign-in"):
            assert client.get(path, headers=BEARER).status_code == 404


@pytest.mark.on("sqlite")
def test_without_the_extra_only_the_metrics_are_refused(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    monkeypatch.delitem(sys.modules, "purra_interaction.integrations.prometheus")
    monkeypatch.delattr(integrations, "prometheus")
    refused = client.get("/metrics")
    assert problem(refused, 501) and "'metrics' extra" in refused.json()["detail"]
    assert client.get("/api/stats").status_code == 200


def test_a_collector_reads_its_store_at_each_scrape(everything, tenants):
    registry, store = CollectorRegistry(), everything.scoped("a")
    registry.register(StatsCollector(store))
    for count in (1, 2):
        assert registry.get_sample_value("purra_waiting_requests", {"kind": "question"}) == count
        store.sync.ask(Question("env", "Where?"))
