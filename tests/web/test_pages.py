"""The pages as plain HTML and forms, with no script."""

import re
from html import unescape

import pytest

from purra_interaction import (
    Agent,
    Budgets,
    ClarificationWorkflow,
    Preset,
    Prices,
    Question,
    Reply,
    RunFailed,
    Usage,
    Worker,
    tool,
)
from purra_interaction.web.pages import listing
from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, deploy, pause_on
from tests.support import Script, ask, call, make_agent
from tests.support.gated import capped_refund
from tests.web.helpers import text_of

pytestmark = pytest.mark.on("sqlite")


def rows(response):
    return re.findall(r'<tr id="(\w+)"', response.text)


def test_the_inbox_lists_what_waits_oldest_first_with_filters_and_pages(
    everything, client, monkeypatch
):
    monkeypatch.setattr(listing, "PAGE", 2)
    a, b = everything.scoped("a"), everything.scoped("b&c")
    a.sync.deny(an_approval(a).id)
    ids = [
        r.id for r in (an_approval(a), a_doubt(b), an_approval(b), an_approval(b), an_approval(b))
    ]
    assert rows(client.get("/")) == ids[:2]
    assert 'deploy(env="prod", replicas=1) Task: Ship it assistant a High risk' in text_of(
        client.get("/")
    )
    first = client.get("/?kind=approval&scope=b%26c")
    onward = re.search(r'rel="next" href="(.*?)"', first.text)[1].replace("&amp;", "&")
    assert (rows(first), rows(client.get(f"/{onward}"))) == (ids[2:4], ids[4:])
    assert "Nothing matches" in client.get("/?kind=budget").text


def test_a_question_with_no_run_has_a_page_that_lasts(store, client):
    request = store.sync.ask(Question("n", "How many?", type="integer"), expires_in=9000)
    path = f"/requests/{request.id}"
    assert "2h left" in text_of(client.get(path))
    refused = client.post(f"{path}/answer", data={"q0": "lots"})
    assert refused.status_code == 422 and 'value="lots"' in refused.text
    assert "Answered by support How many? 12" in text_of(
        client.post(f"{path}/answer", data={"q0": "12"})
    )
    agent = make_agent(store, Script("Hi."))
    run_id = ClarificationWorkflow(store).sync.resume(
        request.id, submit=lambda snapshot, key: agent.sync.submit("Go", key=key).id
    )
    assert f'href="/runs/{run_id}"' in client.get(path).text


def test_the_form_and_the_api_show_descriptions(store, client):
    described = {"eu": "<b>Frankfurt</b>"}
    request = store.sync.ask(Question("q", "Where?", choices=["eu", "us"], descriptions=described))
    assert "eu <b>Frankfurt</b> us" in text_of(client.get(f"/requests/{request.id}"))
    (question,) = client.get(f"/api/requests/{request.id}").json()["questions"]
    assert (question["choices"], question["descriptions"]) == (["eu", "us"], described)


def test_an_expired_request_says_so_and_takes_no_decision(store, client, clock):
    request = store.sync.ask(Question("n", "How many?"), expires_in=60)
    clock.advance(61)
    late = client.post(f"/requests/{request.id}/answer", data={"q0": "3"})
    assert late.status_code == 409
    assert "Nobody decided in time Your decision was not stored" in text_of(late)


def test_a_bad_edit_comes_back_beside_its_field_and_approves_nothing(store, client):
    request = an_approval(store)
    for text, fault in (("many", "is not a number"), ("1.5", "has a fraction")):
        refused = client.post(f"/requests/{request.id}/approve", data={"a0": "prod", "a1": text})
        assert refused.status_code == 422 and f'value="{text}"' in refused.text
        assert fault in re.search(r'id="\w+-a1-error">(.*)', refused.text)[1]
    both = client.post(f"/requests/{request.id}/approve", data={"a1": "2", "remember": "run"})
    assert "can only be allowed once" in both.text
    assert store.sync.get(request.id) == request


