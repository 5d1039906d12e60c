"""`purra audit` and `purra erase`."""

import csv
import io
import json

import anyio
import pytest

from purra_interaction import Question
from purra_interaction.cli.commands import audit
from tests.support.customers import serve

pytestmark = pytest.mark.on("sqlite")

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\n=1", "＝1", "\t1"]


def test_an_export_has_every_page_and_only_its_scope(purra, store, reopen, monkeypatch):
    monkeypatch.setattr(audit, "_PAGE", 2)
    anyio.run(serve, store, "ada", [])
    anyio.run(serve, reopen(scope="theirs"), "grace", [])
    ids = [record.id for record in store.sync.audit()]
    for only in (["--scope", "default"], ["--label", "customer=ada"]):
        assert [json.loads(line)["id"] for line in purra("audit", *only).out.splitlines()] == ids
        table = purra("audit", "--format", "csv", *only).out
        assert [row["id"] for row in csv.DictReader(io.StringIO(table))] == ids
        assert "grace" not in table


def test_text_that_begins_like_a_formula_stays_text(purra, store):
    for text in [*FORMULAS, 'a;=1,"b"\x1b[0m\ud800']:
        asked = store.sync.ask(Question("why", "Why?"))
        store.sync.deny(asked.id, reason=text, by=text.strip() if text in FORMULAS[:4] else "u")
    *rows, odd = csv.DictReader(io.StringIO(purra("audit", "--format", "csv").out))
    assert [row["reason"] for row in rows] == [f"'{t.strip()}" for t in FORMULAS[:-1]] + ["1"]
    assert [row["by"] for row in rows[:4]] == [f"'{text}" for text in FORMULAS[:4]]
    assert odd["reason"] == 'a;=1,"b"\\x1b[0m\\ud800'
    exact = json.loads(purra("audit").out.splitlines()[-1])
    assert exact["reason"] == 'a;=1,"b"\x1b[0m\ud800'


def test_erase_asks_first_and_takes_only_what_it_listed(purra, attended, store):
    ids, only = anyio.run(serve, store, "ada", []), ("--label", "customer=ada")
    assert purra("erase").status == 2 and "--yes" in purra("erase", *only).err
    assert sorted(json.loads(purra("erase", *only, "--dry-run", "--json").out)["ids"]) == sorted(
        ids
    )
    assert attended("erase", *only, types=[""]).status == 1
    assert len(store.sync.list_runs()) == 3

    def meanwhile():
        store.sync.cancel(store.sync.ask(Question("a", "?"), labels={"customer": "ada"}).id)
        return "yes"

    titles = {run.id: run.title for run in store.sync.list_runs()}
    done = attended("erase", *only, "--by", "privacy", types=[meanwhile])
    assert "Erased 3 runs and 1 question." in done.out
    assert all(f"{id}  {title}" in done.err for id, title in titles.items())
    [late] = store.sync.list_requests()
    assert purra("erase", "--run", late.id, "--yes").status == 0
    assert [r.by for r in store.sync.audit() if r.type == "erasure"] == ["privacy"] * 4 + ["ops"]


@pytest.mark.parametrize("option", ["--run", "--conversation"])
def test_erase_does_not_drop_the_first_of_two_values(purra, store, option):
    assert "once" in purra("erase", option, "a", option, "b", "--yes").refusal(2)
