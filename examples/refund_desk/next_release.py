"""The code that the story deploys: a refund can now be a voucher.

In your own project this is an edit of tools.py, and a higher revision in agent.py.
"""

from typing import Literal

from purra_interaction import ToolContext, tool

from .agent import build
from .policy import who_approves
from .shop import Account
from .tools import Euros


@tool(needs_approval=who_approves, idempotent=True)
def refund(
    order: str, euros: Euros, ctx: ToolContext, method: Literal["card", "voucher"] = "card"
) -> str:
    """Pay back all or part of an order."""
    account: Account = ctx.deps
    account.pay_back(order, euros, method, key=ctx.idempotency_key)
    return f"{euros} EUR is on its way, by {method}."


agent = build("2", refund)
