"""What the model can do. `ctx.deps` is the customer's `Account`, which the model cannot choose."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from purra_interaction import Ask, Question, ToolContext, tool

from .policy import who_approves
from .shop import Account, Order

Euros = Annotated[Decimal, Field(gt=0, decimal_places=2)]


@tool(idempotent=True)
def look_up(order: str, ctx: ToolContext) -> Order:
    """Find one of this customer's orders."""
    account: Account = ctx.deps
    return account.order(order)


@tool(idempotent=True)
def ask_customer(question: str, ctx: ToolContext) -> Ask | str:
    """Ask the customer, and wait for the answer."""
    if ctx.outcome is None:
        # `to` keeps the question off the list of what the staff can decide.
        return Ask(Question("reply", question), to="customer")
    if ctx.outcome != "answered":
        return f"The question was {ctx.outcome}."
    return f"The customer says: {ctx.answers['reply']}"


# The ledger ignores a repeated key, so a call that a crash cuts short can run again unasked.
@tool(needs_approval=who_approves, idempotent=True)
def refund(order: str, euros: Euros, ctx: ToolContext) -> str:
    """Pay back all or part of an order."""
    account: Account = ctx.deps
    account.pay_back(order, euros, "card", key=ctx.idempotency_key)
    return f"{euros} EUR is on its way to the card."
