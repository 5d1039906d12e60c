"""A run that no worker can continue says so, and says what to do."""

import pytest

from purra_interaction import Preset, Worker
from tests.support import Script, make_agent

pytestmark = pytest.mark.on("sqlite")


def test_a_blocked_run_is_listed_and_shown_with_its_reason_and_fix(purra, store):
    old, new = (make_agent(store, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    run = old.sync.submit("Go")
    Worker([new]).sync.run_until_idle()
    new.sync.submit("Go")

    assert [each["id"] for each in purra("runs", "--blocked", "--json").json] == [run.id]
    assert "blocked" in purra("runs").out
    for command in ("show", "log"):
        shown = purra(command, run.id)
        for words in ("blocked", "clerk@2", " check APP", " move APP"):
            assert words in shown.out + shown.err
