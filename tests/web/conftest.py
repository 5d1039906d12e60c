import pytest

from purra_interaction import ALL_SCOPES
from purra_interaction.web.server import serving, token_app
from tests.web.helpers import TOKEN, client_for


@pytest.fixture
def everything(reopen):
    """The test's database, in every scope."""
    return reopen(scope=ALL_SCOPES)


@pytest.fixture
def client(everything):
    with client_for(everything) as client:
        yield client


@pytest.fixture
def url(everything):
    """A real server, as `purra serve` makes it."""
    with serving(token_app(everything, TOKEN, "support"), "127.0.0.1", 0) as port:
        yield f"http://127.0.0.1:{port}"
