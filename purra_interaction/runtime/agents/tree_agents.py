"""The agents that execute the runs of one tree."""

from collections.abc import Container, Sequence

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.concurrency.interruptions import pass_on_exit
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.requests import Grant
from purra_interaction.domain.types.runs import Preset
from purra_interaction.errors import AgentMismatch, ToolNotFound
from purra_interaction.runtime.agents.spec import AgentSpec, AgentTool
from purra_interaction.runtime.tools.tool import ActingTool, Tool
from purra_interaction.storage.operations.leases import Snapshot


class TreeAgents:
    """Today's agents and grants, as `decide` asks about them."""

    def __init__(self, root: AgentSpec) -> None:
        self.root = root
        self.grants: Sequence[Grant] = ()

    def spec(self, run: RunNode) -> AgentSpec:
        if run.parent is None:
            return self.root
        tool = self.tool(run.parent)
        assert isinstance(tool, AgentTool)
        return tool.child

    def tool(self, call: CallNode) -> Tool | None:
        return self.spec(call.run).tools_in(call.run.begun.mode).get(call.name)

    def review(self, call: CallNode) -> Review | str:
        return self._review_with(call, call.arguments)

    def _review_with(self, call: CallNode, arguments: Json | None) -> Review | str:
        tool = self.tool(call)
        if tool is None:
            return f"There is no tool named {call.name[:100]!r}. {self._offer(call.run)}"
        try:
            arguments = call.message.parsed() if arguments is None else arguments
        except ValueError as error:
            return f"Not run: the arguments must be one JSON object, but {error}."
        try:
            limits.check_depth("arguments", arguments)
            return tool._review(arguments)
        except BaseException as error:
            pass_on_exit(error)
            return f"Not run: invalid arguments for {call.name}: {error}"

    def grant(self, call: CallNode) -> str | None:
        wanted = (call.run.begun.preset[0], call.name)
        return next((g.id for g in self.grants if (g.preset_id, g.tool) == wanted), None)

    def needs_grants(self, tree: Tree) -> bool:
        """Whether a grant could decide a call now. They are read afresh for each decision."""
        fresh = (c for c in tree.calls.values() if not (c.attempts or c.request) and c.run.live)
        return any(isinstance(t, ActingTool) and t.policy.grantable for t in map(self.tool, fresh))

    def new_definitions(self, draft: Draft) -> list[Definition]:
        begun = [
            draft.tree.runs[entry.run] for entry in draft.entries if isinstance(entry, RunBegun)
        ]
        return [self.spec(run).definition(run.begun.mode) for run in begun]

    def check(self, snapshot: Snapshot, running: Container[int] = ()) -> None:
        """Raise unless these agents can continue the tree. Parents come before their children.

        `running` holds the tickets of the calls that they are executing already.
        """
        tree = snapshot.tree
        if "max_cost_usd" in tree.limits and (fault := self.root.price_fault()):
            raise AgentMismatch(f"Run {tree.id} has a cost budget. {fault}")
        for run in tree.runs.values():
            if not run.live:
                continue
            began, offered = Preset(*run.begun.preset), self.spec(run).preset
            if began != offered:
                waits = ", ".join(call.name for call in run.calls if call.result is None)
                raise AgentMismatch(
                    f"Run {run.id} began under preset {began}, not {offered}"
                    + (f", and waits on {waits}. {self._offer(run)}" if waits else ".")
                    + f" Resume it with an agent of preset {began}, or cancel it."
                )
            for call in run.calls:
                if _needs_its_tool(call) and call.start_seq not in running:
                    self._check_call(tree, call, snapshot.definitions[run.begun.definition])

    def _check_call(self, tree: Tree, call: CallNode, began_with: Definition) -> None:
        tool, run = self.tool(call), call.run
        waits = f"Run {run.id} waits on the tool {call.name}"
        if tool is None:
            raise ToolNotFound(
                f"{waits}, which this agent lacks. {self._offer(run)} "
                "Put it back, or cancel the run."
            )
        shown, review = call.arguments or {}, self.review(call)
        if call.edited and call.request and call.request.opened.kind == "approval":
            # An edit is not normalised yet, and may fail a validator, which the model is then
            # told. So whether the tool has changed shows in what it makes of the original.
            original = call.request.opened.body["call"]["arguments"]
            if isinstance(again := self._review_with(call, original), Review):
                shown, review = original, again
        if isinstance(review, str):
            # A validator may look at the world, which the call itself may have changed. So the
            # refusal leads to a reconcile request or an error result, unless the schema changed.
            same = any(
                (spec.name, spec.parameters) == (tool.name, tool.spec.parameters)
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
            f"{waits}, which {fault}. {self._offer(run)} Restore it, or cancel the run."
        )

    def _offer(self, run: RunNode) -> str:
        return (
            f"The tools on offer: {', '.join(self.spec(run).tools_in(run.begun.mode)) or 'none'}."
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
    """A set is stored as a list, in an order that differs between processes, so ignore order."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{k!r}:{_canonical(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list):
        return "[" + ",".join(sorted(map(_canonical, value))) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
