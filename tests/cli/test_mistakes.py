"""Slips that people make at the command line, and what each is told."""

from pathlib import Path

import pytest

from tests.cli.helpers import an_approval

pytestmark = pytest.mark.on("sqlite")


@pytest.mark.parametrize(
    "words", [["answer", "env=staging"], ["approve"], ["deny"], ["reconcile", "done"]]
)
def test_a_run_given_for_a_request_leads_to_the_request(purra, store, words):
    request = an_approval(store)
    said = purra(words[0], request.run_id[4:12], *words[1:]).refusal(3)
    assert f"{request.run_id} is a run" in said and f"approval {request.id}" in said
    assert store.sync.get(request.id).state == "waiting"


def test_the_inbox_is_told_of_a_run_too(attended, store):
    request = an_approval(store)
    store.sync.deny(request.id)
    assert "It waits for nobody" in attended("inbox", request.run_id, types=[]).refusal(3)


def test_an_id_of_nothing_is_still_a_missing_request(purra, question):
    assert "no request 'run_absent'" in purra("approve", "run_absent").refusal(3)


def test_a_denial_that_comes_too_late_hears_who_approved_what(purra, store):
    request = an_approval(store)
    store.sync.approve(request.id, arguments={"replicas": 3}, by="ana")
    said = purra("deny", request.id).refusal(4)
    assert "nothing was changed" in said
    assert "approved by ana: changed replicas=1 to replicas=3" in said


def test_a_long_earlier_decision_is_cut_to_one_line(purra, store):
    request = an_approval(store)
    store.sync.deny(request.id, reason="No.\n\x1b[2J" * 1000, by="ana")
    said = purra("approve", request.id).refusal(4)
    assert "denied by ana" in said and "\x1b" not in said and len(said) < 600


def test_a_decision_that_was_cancelled_is_not_said_to_stand(purra, store):
    request = an_approval(store)
    store.sync.approve(request.id)
    store.sync.cancel(request.id)
    assert "(cancelled)" in purra("deny", request.id).refusal(4)


def test_the_wrong_agent_is_refused_while_the_run_still_waits(purra):
    run_id = purra("run", "app:agent", "Go", "--json").json["run_id"]
    assert "app@1, not app@2" in purra("resume", "app:revised", run_id).refusal(4)
    assert purra("resume", "app:agent", run_id).status == 5


def a_package(**modules):
    Path("shop").mkdir()
    for name, source in {"__init__": "", **modules}.items():
        Path(f"shop/{name}.py").write_text(source)


@pytest.mark.parametrize("line", ["from shop.agents import agent", "from .agents import agent"])
def test_a_file_that_needs_its_package_is_given_its_module_name(purra, line):
    a_package(main=line, agents="from app import agent")
    assert "name it as shop.main:<agent>" in purra("run", "shop/main.py:agent", "Go").refusal(2)
    assert purra("run", "shop.main:agent", "Go").status == 5


def test_a_missing_library_is_not_blamed_on_the_package(bare):
    a_package(main="import absent")
    assert "(line 1). Fix that first" in bare("run", "shop/main.py:agent", "Go").refusal(2)


def test_a_failed_import_names_the_file_of_the_app_that_raised(bare):
    a_package(main="import shop.settings", settings="import os\n\nos.environ['ABSENT']")
    said = bare("run", "shop.main:agent", "Go").refusal(2)
    assert "KeyError: 'ABSENT' (shop/settings.py, line 3)" in said
