"""A run's page links to its attachments, which are downloads within the person's scopes."""

import re

from tests.support import Script, call, make_agent
from tests.support.attachments import PDF, PNG, scan
from tests.web.helpers import client_for, problem, text_of


def test_an_attachment_is_a_download_for_those_who_may_see_its_run(store, client, everything):
    agent = make_agent(store, Script(call("scan"), "Done"), scan)
    run_id, other = agent.sync.run(["Look", PNG]).run_id, agent.sync.submit("Go").id
    page = client.get(f"/runs/{run_id}")
    assert f"Attached: image/png, {len(PNG.data)} bytes" in text_of(page)
    _, _, link = re.findall(r'href="([^"]*/attachments/\w+)"', page.text)
    served = client.get(link)
    assert (served.content, served.headers["content-type"]) == (PDF.data, "application/pdf")
    assert served.headers["content-disposition"].startswith("attachment;")
    assert served.headers["x-content-type-options"] == "nosniff"
    assert client.get(f"/api{link}").content == PDF.data
    assert client.get(link.replace(run_id, other)).status_code == 404
    problem(client.get(f"/api{link}".replace(run_id, other)), 404)
    with client_for(everything, ["another"]) as stranger:
        assert stranger.get(link).status_code == 404
        problem(stranger.get(f"/api{link}"), 404)
