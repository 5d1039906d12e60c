"""The cycle through each library's own adapter for OpenAI, against a server on loopback."""

from collections.abc import Iterator

from common import IN_FLIGHT
from measure_peers import SET_UPS
from plan import Plan, serving
from race import US, Report, listed, medians, race, speed, timed
from report import Row, measured

# DBOS has no adapter of its own. LangGraph's asynchronous graph is the one that suits HTTP.
NAMES = (US, "LangGraph async delta", "pydantic-ai", "openai-agents")


def through_openai(plan: Plan) -> Iterator[Row]:
    certificate = plan.scratch / "loopback.pem"
    env = {"SSL_CERT_FILE": str(certificate), "no_proxy": "*"}
    with serving("openai_server", certificate) as port:

        def turn(name: str) -> Report:
            n = plan.sizes.in_flight_cycles * (plan.sizes.our_multiple // 2 if name == US else 1)
            url = f"https://127.0.0.1:{port}/v1"
            return timed(plan, SET_UPS[name], "concurrent", n, "--openai", url, env=env)

        reports = race(plan, NAMES, turn)
    work = f"Streaming from an OpenAI server, {IN_FLIGHT} in flight"
    yield speed(f"{work}, against the fastest peer", reports)
    cpu = medians(reports, "cpu_ms_per_cycle")
    yield measured(f"{work}: CPU a cycle", cpu.pop(US), " ms", listed(cpu, ".1f"))
