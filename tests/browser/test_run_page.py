"""What a run's page says: its header, its steps, and what it offers."""

import re
import subprocess
import sys
import threading
from datetime import timedelta

from playwright.sync_api import expect
from pydantic import BaseModel

from purra_interaction import (
    Agent,
    Attachment,
    Budgets,
    Compaction,
    ModelError,
    Preset,
    Prices,
    Reply,
    ToolCall,
    Usage,
    Worker,
    tool,
)
from purra_interaction.admin.inspect import location_of
from tests.browser.helpers import aside, click, phase_is, unfold
from tests.browser.runs import Speaker, holder, worked
from tests.support import Script, call, make_agent
from tests.support.gated import pay, payer

STREAMING_WORKER = """
import sys, anyio
from purra_interaction import Worker, open_store
from tests.support import Script, make_agent

async def speak(request):
    request.on_text("Half a thought")
    await anyio.sleep_forever()

with open_store(sys.argv[1], sys.argv[2]).sync as store:
    Worker(make_agent(store._target, Script(speak))).sync.run()
"""


def fail(request):
    raise RuntimeError("no credit")


def test_a_run_whose_worker_died_is_not_shown_as_streaming(page, store):
    agent = make_agent(store, Script("A whole thought"))
    page.goto(f"/runs/{aside(agent.sync.submit, 'Go').id}")
    command = [sys.executable, "-c", STREAMING_WORKER, location_of(store), store.scope]
    with subprocess.Popen(command) as worker:
        try:
            phase_is(page, "Streaming")
        finally:
            worker.kill()
    phase_is(page, "Interrupted")
    expect(page.locator(".said")).to_have_text("Half a thought Cut off")
    expect(page.locator(".live")).to_have_count(0)
    aside(Worker(agent).sync.run_until_idle)
    phase_is(page, "Completed")
    expect(page.locator(".said").last).to_have_text("A whole thought")


def test_a_refused_call_shows_what_the_model_wrote(page, start):
    refused = [call("pay", to="ana", amount="lots"), call("absent", x=1), ToolCall("pay", '{"to')]
    page.goto(start(Script(refused, "Done."), payer([])))
    phase_is(page, "Completed")
    expect(page.locator(".status")).to_have_text(["not run"] * 3)
    for line in page.locator(".call > summary").all():
        line.click()
    expect(page.locator(".arguments")).to_have_text(["to ana amount lots", "x 1", '{"to'])


def test_a_child_that_works_again_after_continue_is_not_unfinished(page, store):
    release = threading.Event()
    child = Agent(Script(call("hold"), "Held."), Preset("ops", "1"), tools=[holder(release)])
    agent = make_agent(store, Script(call("ops", task="Hold"), "Done."), child.as_tool("ops", "."))
    with worked(page, agent, budgets=Budgets(max_tool_calls=1)):
        phase_is(page, "Failed")
        expect(page.locator(".status")).to_have_text(["unfinished"])
        click(page, "Continue")
        expect(page.locator(".status")).to_have_text(["running", "running"])
        release.set()
        expect(page.locator(".status")).to_have_text(["done", "done"])


def test_working_time_grows_during_a_call_and_a_near_deadline_warns(page, store):
    agent = make_agent(store, Script(call("hold")), holder(threading.Event()))
    with worked(page, agent, budgets=Budgets(max_active_time=600, deadline=timedelta(minutes=4))):
        phase_is(page, "Running hold")
        expect(page.locator("#to-current")).to_have_text("Now: hold")
        expect(page.locator("#deadline.low")).to_contain_text("Deadline is near")
        seq = page.locator("main").get_attribute("data-seq")
        meter, took = page.locator("#max_active_time dd"), page.locator(".took")
        shown = meter.inner_text(), took.inner_text()
        expect(meter).not_to_have_text(shown[0])
        expect(took).not_to_have_text(shown[1])
        expect(page.locator("main")).to_have_attribute("data-seq", seq)


def test_a_failure_is_in_the_header_in_plain_words_with_its_time(page, store):
    costly = Reply(calls=[call("nothing")], usage=Usage(1_000_000, 0))
    agent = make_agent(store, Script(costly), prices=Prices(input=2, output=10))
    with worked(page, agent, budgets=Budgets(max_cost_usd=1.5, deadline=timedelta(days=1))):
        why = r"Failed \d+s ago\. Out of money: \$2.00 of \$1.50 used\.$"
        expect(page.locator("header #failure")).to_have_text(re.compile(why))
        assert "max_" not in page.locator("main").inner_text()
        expect(page.locator("#deadline.low")).to_have_count(0)


