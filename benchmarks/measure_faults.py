"""The table of faults. `fault_stage.py` says how each is staged."""

from concurrent.futures import ThreadPoolExecutor

from plan import Plan
from report import markdown

LIBRARIES = ("purra", "dbos", "langgraph", "pydantic_ai", "openai_agents")
HEADS = (
    "Set-up",
    "Killed after paying, then recovered",
    "An approved payment resumed twice at once",
    "An answer delivered twice while a second question waits",
)
NOTES = """\
- "Same key": both attempts carried one id (a call's, or a step's), so a receiver that drops
  repeats by key would have paid once. The ledger here drops none.
- purra asks a person whether a call that was cut short took effect (`reconcile`). Declaring a tool
  `idempotent` asks for a retry under the same key instead.
- DBOS offers idempotency keys on `send`, workflow ids, and transactions that store a step's result
  with its writes. A transaction covers only effects in that database.
- LangGraph offers interrupt ids, which tie an answer to its question. Its docs leave overlapping
  runs of a thread to its server product, which is not run here.
- "With our gate" is that framework's own loop, with its tools behind this project's adapter.
- pydantic-ai and openai-agents leave storing a pause to the application. Here it recovers by
  approving again from the saved state, and addresses answers by call id. The claim is the
  application's own mark that a pause has been resumed; after a kill it leaves the run stuck.
  Both can run on a durable engine, such as Temporal, which is not run here."""


def faults(plan: Plan) -> str:
    with ThreadPoolExecutor(2) as pool:  # nothing is timed, and much of it is waiting
        tables = list(pool.map(lambda name: plan.script(f"fault_{name}", plan.scratch), LIBRARIES))
    return f"{markdown(HEADS, [row for table in tables for row in table])}\n\n{NOTES}"
