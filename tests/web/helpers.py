import json
import re
from html import unescape

import httpx2
from starlette.testclient import TestClient

from purra_interaction import ALL_SCOPES
from purra_interaction.web import Person, create_app

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
OUR_PAGE = {"Sec-Fetch-Site": "same-origin"}  # as a browser sends it with a form


def browse(app, **headers):
    return TestClient(app, "http://localhost", headers=OUR_PAGE | headers)


def client_for(store, scopes=ALL_SCOPES):
    """A client of the app, as a person called "support"."""
    return browse(create_app(store, authenticate=lambda request: Person("support", scopes)))


def over_tcp(url):
    return httpx2.Client(base_url=url, headers=BEARER, trust_env=False, timeout=60)


def problem(response, status):
    """The `code` of a well-formed problem."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status and body["title"] and body["detail"]
    return body["code"]


def text_of(response):
    """What a page says, with no markup and single spaces."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def events_in(lines):
    """The events of a stream, each checked against the id that comes with it."""
    for line in lines:
        if line.startswith("data: "):
            event = json.loads(line.removeprefix("data: "))
        elif line.startswith("id: "):
            assert line == f"id: {event['seq']}"
            yield event
