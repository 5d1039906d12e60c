"""The audit trail and erasure over HTTP."""

import csv
import io

import anyio
import pytest

from purra_interaction.web import Person, create_app
from tests.support.customers import serve
from tests.web.helpers import browse, client_for, problem

pytestmark = pytest.mark.on("sqlite")

ADA = {"labels": {"customer": "ada"}}


@pytest.fixture
def ids(everything):
    return {name: anyio.run(serve, everything.scoped(name), "ada", []) for name in "abc"}


def test_an_export_holds_only_the_persons_scopes(everything, ids):
    expected = [r.id for r in everything.sync.audit() if r.scope != "b"]
    with client_for(everything, ["a", "c"]) as client:
        first = client.get("/api/audit?limit=9").json()
        rest = client.get(f"/api/audit?format=csv&label=customer=ada&after={first[-1]['id']}")
        assert [r["id"] for r in [*first, *csv.DictReader(io.StringIO(rest.text))]] == expected
        assert rest.headers["content-type"] == "text/csv; charset=utf-8"
        assert client.get("/api/audit?scope=b&format=jsonl").text == ""


def test_erasing_needs_the_role_and_one_of_the_persons_scopes(everything, ids):
    def erase(body, scopes=("a", "c"), **person):
        who = Person("privacy", scopes, **{"roles": ["erase"]} | person)
        with browse(create_app(everything, authenticate=lambda request: who)) as client:
            return client.post("/api/erase", json=body)

    problem(erase(ADA | {"scope": "a"}, roles=["finance"]), 403)
    problem(erase(ADA | {"scope": "a"}, read_only=True), 403)
    problem(erase(ADA | {"scope": "b"}), 404)
    problem(erase({"run": ids["b"][2]}, ["a"]), 404)
    problem(erase(ADA), 422)
    problem(erase({"scope": "a"}), 422)
    assert len(everything.sync.list_runs()) == 9
    assert sorted(erase(ADA, ["a"]).json()["ids"]) == sorted(ids["a"])
    assert {run.scope for run in everything.sync.list_runs()} == {"b", "c"}