def test_continue_is_not_offered_once_the_conversation_has_moved_on(page, store):
    agent = make_agent(store, Script(fail))
    with worked(page, agent, conversation="c"):
        expect(page.get_by_role("button", name="Continue")).to_be_visible()
        later = aside(agent.sync.submit, "Again", conversation="c")
        page.reload()
        expect(page.get_by_role("button", name="Continue")).to_have_count(0)
        page.get_by_role("link", name="a later turn").click()
        expect(page).to_have_url(f"/runs/{later.id}")


def test_the_header_leads_to_what_waits_while_another_child_streams(page, start):
    speaker, ledger = Speaker(), []
    paying = Agent(Script(pay(), "Paid."), Preset("clerk", "1"), tools=[payer(ledger)])
    writing = Agent(Script(speaker), Preset("writer", "1"))
    both = [call("clerk", task="Pay"), call("writer", task="Write")]
    script = Script(call("submit_plan", steps=["Settle up", "Report"]), both)
    tools = paying.as_tool("clerk", "."), writing.as_tool("writer", ".")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(start(script, *tools, mode="planned"))
    speaker.say("A line.\n\n" * 60)
    phase_is(page, "Streaming")
    expect(page.locator(".status")).to_have_text(["waiting", "waiting", "running"])
    expect(page.locator("#to-current")).to_have_text("Step 1 of 2: Settle up")
    page.get_by_role("link", name="Latest step").click()
    expect(page.locator(".markdown p").last).to_be_in_viewport()
    for reachable in (page.locator("#phase"), page.get_by_role("button", name="Stop")):
        expect(reachable).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Waiting: approval for pay from clerk").click()
    expect(page.get_by_role("button", name="Allow once")).to_be_in_viewport()


def test_parked_queued_and_blocked_runs_say_what_they_wait_for(page, store):
    def refuse(request):
        raise ModelError("Slow down", kind="rate_limit", retry_after=3600)

    agent = make_agent(store, Script(refuse))
    with worked(page, agent, conversation="c"):
        phase_is(page, "Waiting for the model")
        expect(page.locator("#parked")).to_contain_text("rate-limited; next try at")
        queued = aside(agent.sync.submit, "Next", conversation="c", when_busy="queue")
        page.goto(f"/runs/{queued.id}")
        phase_is(page, "Waiting for its turn")
    old, new = (make_agent(store, Script("Done"), preset=Preset("clerk", n)) for n in "12")
    run = aside(old.sync.submit, "Go")
    aside(Worker(new).sync.run_until_idle)
    page.goto(f"/runs/{run.id}")
    phase_is(page, "Blocked")
    expect(page.locator("#blocked")).to_contain_text("No worker can continue it")


def test_attachments_a_summary_and_a_typed_result_are_shown(page, store):
    class Verdict(BaseModel):
        city: str
        cents: int

    @tool
    def scan() -> list[str | Attachment]:
        return ["x" * 4000, Attachment(b"%PDF-1.7", "application/pdf")]

    class Model:
        name, scans = "model", 0

        async def reply(self, request):
            if not request.tools:
                return Reply("Pages were scanned.")
            self.scans += 1
            done = call("final_result", city="Oslo", cents=5)
            return Reply(calls=[call("scan") if self.scans < 4 else done])

    options = {"output_type": Verdict, "compaction": Compaction(at_tokens=2000)}
    with worked(page, make_agent(store, Model(), scan, **options)):
        phase_is(page, "Completed")
        expect(page.locator(".result")).to_have_text("Result city Oslo cents 5")
        with page.expect_download() as download:
            page.get_by_role("link", name="Attached: application/pdf").first.click()
        assert download.value.path().read_bytes() == b"%PDF-1.7"
        page.locator(".summarised summary").first.click()
        expect(page.locator(".summarised").first).to_contain_text("Pages were scanned.")


def test_a_call_is_read_with_no_script(site, context, page, start):
    page.goto(start(Script(call("absent", city="Oslo"), "Done.")))
    phase_is(page, "Completed")
    signed_in = context.storage_state()
    with site[0].new_context(java_script_enabled=False, storage_state=signed_in) as plain:
        other = plain.new_page()
        other.goto(page.url)
        unfold(other, "absent")
        other.get_by_role("link", name="Input and output").click()
        expect(other.locator(".arguments")).to_have_text("city Oslo")
