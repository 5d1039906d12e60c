"""Whether the agents in this process can continue a run that was stored, perhaps by older code."""

from collections.abc import Container, Iterator

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.rules.move import RunMove
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.runs import CALL_PRESET, Preset
from purra_interaction.errors import AgentMismatch, ToolNotFound
from purra_interaction.runtime.agents.spec import AgentTool
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.tools.argument_schema import same_types
from purra_interaction.storage.operations.leases import Snapshot

_MOVE = "move the run to this agent with run.move_to(agent) or `purra move`"


def check_can_continue(
    agents: TreeAgents, snapshot: Snapshot, running: Container[int] = ()
) -> None:
    """Raise unless these agents can continue the tree. Parents come before their children.

    `running` holds the `start_seq` of each call that they are executing already.
    """
    for run in _live_runs(agents, snapshot):
        began, offered = Preset(*run.preset), agents.spec(run).preset
        if began != offered:
            waits = ", ".join(call.name for call in run.calls if call.result is None)
            move = f" {_MOVE}," if began.id == offered.id else ""
            raise AgentMismatch(
                f"Run {run.id} began under preset {began}, not {offered}"
                + (f", and waits on {waits}. {agents.tools_on_offer(run)}" if waits else ".")
                + f" Resume it with an agent of preset {began},{move} or cancel it."
            )
        for call in filter(_needs_its_tool, run.calls):
            if call.start_seq not in running and (fault := _fault(agents, call, snapshot)):
                raise _mismatch(agents, call, fault)


def check_can_finish(agents: TreeAgents, snapshot: Snapshot) -> None:
    """Like `check_can_continue`, and also raise if approving a request would strand the tree."""
    check_can_continue(agents, snapshot)
    for request in snapshot.tree.waiting:
        call = request.call if request.opened.kind == "approval" else None
        if call and (fault := _fault(agents, call, snapshot, bound=True)):
            raise _mismatch(agents, call, fault)


def plan_move(agents: TreeAgents, snapshot: Snapshot) -> list[RunMove]:
    """A move for each live run that differs from its agent. Raises if any has no safe one."""
    moves = []
    for run in _live_runs(agents, snapshot):
        spec = agents.spec(run)
        if run.preset[0] != spec.preset.id:
            raise AgentMismatch(
                f"Run {run.id} is of preset {Preset(*run.preset)}, and cannot move to "
                f"{spec.preset}. Only the revision may change: keep the id, or cancel the run."
            )
        changed = {}
        for call in filter(_needs_its_tool, run.calls):
            if fault := _fault(agents, call, snapshot, bound=_keeps_its_values(call)):
                if call.attempts:
                    raise _mismatch(agents, call, fault)
                edit = call.latest_edit
                changed[call] = agents.review_with(call, edit) if edit else agents.review(call)
        preset, definition = [spec.preset.id, spec.preset.revision], spec.definition(run.begun.mode)
        if changed or (preset, definition.id) != (run.preset, run.definition):
            moves.append(RunMove(run, preset, definition.id, changed, spec.request_timeout))
    return moves


def _live_runs(agents: TreeAgents, snapshot: Snapshot) -> Iterator[RunNode]:
    tree = snapshot.tree
    if tree.root.direct_call and tree.root.live and agents.root.preset != CALL_PRESET:
        raise AgentMismatch(
            f"Run {tree.id} was made by store.call, so no agent can continue it. "
            "Repeat that call with the same key, or cancel the run."
        )
    if "max_cost_usd" in tree.limits and (fault := agents.root.price_fault()):
        raise AgentMismatch(f"Run {tree.id} has a cost budget. {fault}")
    return (run for run in tree.runs.values() if run.live)


