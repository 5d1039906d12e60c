"""The examples for LangGraph, pydantic-ai and FastAPI, run on those frameworks."""

import importlib.util
import sys
from pathlib import Path

import pytest

from tests.support.processes import until

EXAMPLES = Path(__file__).parents[2] / "examples"
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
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


@pytest.mark.parametrize("name", ["langgraph_inbox", "pydantic_ai_inbox"])
def test_an_example_asks_then_pays_once(load, name, capsys):
    printed = []
    for _ in range(3):
        load(name, "__main__")
        printed.append(capsys.readouterr().out)
    assert printed[0].startswith("Asked: ")
    assert printed[1:] == [f"{PAID}\nThe refund: done\n", "The refund: done\n"]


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