def test_the_api_also_refuses_an_edit_past_a_decimals_limit(store, client):
    request = pause_on(store, call("refund", euros="10"), capped_refund)
    edit = {"arguments": {"euros": "5000.01"}}
    refused = client.post(f"/api/requests/{request.id}/approve", json=edit)
    assert refused.json()["problems"] == {"euros": '"5000.01" must be at most 5000'}
    assert store.sync.get(request.id) == request


@pytest.mark.parametrize(
    ("steps", "shown", "typed"),
    [
        (["Look", "Ship"], "Look\nShip", "Test \r\n\r\nShip"),
        (["Look\naround"], '["Look\\naround"]', '["Test", "Ship"]'),
    ],
)
def test_a_plan_is_edited_a_step_a_line_if_it_can_be(store, client, steps, shown, typed):
    script = Script(call("submit_plan", steps=steps))
    agent = make_agent(store, script, mode="planned", approve_plans=True)
    agent.sync.submit("Go")
    Worker(agent).sync.run_until_idle()
    [request] = store.sync.list_pending()
    assert f"\n{shown}</textarea>" in unescape(client.get(f"/requests/{request.id}/edit").text)
    assert client.post(f"/requests/{request.id}/approve", data={"a0": ""}).status_code == 422
    client.post(f"/requests/{request.id}/approve", data={"a0": typed})
    assert store.sync.get(request.id).decision.arguments == {"steps": ["Test", "Ship"]}


@pytest.mark.parametrize(
    ("budget", "typed", "added", "said"),
    [
        ("max_total_tokens", "5000", 5000, "adding 5,000 to the limit on tokens"),
        ("max_active_time", "10m", 600, "adding 600s to the limit on working time"),
    ],
)
def test_a_budget_request_is_in_plain_words(store, client, budget, typed, added, said):
    request = a_spent_budget(store, budget)
    path = f"/requests/{request.id}"
    assert "Allow more?" in client.get(path).text and "max_" not in text_of(client.get(path))
    assert client.post(f"{path}/approve", data={"extend": "plenty"}).status_code == 422
    assert "Add more than 0" in client.post(f"{path}/approve", data={"extend": "0"}).text
    assert said in text_of(client.post(f"{path}/approve", data={"extend": typed}))
    assert store.sync.get(request.id).decision.extend == {budget: added}


def test_cost_is_beside_the_tokens_and_its_budget_is_extended_in_dollars(store, client):
    costly = Reply(calls=[call("nothing")], usage=Usage(1_000_000, 0))
    agent = make_agent(store, Script(costly, "Done."), prices=Prices(input=2, output=10))
    agent.sync.submit("Go", budgets=Budgets(max_cost_usd=2.5, on_exhausted="ask"))
    Worker(agent).sync.run_until_idle()
    [request] = store.sync.list_pending()
    page = client.get(f"/requests/{request.id}")
    assert "1,000,000 tokens · $2.00 Nearly out of money $2.00 of $2.50" in text_of(page)
    assert "used $2.00 of the $2.50 that it was given, which leaves too little" in text_of(page)
    offered = re.search(r'name="extend" value="(.*?)"', page.text)[1]
    allowed = client.post(f"/requests/{request.id}/approve", data={"extend": offered})
    assert "adding $2.50 to the limit on money" in text_of(allowed)


def test_the_header_has_the_turns_and_the_conversations_tokens_and_warns(store, client):
    agent = make_agent(
        store,
        Script(Reply("A", usage=Usage(1000, 0)), Reply("B", [call("absent")], Usage(800, 50))),
    )
    budgets = Budgets(max_total_tokens=1000, max_tool_calls=5)
    agent.sync.run("One", conversation="c")
    run_id = agent.sync.submit("Two", conversation="c", budgets=budgets).id
    Worker(agent).sync.run_until_idle()
    shown = text_of(client.get(f"/runs/{run_id}"))
    assert "This turn 850 tokens Conversation 1,850 tokens" in shown
    assert "Nearly out of tokens 850 of 1,000 Limit on tool calls 0 of 5" in shown
    assert "Out of tokens: 850 of 1,000 used, and the rest is too little" in shown