def _fault(
    agents: TreeAgents, call: CallNode, snapshot: Snapshot, bound: bool = False
) -> str | None:
    """What keeps the call from going on. With `bound`, any new value does, gated or not."""
    tool = agents.tool(call)
    if tool is None:
        return "this agent lacks"
    if call.child and not isinstance(tool, AgentTool):
        return "is now another kind of tool"
    shown, review = call.arguments or {}, agents.review(call)
    offered = snapshot.definitions[call.run.definition].tools
    schema = next((spec.parameters for spec in offered if spec.name == tool.name), {})
    if call.edited and call.request and call.request.opened.kind == "approval":
        # Edited arguments may fail a validator even though the tool is unchanged. So
        # review the original arguments to learn whether the tool has changed.
        original = call.request.opened.body["call"]["arguments"]
        if isinstance(again := agents.review_with(call, original), Review):
            shown, review = original, again
    if isinstance(review, str):
        # A validator may depend on outside state that the call itself changed. So its
        # refusal leads to a reconcile request or an error result, unless the schema changed.
        if call.attempts and same_types(schema, tool.spec.parameters):
            return None
        return f"no longer takes the stored arguments ({review.removeprefix('Not run: ')})"
    if call.started and review.kind == "agent" and not call.child:
        return "is now another kind of tool"
    if not (bound or _is_bound(call, review)):
        return None
    names = _drift(shown, review.arguments)
    if (edit := call.latest_edit) and isinstance(filled := agents.review_with(call, edit), Review):
        names = names or _new_defaults(edit, filled.arguments, schema, tool.spec.parameters)
    return f"would now run with values for {names} that nobody was shown" if names else None


def _new_defaults(edit: Json, filled: Json, then: Json, today: Json) -> str:
    """The arguments in which an edit leaves out a field whose default is new or has changed.

    An edit is stored as it was written, so only the schemas say what would have been filled in.
    """
    return ", ".join(
        name
        for name, value in edit.items()
        if any(
            _defaults(then, field) != _defaults(today, field)
            for field in _left_out(value, filled.get(name))
        )
    )


def _left_out(given: object, filled: object) -> Iterator[str]:
    """The names of the fields that validation has added, at any depth."""
    if isinstance(given, dict) and isinstance(filled, dict):
        for name, value in filled.items():
            yield from _left_out(given[name], value) if name in given else [name]
    elif isinstance(given, list) and isinstance(filled, list):
        for before, after in zip(given, filled, strict=False):
            yield from _left_out(before, after)


def _defaults(schema: Json, field: str) -> list[str]:
    """The default of each nested field of that name. A factory's is not in the schema."""
    types = (part.get("properties", {}) for part in schema.get("$defs", {}).values())
    return sorted(_canonical(each[field].get("default", ...)) for each in types if field in each)


def _mismatch(agents: TreeAgents, call: CallNode, fault: str) -> AgentMismatch:
    if not call.attempts:
        fix = f"Restore it, {_MOVE}, or cancel the run."
    else:
        ways = "reconcile the call as done or failed, " if call.uncertain else ""
        fix = (
            "The call has started, so the run cannot be moved until it has ended. "
            f"Restore the tool, {ways}or cancel the run."
        )
        if call.uncertain:
            fix += " If no request to reconcile it is open, stopping the run opens one."
    return (AgentMismatch if agents.tool(call) else ToolNotFound)(
        f"Run {call.run.id} waits on the tool {call.name}, which {fault}. "
        f"{agents.tools_on_offer(call.run)} {fix}"
    )


def _needs_its_tool(call: CallNode) -> bool:
    """Whether the call was shown or started, and only its tool can give it a result."""
    ended = call.result or call.ruled_out or (call.child and not call.child.live)
    return call.arguments is not None and not ended


def _is_bound(call: CallNode, review: Review) -> bool:
    """Whether the call's permission is, or will be, for the stored arguments."""
    if review.has_rule:  # which is not run here, so go by what it said at the time
        asked = call.request is not None and call.request.opened.kind == "approval"
        return call.approved or asked or bool(call.started and call.started.allowed_by)
    return call.approved or (review.gated and bool(call.request or call.attempts))


def _keeps_its_values(call: CallNode) -> bool:
    """Whether a move must not change the call's values unseen: it was shown, or it has run."""
    if call.request or call.attempts:
        return True
    # A call that never started has lost its request, either when its run failed or in an earlier
    # move. After a move a person will be asked anyway, and will see the new values.
    return not (call.started or call.needs_new_approval)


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
