"""A real agent for the plans of reference.py. Its prompt is a run's name and plan, as JSON."""

import json

from purra_interaction import Reply, ToolContext, tool
from tests.support import Script, ask, call, make_agent, reference


def follow_plan(request):
    name, plan = json.loads(request.messages[0].text)
    done = sum(isinstance(message, Reply) for message in request.messages)
    if done == len(plan):
        return "done"
    return [ask() if t == "ask_user" else call(t, label=f"{name}/{done}") for t in plan[done]]


def ledger_agent(store, ledger, before=lambda: None, after=lambda: None):
    def acting(name, **policy):
        async def act(label: str, ctx: ToolContext) -> str:
            """Write a line in the ledger."""
            before()
            with ledger.open("a") as file:
                print(label, ctx.idempotency_key, file=file)
            after()
            return f"did {label}"

        act.__name__ = name
        return tool(**policy)(act)

    tools = acting("pay", risk="high"), acting("post"), acting("sync", idempotent=True)
    model = Script(*[follow_plan] * 5)
    return make_agent(store, model, *tools, request_timeout=reference.REQUEST_TIMEOUT)
