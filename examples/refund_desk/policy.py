"""Who must agree to a refund. The store enforces it, whichever way people come in."""

from typing import Any

from purra_interaction import Approval, Escalation, ToolContext

from .shop import Limits


def who_approves(arguments: dict[str, Any], ctx: ToolContext) -> Approval | bool:
    limits: Limits = ctx.deps.limits()
    euros = arguments["euros"]
    if euros <= limits.one_approver_above:
        return False
    return Approval(
        roles={"finance": 2 if euros > limits.two_approvers_above else 1},
        not_requester=True,
        summary=f"Refund {euros} EUR on order {arguments['order']}",
        escalate=[Escalation(after=limits.escalate_after, to="manager")],
    )
