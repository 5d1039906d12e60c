"""What someone with only the base install is told. One process serves every case."""

import json
import subprocess
import sys

import pytest

AGENT = "Agent({!r}, Preset('assistant', '1'))".format
USES = {
    AGENT("anthropic:test"): "anthropic",
    AGENT("openai:test"): "openai",
    AGENT("openai-chat:test"): "openai",
    AGENT("pydantic-ai:openai:test"): "pydantic-ai",
    "import purra_interaction.frameworks.openai_agents": "openai-agents",
    "import purra_interaction.frameworks.pydantic_ai": "pydantic-ai",
    "import purra_interaction.integrations.mcp": "mcp",
    "import purra_interaction.mcp_server": "mcp",
    "import purra_interaction.integrations.otel": "otel",
    "import purra_interaction.integrations.webhooks": "webhooks",
    "slack.SlackApp(None, token='t', channel='C1', people={})": "slack",
}
PROGRAM = """
import json, sys
absent = "anthropic httpx2 mcp openai opentelemetry pydantic_ai slack_sdk standardwebhooks".split()
absent += ["agents"]
import purra_interaction.cli.commands.worker
from purra_interaction import Agent, InvalidArgument, Preset
from purra_interaction.integrations import slack

seen = {"loaded": [name for name in absent if name in sys.modules]}
sys.modules.update(dict.fromkeys(absent))
for use in sys.argv[1:]:
    try:
        exec(use)
    except InvalidArgument as error:
        seen[use] = str(error)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def seen():
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, *USES]))


def test_no_extra_is_loaded_until_it_is_used(seen):
    assert seen["loaded"] == []


@pytest.mark.parametrize(("use", "extra"), USES.items())
def test_a_missing_extra_is_named(seen, use, extra):
    assert f"needs the '{extra}' extra" in seen[use] and "path or git URL" in seen[use]
