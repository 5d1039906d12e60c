import os

import pytest

from tests.providers.strict_server import APIS, StrictServer


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Also hides the developer's keys and proxies, and leads every default to this server."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)  # or each of pydantic-ai's clients parses it
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with StrictServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url("openai"))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.base_url("anthropic"))
        yield server
