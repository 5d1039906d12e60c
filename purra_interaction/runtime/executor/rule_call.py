"""Running a tool's `needs_approval` rule. It may query a database, so it runs beside the runner.

Its verdict is not stored. It has no effect, so after a crash it is simply run again.
"""

from collections.abc import Callable
from dataclasses import replace

import anyio

from purra_interaction.base.credentials import redacted
from purra_interaction.base.log import log
from purra_interaction.concurrency import tasks
from purra_interaction.concurrency.interruptions import pass_on_interruption
from purra_interaction.domain.journal.state import CallNode
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.approvals import FaultyPolicy
from purra_interaction.runtime.executor.activity import ExecutionContext
from purra_interaction.runtime.tools.policy import with_verdict
from purra_interaction.runtime.tools.tool import ActingTool

_TIMEOUT = 60.0  # seconds, after which a rule counts as having raised


async def run_rule(
    execution: ExecutionContext, call: CallNode, review: Review, done: Callable[[Review], None]
) -> None:
    tool = execution.agents.tool(call)
    assert isinstance(tool, ActingTool) and callable(tool.policy.needs_approval)
    takes_context = tool.policy.rule_takes_context
    try:
        with anyio.fail_after(_TIMEOUT):
            context = [await execution.tool_context(call)] if takes_context else []
            rule, values = tool.policy.needs_approval, tool.values(review.arguments)
            ruled = with_verdict(review, await tasks.call(rule, values, *context))
    except BaseException as error:
        await pass_on_interruption(error)
        log.exception("A needs_approval rule raised, so the call needs approval")
        # A rule that may ask for more than one plain approval must not be got round by failing.
        must_work = takes_context or isinstance(error, FaultyPolicy) or call.policy is not None
        ruled = replace(
            review,
            gated=True,
            rule_error=redacted(repr(error))[:500],
            rule_must_work=must_work,
            can_remember=() if must_work else review.can_remember,
        )
    done(ruled)
    execution.watch.signal.set()
