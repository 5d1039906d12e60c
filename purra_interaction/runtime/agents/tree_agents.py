"""The agents that execute the runs of one tree."""

from collections.abc import Sequence

from purra_interaction.base import limits
from purra_interaction.base.credentials import redacted
from purra_interaction.base.jsontext import Json
from purra_interaction.concurrency.interruptions import pass_on_exit
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.history import Earlier
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.requests import Grant
from purra_interaction.runtime.agents.spec import AgentSpec, AgentTool
from purra_interaction.runtime.tools.tool import ActingTool, Tool


class TreeAgents:
    """Answers `decide`'s questions from this process's agents and the current grants."""

    def __init__(self, root: AgentSpec) -> None:
        self.root = root
        self.grants: Sequence[Grant] = ()
        self.earlier = Earlier()

    def spec(self, run: RunNode) -> AgentSpec:
        if run.parent is None:
            return self.root
        tool = self.tool(run.parent)
        assert isinstance(tool, AgentTool)
        return tool.child

    def tool(self, call: CallNode) -> Tool | None:
        return self.spec(call.run).tools_in(call.run.begun.mode).get(call.name)

    def review(self, call: CallNode) -> Review | str:
        return self.review_with(call, call.arguments)

    def review_with(self, call: CallNode, arguments: Json | None) -> Review | str:
        tool = self.tool(call)
        if tool is None:
            return f"There is no tool named {call.name[:100]!r}. {self.tools_on_offer(call.run)}"
        try:
            arguments = call.message.parsed() if arguments is None else arguments
        except ValueError as error:
            return f"Not run: the arguments must be one JSON object, but {error}."
        try:
            limits.check_depth("arguments", arguments)
            return tool._review(arguments)
        except BaseException as error:
            pass_on_exit(error)
            return f"Not run: invalid arguments for {call.name}: {redacted(str(error))}"

    def prior_size(self, run: RunNode) -> int:
        turns = () if run.parent else self.earlier.turns
        instructions = self.spec(run).definition(run.begun.mode).instructions
        return len(instructions) + sum(turn.size for turn in turns)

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

    def tools_on_offer(self, run: RunNode) -> str:
        return (
            f"The tools on offer: {', '.join(self.spec(run).tools_in(run.begun.mode)) or 'none'}."
        )
