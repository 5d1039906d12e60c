"""What a tree's state says about its calls."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import CallNode


def uncertain_calls(tree: Tree) -> list[CallNode]:
    return [c for c in tree.calls.values() if c.cut and c.started and not c.started.idempotent]


def shown(tree: Tree, call: CallNode) -> Json:
    """A started call, as the fields of `Call`."""
    assert call.started
    return {
        "name": call.name,
        "arguments": call.arguments,
        "risk": call.started.risk,
        "idempotency_key": idempotency_key(tree, call),
        "may_be_running": bool(call.cut and call.cut.may_be_running),
    }


def idempotency_key(tree: Tree, call: CallNode) -> str:
    return f"{tree.id}-{call.id}"
