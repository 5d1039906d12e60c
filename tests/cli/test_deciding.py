import pytest

from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, deploy, pause_on
from tests.support import Script, call, make_agent
from tests.support.gated import capped_refund

pytestmark = pytest.mark.on("sqlite")


def test_an_approval_names_the_call_and_can_be_repeated(purra, store):
    request = an_approval(store)
    done = purra("approve", request.id, "--revision", "1")
    assert "approved by ops" in done.out and 'deploy(env="prod", replicas=1)' in done.out
    assert "already approved" in purra("approve", request.id).out
    purra("approve", request.id, "--arguments", '{"env": "test"}').refusal(4)


def test_an_edit_past_a_decimals_limit_is_refused(purra, store):
    request = pause_on(store, call("refund", euros="10"), capped_refund)
    refused = purra("approve", request.id, "--arguments", '{"euros": "5000.01"}')
    assert "must be at most 5000" in refused.refusal(2)
    assert store.sync.get(request.id) == request


def test_edited_arguments_are_the_ones_that_run(purra, store):
    request, model = an_approval(store), Script("", "Done.")
    purra("approve", request.id, "--arguments", '{"env": "test"}')
    store.sync.resume(make_agent(store, model, deploy), request.id).sync.result()
    assert model.results[0].content.endswith("deployed to test")


def test_a_second_edit_is_refused_rather_than_put_in_place_of_the_first(purra, store):
    request, edits = an_approval(store), ["--arguments", '{"env": "test"}', "--arguments", "{}"]
    assert "one object" in purra("approve", request.id, *edits).refusal(2)
    assert store.sync.get(request.id).state == "waiting"


@pytest.mark.parametrize(
    ("name", "flags", "added"),
    [
        ("max_model_calls", [], 1),
        ("max_model_calls", ["--extend", "5000"], 5000),
        ("max_active_time", ["--extend", "10m"], 600),
    ],
)
def test_a_budget_is_extended_in_its_own_unit(purra, store, name, flags, added):
    done = purra("approve", a_spent_budget(store, name).id, *flags, "--json")
    assert done.json["decision"]["extend"] == {name: added}


@pytest.mark.parametrize(("outcome", "result"), [("done", "ch_1"), ("retry", None), ("fail", "no")])
def test_a_reconciliation_keeps_its_outcome_and_result(purra, store, outcome, result):
    flags = ["--result", result] if result else []
    decision = purra("reconcile", a_doubt(store).id, outcome, *flags, "--json").json["decision"]
    assert (decision["outcome"], decision["result"]) == (outcome, result)


def test_a_bad_decision_gets_one_line_and_changes_nothing(purra, store):
    before = approval, budget, doubt = [an_approval(store), a_spent_budget(store), a_doubt(store)]
    for verb, request, flags, status, cause in [
        ("approve", approval, ["--arguments", "env=test"], 2, 'such as {"env": "prod"}'),
        ("approve", approval, ["--arguments", ""], 2, "empty"),
        ("approve", approval, ["--arguments", "null"], 2, "not an object"),
        ("approve", approval, ["--arguments", '{"replicas": "many"}'], 2, "replicas"),
        ("approve", approval, ["--arguments", '{"enw": "test"}'], 2, "enw"),
        ("approve", approval, ["--arguments", '{"env": "x"}', "--remember", "run"], 2, "once"),
        ("approve", approval, ["--remember", "ever"], 2, "always"),
        ("approve", approval, ["--extend", "5"], 2, "budget"),
        ("approve", approval, ["--revision", "2"], 4, "revision"),
        ("approve", budget, ["--extend", "10m"], 2, "--extend"),
        ("approve", budget, ["--extend", ""], 2, "--extend"),
        ("approve", budget, ["--extend", "0"], 2, "more than 0"),
        ("approve", doubt, [], 4, "use reconcile"),
        ("reconcile", doubt, [], 2, "retry"),
        ("reconcile", doubt, ["retry", "--result", "x"], 2, "its own result"),
        ("reconcile", approval, ["done"], 4, "use approve"),
    ]:
        assert cause in purra(verb, request.id, *flags).refusal(status)
    assert store.sync.list_pending() == before


def test_a_grant_is_listed_and_holds_until_it_is_revoked(purra, store):
    purra("approve", an_approval(store).id, "--remember", "always")
    [grant] = purra("grants", "--json").json
    assert purra("grants").out.split()[-4:] == ["ops", "default", "assistant", "deploy"]
    result = make_agent(store, Script(call("deploy", env="x"), "Done."), deploy).sync.run("Again")
    assert f"allowed by {grant['id']}" in purra("log", result.run_id).out

    assert "which grant" in purra("grants", "revoke").refusal(2)
    assert "revoke" in purra("grants", grant["id"]).refusal(2)
    purra("grants", "revoke", grant["id"], "--scope", "other").refusal(3)
    assert purra("grants", "revoke", grant["id"][6:11], "--json").json == grant
    assert "No grants" in purra("grants").err
    assert an_approval(store).state == "waiting"
