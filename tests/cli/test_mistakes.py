"""Slips that people make at the command line, and what each is told."""

import pytest

from tests.cli.helpers import an_approval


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