@pytest.mark.parametrize(("budget", "typed"), [("max_model_calls", "2"), ("deadline", "1h")])
def test_a_run_that_failed_on_a_budget_is_continued_with_more(store, client, budget, typed):
    agent = make_agent(store, Script("Hi."))
    with pytest.raises(RunFailed) as failed:
        agent.sync.run("Go", budgets=Budgets(**{budget: 0}))
    path = f"/runs/{failed.value.run_id}"
    assert f'name="budget" value="{budget}"' in client.get(path).text
    for bad in ("", "soon"):
        assert (
            client.post(f"{path}/continue", data={"budget": budget, "extend": bad}).status_code
            == 422
        )
    client.post(f"{path}/continue", data={"budget": budget, "extend": typed})
    Worker(agent).sync.run_until_idle()
    assert "Continued by support Hi." in text_of(client.get(path))


def test_children_nest_and_a_plan_shows_its_steps(store, client):
    child = Agent(Script(call("deploy", env="prod")), Preset("ops", "1"), tools=[deploy])
    script = Script(
        call("submit_plan", steps=["Look", "Ship"]),
        [call("complete_step", step=1), call("ops", task="Ship it")],
    )
    agent = make_agent(store, script, child.as_tool("ops", "Ship."), mode="planned")
    agent.sync.submit("Go")
    Worker(agent).sync.run_until_idle()
    [request] = store.sync.list_pending()
    page = client.get(f"/runs/{request.run_id}")
    assert page.url.path == f"/runs/{request.root_run_id}"
    assert "Plan 1 of 2 done Look (done) Ship ops Ship it waiting" in text_of(page)
    assert re.search(r"Agent ops deploy prod waiting .* Run deploy with", text_of(page))
    assert "submit_plan" not in page.text and "complete_step" not in page.text
    cancelled = text_of(client.post(f"/runs/{request.root_run_id}/cancel"))
    assert "deploy prod unfinished" in cancelled and "Approval Withdrawn" in cancelled


def test_long_output_is_cut_and_can_be_read_whole(store, client):
    @tool
    def read(lines: int) -> str:
        return "".join(f"<line {number}>\n" for number in range(lines))

    script = Script([call("read", lines=25), call("read", lines=50_000)], "Done.")
    page = client.get(f"/runs/{make_agent(store, script, read).sync.run('Go').run_id}")
    short, long = map(client.get, re.findall(r'href="([^"]*)">Input and output', page.text))
    assert "&lt;line" not in page.text
    assert "<summary>15 more lines</summary>" in short.text and len(long.text) < 20_000
    whole = client.get(re.search(r'href="([^"]*)">49,990 more lines', long.text)[1])
    assert whole.headers["content-type"].startswith("text/plain")
    assert whole.text == script.results[1].content


def test_invisible_characters_are_spelled_out_and_any_string_can_be_shown(everything, client):
    odd = "a\u202eb\x00c\ud800"
    store = everything.scoped(odd)
    approval = pause_on(store, call("deploy", env=odd[:-1]), deploy, prompt=odd)
    question = pause_on(store, ask(id=odd, prompt=odd, default=odd))
    for path in ("/", "/runs", f"/requests/{approval.id}", f"/requests/{question.id}"):
        assert r"a\u202eb\x00c\ud800" in client.get(path).text, path
    assert [request["scope"] for request in client.get("/api/requests").json()] == [odd, odd]


def test_a_look_at_an_unchanged_run_has_no_content(store, client, monkeypatch):
    request = an_approval(store)
    path = f"/runs/{request.run_id}"
    seq = re.search(r'data-seq="(\d+)"', client.get(path).text)[1]
    with monkeypatch.context() as patch:
        patch.setattr("purra_interaction.web.pages.runs._LONG_POLL_TIME", 0.3)
        assert client.get(f"{path}?seen={seq}").status_code == 204
    store.sync.deny(request.id)
    assert "Denied" in client.get(f"{path}?seen={seq}").text
