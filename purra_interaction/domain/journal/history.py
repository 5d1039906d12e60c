"""The messages that a model is shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.types.messages import Message, Reply, ToolResult


@dataclass
class Earlier:
    """A conversation's turns before this one."""

    trees: list[Tree] = field(default_factory=list)

    @cached_property
    def turns(self) -> list[RunNode]:
        return [tree.root for tree in self.trees]

    def uses_call_id(self, call_id: str) -> bool:
        return any(call_id in turn.call_ids for turn in self.turns)


def history(run: RunNode, earlier: Iterable[RunNode], model: str | None) -> list[Message]:
    """The messages of a conversation's earlier turns, then the run's own.

    A provider refuses an opaque part, such as signed reasoning, that another model made or that
    was made under other instructions and tools, so those are left out. With no `model`, only the
    second test applies.
    """
    messages: list[Message] = []
    for turn in (*earlier, run):
        start = len(messages)
        messages += turn.messages
        for index, maker in turn.opaque_from.items():
            reply = messages[start + index]
            foreign = model not in (None, maker) or turn.begun.definition != run.begun.definition
            if foreign and isinstance(reply, Reply):
                messages[start + index] = replace(reply, opaque=None)
        # An earlier turn that failed or was cancelled may have left calls with no result.
        messages += [call.result or _result_at_end(call) for call in turn.calls]
    return messages


def _result_at_end(call: CallNode) -> ToolResult:
    """All that is known of a call whose run ended before it had a result."""
    decision = (call.request.decision if call.request else None) or {}
    if (outcome := decision.get("outcome")) in ("done", "fail"):
        note = wording.reconciled(outcome, decision.get("result"))
    else:
        note = wording.UNKNOWN_AT_END if call.interruption or call.child else wording.NOT_FINISHED
    if call.edited and call.started:
        note = wording.edited(call.arguments, note)
    return ToolResult(call.message.id, call.name, note, is_error=outcome != "done")
