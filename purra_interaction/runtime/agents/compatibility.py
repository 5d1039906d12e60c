"""Whether the agents in this process can continue a run that was stored, perhaps by older code."""

from collections.abc import Container

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.state import CallNode
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.runs import Preset
from purra_interaction.errors import AgentMismatch, ToolNotFound
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.tools.argument_schema import same_types
from purra_interaction.storage.operations.leases import Snapshot


def check_can_continue(
    agents: TreeAgents, snapshot: Snapshot, running: Container[int] = ()
) -> None:
    """Raise unless these agents can continue the tree. Parents come before their children.

    `running` holds the `start_seq` of each call that they are executing already.
    """
    tree = snapshot.tree
    if "max_cost_usd" in tree.limits and (fault := agents.root.price_fault()):
        raise AgentMismatch(f"Run {tree.id} has a cost budget. {fault}")
    for run in tree.runs.values():
        if not run.live:
            continue
        began, offered = Preset(*run.preset), agents.spec(run).preset
        if began != offered:
            waits = ", ".join(call.name for call in run.calls if call.result is None)
            raise AgentMismatch(
                f"Run {run.id} began under preset {began}, not {offered}"
                + (f", and waits on {waits}. {agents.tools_on_offer(run)}" if waits else ".")
                + f" Resume it with an agent of preset {began}, or cancel it."
            )
        for call in run.calls:
            if _needs_its_tool(call) and call.start_seq not in running:
                _check_call(agents, call, snapshot.definitions[run.definition])


def _check_call(agents: TreeAgents, call: CallNode, began_with: Definition) -> None:
    tool, run = agents.tool(call), call.run
    waits = f"Run {run.id} waits on the tool {call.name}"
    if tool is None:
        raise ToolNotFound(
            f"{waits}, which this agent lacks. {agents.tools_on_offer(run)} "
            "Put it back, or cancel the run."
        )
    shown, review = call.arguments or {}, agents.review(call)
    if call.edited and call.request and call.request.opened.kind == "approval":
        # Edited arguments may fail a validator even though the tool is unchanged. So
        # review the original arguments to learn whether the tool has changed.
        original = call.request.opened.body["call"]["arguments"]
        if isinstance(again := agents.review_with(call, original), Review):
            shown, review = original, again
    if isinstance(review, str):
        # A validator may depend on outside state that the call itself changed. So its
        # refusal leads to a reconcile request or an error result, unless the schema changed.
        same = any(
            spec.name == tool.name and same_types(spec.parameters, tool.spec.parameters)
            for spec in began_with.tools
        )
        if call.attempts and same:
            return
        fault = f"no longer takes the stored arguments ({review.removeprefix('Not run: ')})"
    elif call.started and (review.kind == "agent") != bool(call.child):
        fault = "is now another kind of tool"
    elif _is_bound(call, review) and (names := _drift(shown, review.arguments)):
        fault = f"would now run with values for {names} that nobody was shown"
    else:
        return
    raise AgentMismatch(
        f"{waits}, which {fault}. {agents.tools_on_offer(run)} Restore it, or cancel the run."
    )


def _needs_its_tool(call: CallNode) -> bool:
    """Whether the call was shown or started, and only its tool can give it a result."""
    ended = call.result or call.ruled_out or (call.child and not call.child.live)
    return call.arguments is not None and not ended


def _is_bound(call: CallNode, review: Review) -> bool:
    """Whether the call's permission is, or will be, for the stored arguments."""
    return call.approved or (review.gated and bool(call.request or call.attempts))


def _drift(shown: Json, today: Json) -> str:
    names = shown | today
    return ", ".join(
        name
        for name in names
        if _canonical(shown.get(name, ...)) != _canonical(today.get(name, ...))
    )


def _canonical(value: object) -> str:
    """Text that is the same for equal JSON values. The order of a list counts."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{k!r}:{_canonical(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
