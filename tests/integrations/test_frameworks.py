"""The examples for LangGraph, pydantic-ai and FastAPI, run on those frameworks."""

import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from purra_interaction import Conflict, RequestClosed, SubmitUncertain
from tests.support.processes import PATIENCE, until

EXAMPLES = Path(__file__).parents[2] / "examples"
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
# The answers that each example needs before it pays.
ANSWERS = {
    "pydantic_ai_inbox": [{"call1": True}],
}
PAID = "Refunded 40 on order 17"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads an example afresh. Two loads share only their files, as two processes would."""
    monkeypatch.chdir(tmp_path)
    for variable, value in QUIET.items():
        monkeypatch.setenv(variable, value)
    modules = []

    def loaded(name, run_as=None):
        spec = importlib.util.spec_from_file_location(run_as or name, EXAMPLES / f"{name}.py")
        modules.append(module := importlib.util.module_from_spec(spec))
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, spec.name, module)
            spec.loader.exec_module(module)
        return module

    yield loaded
    for module in modules:
        module.store.sync.close()


@pytest.fixture(params=ANSWERS)
def name(request):
    return request.param


def answer(app, answers):
    [request] = app.store.sync.list_pending(state="waiting")
    return app.store.sync.answer(request.id, key="click", answers=answers).id


def about_to_pay(app, name, say=True):
    """Returns the last request, answered and not yet resumed."""
    app.start(17)
    *earlier, last = ANSWERS[name]
    for answers in earlier:
        app.resume(answer(app, answers))
    return answer(app, dict.fromkeys(last, say))


def test_an_example_asks_and_pays_on_its_last_run(load, name, capsys):
    for _ in ANSWERS[name]:
        load(name, "__main__")
        assert capsys.readouterr().out.startswith("Asked: ")
    load(name, "__main__")
    printed = capsys.readouterr().out
    assert printed.startswith(PAID) and "Asked" not in printed


def test_the_langgraph_example_asks_then_pays_once(load, capsys):
    printed = []
    for _ in range(3):
        load("langgraph_inbox", "__main__")
        printed.append(capsys.readouterr().out)
    assert printed[0].startswith("Asked: ")
    assert printed[1:] == [f"{PAID}\nThe refund: done\n", "The refund: done\n"]


def test_a_repeated_answer_or_resume_does_no_harm(load, name, capsys):
    load(name).start(17)
    for answers in ANSWERS[name]:
        assert PAID not in capsys.readouterr().out  # so no repeat answered the next question
        request_id = answer(load(name), answers)
        run_id = load(name).resume(request_id)
        late = load(name)
        late.store.sync.answer(request_id, key="click", answers=answers)
        with pytest.raises(RequestClosed):
            late.store.sync.answer(request_id, key="another click", answers=answers)
        assert late.resume(request_id) == run_id
    assert capsys.readouterr().out.count(PAID) == 1
    assert late.store.sync.list_pending() == []


def test_of_two_resumes_at_once_only_one_goes_on(load, name):
    first, second = load(name), load(name)
    request_id = about_to_pay(first, name)
    paid, paying, go_on = [], threading.Event(), threading.Event()
    first.pay = lambda *payment: (paid.append(payment), paying.set(), go_on.wait(PATIENCE))
    second.pay = lambda *payment: paid.append(payment)
    with ThreadPoolExecutor(1) as thread:
        winner = thread.submit(first.resume, request_id)
        try:
            assert paying.wait(PATIENCE)
            with pytest.raises(Conflict):
                second.resume(request_id)
        finally:
            go_on.set()
    assert (second.resume(request_id), paid) == (winner.result(), [(17, 40)])


def test_a_resume_that_broke_after_paying_is_not_repeated(load, name, capsys):
    app = load(name)
    request_id = about_to_pay(app, name)

    def pay_and_break(*payment):
        print(PAID)
        raise ConnectionError

    app.pay = pay_and_break
    with pytest.raises(ConnectionError):
        app.resume(request_id)
    with pytest.raises(SubmitUncertain):
        load(name).resume(request_id)
    assert capsys.readouterr().out.count(PAID) == 1


def test_a_no_pays_nothing(load, name, capsys):
    app = load(name)
    app.resume(about_to_pay(app, name, say=False))
    assert PAID not in capsys.readouterr().out and app.store.sync.list_pending() == []


def test_each_tenant_of_the_fastapi_app_sees_and_approves_only_its_own(load):
    from fastapi.testclient import TestClient

    example = load("fastapi_tenants")
    with TestClient(example.app, base_url="http://127.0.0.1") as client:

        def send(tenant, method, path):
            token = example.TOKENS.get(tenant, "wrong")
            headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "one"}
            return client.request(method, path, headers=headers)

        def look(tenant):
            return send(tenant, "GET", f"/refunds/{runs[tenant]}").json()

        runs = {t: send(t, "POST", "/refunds?order=17").json() for t in ("north", "south")}
        assert send("north", "POST", "/refunds?order=17").json() == runs["north"] != runs["south"]
        assert send("north", "POST", "/refunds?order=18").status_code == 409
        until(lambda: look("north")["status"] == look("south")["status"] == "waiting")

        [request] = send("north", "GET", "/inbox/api/requests").json()
        approve = f"/inbox/api/requests/{request['id']}/approve"
        assert request["id"] in send("north", "GET", "/inbox/").text
        assert request["id"] not in send("south", "GET", "/inbox/").text
        for outsider, status in (("south", 404), ("nobody", 401)):
            assert send(outsider, "POST", approve).status_code == status
            assert send(outsider, "GET", f"/refunds/{runs['north']}").status_code == status

        assert send("north", "POST", approve).json()["settled_by"] == "support at north"
        until(lambda: look("north")["status"] == "completed")
        assert look("north")["output"] == "Refunded 40 from the account of north"
        assert look("south") == {"status": "waiting", "output": None}
