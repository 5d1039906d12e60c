"""What an executor reads when someone else appends to its journal."""

import anyio
import pytest

from purra_interaction import tool
from purra_interaction.admin.upkeep import check
from purra_interaction.domain.journal.entries import Finished
from purra_interaction.runtime.executor.runner import Runner
from purra_interaction.storage.operations import leases
from tests.support import Script, call, make_agent
from tests.support.workers import PATIENCE

pytestmark = pytest.mark.anyio


async def test_an_approval_in_mid_round_is_acted_on_without_reading_the_whole_tree(
    store, clock, monkeypatch
):
    paid, whole_reads, snapshot = anyio.Event(), [], leases.snapshot

    def counted(tx, scope, run_id):
        whole_reads.append(run_id)
        return snapshot(tx, scope, run_id)

    @tool(risk="high")
    async def pay():
        paid.set()

    @tool
    async def approve():
        monkeypatch.setattr(leases, "snapshot", counted)
        clock.advance(1)
        await store.approve((await store.list_pending())[0].id)
        await paid.wait()

    agent = make_agent(store, Script([call("pay"), call("approve")], "Done"), pay, approve)
    assert (await agent.run("Go")).output == "Done"
    assert whole_reads == [] and await check(store) == []


async def test_a_draft_that_was_refused_is_not_built_on(store, monkeypatch):
    """The other writer appends as many entries as the draft has, so the lengths agree."""
    ledger, commit = [], Runner.commit

    async def after_an_approval(self, draft):
        if [type(entry) for entry in draft.entries] == [Finished] and not ledger:
            await store.approve((await store.list_pending())[0].id)
        return await commit(self, draft)

    @tool(risk="high")
    async def pay():
        ledger.append("paid")
        paid.set()

    @tool
    async def slow():
        await paid.wait()

    paid, quick = anyio.Event(), tool(name="quick")(lambda: "done")
    monkeypatch.setattr(Runner, "commit", after_an_approval)
    model = Script([call("pay"), call("quick"), call("slow")], "Done")
    with anyio.fail_after(PATIENCE):
        await make_agent(store, model, pay, quick, slow).run("Go")
    assert ledger == ["paid"] and await check(store) == []
