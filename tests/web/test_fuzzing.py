"""Schemathesis, on the served OpenAPI document: no 500, and every reply is as documented."""

from uuid import uuid4

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.cli.helpers import a_doubt, a_spent_budget, an_approval, pause_on
from tests.support import ask
from tests.web.helpers import BEARER, over_tcp

pytestmark = pytest.mark.on("sqlite")

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.mark.parametrize("mode", schemathesis.GenerationMode, ids=lambda mode: mode.value)
def test_no_input_causes_a_server_error_or_an_undocumented_reply(everything, url, mode):
    with over_tcp(url) as client:
        schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operations = [found.ok() for found in schema.get_all_operations()]
    statuses = set()

    def real_id(operation, pick):
        """With made-up ids alone, every call would end at a 404."""
        store = everything.scoped(uuid4().hex)  # out of reach of the grants of earlier calls
        if "/grants/" in operation.path:
            store.sync.approve(an_approval(store).id, remember="always")
            return store.sync.grants()[0].id
        makers = [lambda s: pause_on(s, ask()), an_approval, a_spent_budget, a_doubt]
        fitting = {"answer": makers[:1], "approve": makers[1:3], "reconcile": makers[3:]}
        makers = fitting.get(operation.path.rpartition("/")[2], makers)
        request = makers[pick % len(makers)](store)
        if "/requests/" in operation.path:
            return request.id
        run = store.sync.get_run(request.run_id)
        run.sync.cancel() if operation.path.endswith("/events") else run.sync.stop()
        return run.id

    for operation in operations:
        has_input = operation.query or operation.body or operation.headers
        if not has_input and mode.value == "negative":
            continue

        @settings(
            max_examples=12 if has_input else 2,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(mode), st.integers(0, 7))
        def check(case, pick):
            if pick < 7 and "id" in (case.path_parameters or {}):
                case.path_parameters["id"] = real_id(case.operation, pick)
            statuses.add(case.call_and_validate(url, headers=BEARER, checks=CHECKS).status_code)

        check()
    assert len(operations) >= 16
    assert (200 if mode.value == "positive" else 422) in statuses
