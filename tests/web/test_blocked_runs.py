"""A run that no worker can continue, in the API and the inbox."""

import pytest

from purra_interaction import Preset, Worker
from tests.support import Script, make_agent

pytestmark = pytest.mark.on("sqlite")


def test_a_blocked_run_is_listed_and_shown_with_its_reason_and_fix(client, store):
    old, new = (make_agent(store, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    run = old.sync.submit("Go")
    Worker([new]).sync.run_until_idle()
    new.sync.submit("Go")

    assert [each["id"] for each in client.get("/api/runs?blocked=true").json()] == [run.id]
    assert "Blocked" in client.get("/runs").text
    for words in ("Blocked", "clerk@2", "purra check", "purra move"):
        assert words in client.get(f"/runs/{run.id}").text
