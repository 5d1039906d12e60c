"""A long-running worker. On SIGTERM or Ctrl-C it lets running tools finish, and then exits."""

import logging
import signal

import anyio

from purra_interaction import (
    Agent,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    ToolResult,
    Worker,
    tool,
)
from purra_interaction.testing import FunctionModel

log = logging.getLogger("reports")


@tool
async def build_report(month: str) -> str:
    """Build a month's report."""
    log.info("Building the report for %s", month)
    await anyio.sleep(1)
    log.info("Built it")
    return f"{month}.pdf"


def scripted(request: ModelRequest) -> Reply | str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    if isinstance(last := request.messages[-1], ToolResult):
        return f"The report is {last.content}"
    return Reply(calls=[ToolCall("build_report", {"month": "May"})])


store = SqliteClarification("reports.db")
agent = Agent(FunctionModel(scripted), Preset("reporter", "1"), tools=[build_report], store=store)


async def main() -> None:
    worker = Worker([agent], concurrency=8)
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with store, anyio.create_task_group() as tasks:
            await agent.submit("Report on May")  # any process that opens the database may submit
            tasks.start_soon(worker.run)
            await anext(signals)
            await worker.stop(grace=25)  # less than the time that your supervisor allows


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    logging.getLogger("alembic").setLevel(logging.WARNING)
    anyio.run(main)
