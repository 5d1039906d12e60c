"""A credential in an exception's text reaches neither the model nor the database."""

from contextlib import suppress
from typing import Annotated

import pytest
from pydantic import AfterValidator

from purra_interaction import (
    OutcomeUnknown,
    PurraError,
    SqliteClarification,
    ToolContext,
    UserInputRequired,
    tool,
)
from tests.support import Script, call, make_agent


@pytest.mark.parametrize(
    ("place", "kind"),
    [
        *(("tool", kind) for kind in (ValueError, OutcomeUnknown, TimeoutError)),
        *((place, ValueError) for place in ("deps", "validator", "result", "model")),
    ],
)
def test_a_key_in_an_error_is_hidden(tmp_path, place, kind):
    def reach(here, value=None):
        if here == place:
            raise kind("No reply from https://shop.test/?key=k3y-4417")
        return value

    class Lazy(dict):
        def items(self):
            return reach("result", [])

    @tool
    def look(n: Annotated[int, AfterValidator(lambda n: reach("validator", n))], ctx: ToolContext):
        return reach("tool", Lazy())

    model = Script(lambda request: reach("model", call("look", n=1)), "Done")
    store = SqliteClarification(tmp_path / "runs.db")
    with suppress(PurraError, UserInputRequired):
        make_agent(store, model, look, deps=lambda *_: reach("deps")).sync.run("Go")
    store.sync.close()
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())
    assert b"?key=***" in stored
    assert b"k3y-4417" not in stored + repr(model.requests).encode()
