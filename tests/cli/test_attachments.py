"""`purra run --attach`, and what the log shows of it."""

from pathlib import Path

import pytest

from tests.support import Script, make_agent
from tests.support.attachments import PDF, PNG

pytestmark = pytest.mark.on("sqlite")


def test_files_reach_the_model_and_the_log_whatever_their_names(purra, app):
    Path("a.PNG").write_bytes(PNG.data)
    Path("b.jpg").write_bytes(PDF.data)
    model = Script("Done")
    name = app(make_agent(None, model))
    assert purra("run", name, "Look", "--attach", "a.PNG", "--attach", "b.jpg").status == 0
    assert model.requests[0].messages[0].attachments == (PNG, PDF)
    [run] = purra("runs", "--json").json
    assert f"attached: application/pdf, {len(PDF.data)} bytes" in purra("log", run["id"]).out


@pytest.mark.parametrize("file", ["missing.png", "empty.jpg", "app.py"])
def test_a_file_that_cannot_be_attached_is_named(purra, file):
    Path("empty.jpg").touch()
    done = purra("run", "app.py:agent", "Look", "--attach", file)
    assert done.status == 2 and file in done.err
