"""What the soak's processes share outside the database, and the agent that they all run."""

import json
import os
import random
import time
from multiprocessing.sharedctypes import RawValue

from purra_interaction import ToolContext, open_store, tool
from tests.support import Script, ask, call, make_agent, results_in

LEASE = 1.0  # seconds
_MODEL_TIME, _TOOL_TIME = 0.02, 0.08  # at most; they give a signal something to land in


class World:
    """Nothing here takes a lock, since any process may be killed or frozen at any point."""

    def __init__(self, db, scope, folder, seed):
        self.db, self.scope, self.folder, self.seed = db, scope, folder, seed
        self.on_postgres = db.startswith(("postgres://", "postgresql://"))
        if self.on_postgres:
            self.db += f"{'&' if '?' in db else '?'}application_name={scope}"
        self.logs = folder / "logs"  # a file for each process
        self.logs.mkdir(parents=True)
        self.agent = self._agent()
        self.released = RawValue("q")  # how many orders may be submitted by now
        self.submitted = RawValue("q")  # at least this many have been
        self.payer = RawValue("q")  # the process that last began a payment
        self.oldest_worker = RawValue("d")  # when it was started
        self.doubted = RawValue("d")  # an answerer waits for workers older than this to go

    def open(self):
        return open_store(self.db, self.scope, LEASE)

    def record(self, order, what, **facts):
        with (self.folder / str(order)).open("ab", buffering=0) as file:
            file.write(json.dumps([what, facts]).encode() + b"\n")
            os.fsync(file.fileno())

    def records(self, order, what):
        path = self.folder / str(order)
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [facts for kind, facts in map(json.loads, lines) if kind == what]

    def _agent(self):
        """It asks for an amount, reserves it (idempotent), and pays it once that is approved."""

        def act(order, what, amount, ctx):
            time.sleep(random.uniform(0, _TOOL_TIME))
            self.record(order, what, amount=amount, key=ctx.idempotency_key)
            time.sleep(random.uniform(0, _TOOL_TIME))
            return f"{what} {amount}"

        @tool(idempotent=True)
        def reserve(order: int, amount: int, ctx: ToolContext) -> str:
            """Set the amount aside."""
            return act(order, "reserved", amount, ctx)

        @tool(risk="high")
        def pay(order: int, amount: int, ctx: ToolContext) -> str:
            """Pay the amount."""
            self.record(order, "began to pay", pid=os.getpid(), at=time.time())
            self.payer.value = os.getpid()
            return act(order, "paid", amount, ctx)

        def reply(request):
            order, results = int(request.messages[0].text), results_in(request.messages)
            self.record(order, "model call")
            time.sleep(random.uniform(0, _MODEL_TIME))
            if not results:
                return ask("amount", str(order), type="integer")
            amount = json.loads(results[0].content)["answers"]["amount"]
            if len(results) < 3:
                return call(["reserve", "pay"][len(results) - 1], order=order, amount=amount)
            return results[-1].content

        return make_agent(None, Script(*[reply] * 4), reserve, pay)
