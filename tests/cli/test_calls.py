"""How a `store.call` shows in the terminal: as a call, with no agent or conversation."""

import pytest

from purra_interaction import UserInputRequired
from tests.support.gated import payer


def test_a_call_shows_as_one_and_its_hints_name_no_agent(store, purra):
    with pytest.raises(UserInputRequired) as pause:
        store.sync.call(payer([]), {"to": "a"}, key="k")
    shown = purra("show", pause.value.request_id).out
    approved = purra("approve", pause.value.request_id)
    assert "repeats it" in approved.err
    run, log = (purra(name, pause.value.run_id).out for name in ("show", "log"))
    assert "Call" in run and "started as one call: pay" in log
    for text in shown, approved.err, run:
        assert not [
            word for word in ("APP", "Prompt", "Task", "purra.call", "model's") if word in text
        ], text
