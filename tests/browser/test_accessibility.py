"""axe-core finds no serious or critical fault on any page, light or dark."""

from datetime import date
from decimal import Decimal
from typing import Literal

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from purra_interaction import Agent, Approval, Budgets, Preset, Question, Reply, Worker, tool
from tests.browser.helpers import aside, click
from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, deploy, pause_on
from tests.support import Script, call, make_agent

MARKDOWN = """# Findings

| Order | Euros |
|---|--:|
| A7 | 150 |

1. See [the order](https://example.com/a7), and `code`.

> Quoted

```
{}
```
""".format("wide " * 80)
# To preload, axe would copy the style sheets inline, which the content policy forbids.
OPTIONS = {"resultTypes": ["violations"], "preload": False}
QUESTIONS = [
    Question("note", "Note?"),
    Question("env", "Where?", choices=["eu", "us"], allow_other=True, descriptions={"eu": "Near"}),
    Question("zones", "Zones?", type="multi", choices=["a", "b"], allow_other=True),
    Question("go", "Now?", type="boolean"),
    Question("n", "How many?", type="integer"),
    Question("day", "Day?", type="date", required=False),
]


@tool(risk="medium", needs_approval=Approval(summary="A refund"))
def refund(euros: Decimal, day: date, to: Literal["card", "bank"], now: bool, tags: list[str]):
    """Refund."""


def a_long_run(store):
    child = Agent(Script(call("deploy", env="prod")), Preset("ops", "1"), tools=[deploy])
    script = Script(
        call("submit_plan", steps=["Look", "Ship"]),
        Reply(MARKDOWN, [call("complete_step", step=1), call("missing")]),
        call("ops", task="Ship it"),
    )
    agent = make_agent(store, script, child.as_tool("ops", "Ship."), mode="planned")
    run = agent.sync.submit("Go", budgets=Budgets(max_model_calls=5, deadline=900))
    Worker(agent).sync.run_until_idle()
    return run.id


def populated(store):
    """The address of each kind of page. The last two have a form to send."""
    for name in "ab":
        granted = an_approval(store, name)
    store.sync.approve(granted.id, remember="always", by="support")
    step = call("refund", euros="1.50", day="2030-01-02", to="card", now=True, tags=["a"])
    approval = pause_on(store, step, refund, labels={"order": "A7"})
    failing = make_agent(store, Script(lambda request: 1 / 0), preset=Preset("failing", "1"))
    failed = failing.sync.submit("Go")
    Worker(failing).sync.run_until_idle()
    return [
        *(f"/requests/{r.id}" for r in (approval, a_doubt(store), a_spent_budget(store))),
        *(f"/runs/{id}" for id in (a_long_run(store), failed.id)),
        f"/requests/{approval.id}/edit",
        f"/?decided={granted.id}",
        *("/?label=a=b", "/?since=soon", "/runs", "/grants", "/overview", "/audit"),
        *("/sign-in?token=wrong", "/runs/run_missing"),
        f"/requests/{store.sync.ask(QUESTIONS).id}",
        f"/review?id={approval.id}&id={granted.id}",
    ]


def test_no_page_has_a_serious_fault(page, store):
    axe, faults = Axe(), []

    def check(name):
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        # Between the two, only colours and the layout differ.
        for scheme, width in (("light", 1100), ("dark", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            found = axe.run(page, options=OPTIONS).response["violations"]
            faults.extend(
                (name, scheme, fault["id"], node["html"], node["failureSummary"])
                for fault in found
                for node in fault["nodes"]
                if node["impact"] in ("serious", "critical")
            )

    *paths, questions, review = aside(populated, store)
    for path in paths:
        page.goto(path)
        check(path)
    page.goto(questions)
    click(page, "Send answers")
    expect(page.locator("[aria-invalid]").first).to_be_visible()
    check("questions with errors")
    page.goto(review)
    check("review")
    click(page, "Allow each ticked call once")
    expect(page.locator("h1")).to_contain_text("Outcomes")
    check("outcomes")
    assert faults == []
