"""A run's page with no script: continuing late, and asking for updates."""

import re

import pytest

from purra_interaction import Budgets, Worker
from tests.cli.helpers import a_spent_budget, an_approval, pause_on
from tests.support import Script, call, make_agent
from tests.support.gated import pay, payer
from tests.web.helpers import client_for, text_of

pytestmark = pytest.mark.on("sqlite")


def test_continue_asks_for_a_deadline_too_if_it_has_passed_since_the_failure(store, client, clock):
    agent = make_agent(store, Script("Done."))
    run = agent.sync.submit("Go", budgets=Budgets(max_model_calls=0, deadline=3600))
    Worker(agent).sync.run_until_idle()
    path = f"/runs/{run.id}"
    assert "New deadline" not in client.get(path).text
    clock.advance(3601)
    assert "Model calls to add New deadline, from now Continue" in text_of(client.get(path))
    form = {"budget": "max_model_calls", "extend": "1", "deadline": "1d"}
    client.post(f"{path}/continue", data=form)
    Worker(agent).sync.run_until_idle()
    assert run.sync.info().status == "completed"


def test_a_continue_form_that_is_sent_again_adds_nothing_after_another_failure(store, client):
    agent = make_agent(store, Script(call("absent"), "Done."))
    run = agent.sync.submit("Go", budgets=Budgets(max_model_calls=0))
    path = f"/runs/{run.id}"

    def form_after_failure():
        Worker(agent).sync.run_until_idle()
        hidden = re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', client.get(path).text)
        return dict(hidden, extend="1")

    client.post(f"{path}/continue", data=(first := form_after_failure()))
    second = form_after_failure()
    assert "nothing more was added" in text_of(client.post(f"{path}/continue", data=first))
    assert run.sync.info().budgets.max_model_calls == 1
    client.post(f"{path}/continue", data=second)
    assert run.sync.info().budgets.max_model_calls == 2


def test_a_run_that_completed_with_the_last_of_its_budget_has_no_warning(store, client):
    done = make_agent(store, Script("Done.")).sync.run("Go", budgets=Budgets(max_model_calls=1))
    page = client.get(f"/runs/{done.run_id}")
    assert "Limit on model calls 1 of 1" in text_of(page) and 'class="low"' not in page.text


@pytest.mark.parametrize("since", [-1, 0, 10**30])
def test_an_update_since_an_event_that_never_was_is_the_whole_page(store, client, since):
    run_id = make_agent(store, Script("Hello there.")).sync.run("Go").run_id
    assert "Go Hello there." in text_of(client.get(f"/runs/{run_id}?since={since}"))


def test_another_scopes_folded_steps_and_decisions_are_not_shown(everything):
    theirs, ours = everything.scoped("theirs"), everything.scoped("ours")
    run = make_agent(theirs, Script(call("absent"), "Done.")).sync.submit("Go")
    run.sync.result()
    [call_id] = [each.call_id for each in run.sync.events() if each.type == "tool_finished"]
    denied = theirs.sync.deny(an_approval(theirs).id, by="a stranger")
    ours_path = f"/runs/{an_approval(ours).run_id}?decided={denied.id}"
    for scopes, sees in ((["ours"], False), (["ours", "theirs"], True)):
        with client_for(everything, scopes) as client:
            assert client.get(f"/runs/{run.id}/steps/call-{call_id}").is_success == sees
            assert ("a stranger" in client.get(ours_path).text) == sees


def test_a_runs_page_passes_on_the_place_in_the_inbox(store, client):
    request = an_approval(store)
    path, query = f"/runs/{request.run_id}", "?inbox=kind%3Dapproval"
    page = client.get(f"/requests/{request.id}{query}").text
    addresses = re.findall(r'(?:action|data-live)="(/r[^"]*)"', page)
    assert {f"{path}{query}", f"/requests/{request.id}/approve{query}"} < set(addresses)
    assert all(address.endswith(query) for address in addresses)
    stopped = client.post(f"{path}/stop{query}", follow_redirects=False)
    assert stopped.headers["location"] == f"{path}{query}"


def test_every_page_says_what_was_decided_as_it_was_edited_and_cuts_no_number(store, client):
    edited = pause_on(store, pay("x " * 90, amount=1), payer([]))
    store.sync.approve(edited.id, arguments={"amount": 123456789})
    other = pause_on(store, pay(), payer([]), prompt="Pay " * 19 + "987654321")
    for path in ("/", f"/runs/{other.run_id}", f"/requests/{other.id}/edit"):
        page = client.get(f"{path}?decided={edited.id}")
        assert '…", amount=123456789)' in text_of(page)
        assert "9876</h1>" not in page.text


@pytest.mark.parametrize("budget", ["max_total_tokens", "max_active_time"])
def test_no_page_names_a_budget_as_a_programmer_does(store, client, budget):
    request = a_spent_budget(store, budget)
    path, too_much = f"/runs/{request.run_id}", {"budget": budget, "extend": "9" * 30}
    refusals = [client.post(f"/requests/{request.id}/approve", data=too_much)]
    pages = [client.get("/"), client.post(f"/requests/{request.id}/deny")]
    Worker(make_agent(store, Script())).sync.run_until_idle()
    refusals.append(client.post(f"{path}/continue", data=too_much))
    assert all("is too much" in text_of(page) for page in refusals)
    pages += map(client.get, (path, "/runs", "/audit"))
    assert not re.search("max_|extend:", " ".join(map(text_of, pages + refusals)))


def test_a_new_deadline_with_no_unit_is_not_taken_as_seconds(store, client):
    agent = make_agent(store, Script("Done."))
    run = agent.sync.submit("Go", budgets=Budgets(deadline=0))
    Worker(agent).sync.run_until_idle()
    page = client.post(f"/runs/{run.id}/continue", data={"budget": "deadline", "extend": "2"})
    assert "needs a unit, such as 2d" in text_of(page)
    assert run.sync.info().status == "failed"
