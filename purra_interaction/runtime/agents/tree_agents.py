"""The agents that execute the runs of one tree."""

from collections.abc import Mapping, Sequence

from purra_interaction.base import limits
from purra_interaction.base.credentials import redacted
from purra_interaction.base.jsontext import Json
from purra_interaction.concurrency.interruptions import pass_on_exit
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.history import Earlier, window
from purra_interaction.domain.journal.state import OUTPUT_TOOL, CallNode, RunNode
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.rules.spending import CHARACTERS_PER_TOKEN, input_estimate
from purra_interaction.domain.types.policies import Retry
from purra_interaction.domain.types.requests import Grant
from purra_interaction.runtime.agents.outages import Outages
from purra_interaction.runtime.agents.spec import AgentSpec, AgentTool
from purra_interaction.runtime.tools.builtin import AskUser
from purra_interaction.runtime.tools.tool import ActingTool, Tool

_WORKERS_RETRY = Retry()

RuleKey = tuple[str, str]  # a call's id, and that of the request which it has been approved by


class TreeAgents:
    """Answers `decide`'s questions from this process's agents and the current grants."""

    def __init__(self, root: AgentSpec, outages: Outages | None = None) -> None:
        """A worker passes its `outages`. It also waits them out for agents that have no `retry`."""
        self.root, self.outages = root, outages
        self.grants: Sequence[Grant] = ()
        # A rule runs once before a call is put to people, and once more after each approval.
        self.rulings: dict[RuleKey, Review | None] = {}  # None while it runs
        self.rules_to_run: list[tuple[RuleKey, CallNode, Review]] = []
        # Saves validating a call again at each decision. See `review` and `forget_reviews`.
        self._reviews: dict[tuple[str, str, int, str], Review] = {}
        # From the snapshot, once the tree is executed.
        self.earlier = Earlier()
        self.definitions: Mapping[str, Definition] = {}

    def definition(self, run: RunNode) -> Definition:
        """The one that the run began with, or was last moved to."""
        today = self.spec(run).definition(run.begun.mode)
        return today if today.id == run.definition else self.definitions[run.definition]

    def spec(self, run: RunNode) -> AgentSpec:
        if run.parent is None:
            return self.root
        tool = self.tool(run.parent)
        assert isinstance(tool, AgentTool)
        return tool.child

    def tool(self, call: CallNode) -> Tool | None:
        return self.spec(call.run).tools_in(call.run.begun.mode).get(call.name)

    def review(self, call: CallNode) -> Review | str:
        if isinstance(self.tool(call), AskUser) and (questions := call.questions):
            # Not checked again: a rule that is newer than they are would lose the person's answer.
            return Review("question", call.arguments or {}, questions=questions)
        key = call.id, _request_id(call), call.attempts, repr(call.arguments)
        review = self._reviews.get(key) or self.review_with(call, call.arguments)
        if isinstance(review, Review) and (review.has_rule or call.request) and not review.child:
            self._reviews[key] = review  # such a call is decided on more than once
        return review

    def forget_reviews(self) -> None:
        """A validator may depend on the world, which can change while any call is in flight."""
        self._reviews.clear()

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

    def has_output_type(self, run: RunNode) -> bool:
        if self.spec(run).output is None:
            return False
        return any(tool.name == OUTPUT_TOOL for tool in self.definition(run).tools)

    def review_output(self, run: RunNode, text: str) -> Review | str:
        tool = self.spec(run).output
        assert tool
        try:
            return tool.review_text(text)
        except BaseException as error:
            pass_on_exit(error)
            return f"The reply is no valid result: {redacted(str(error))}."

    def earlier_turns(self, run: RunNode) -> Sequence[RunNode]:
        return () if run.parent else self.earlier.turns

    def prior_size(self, run: RunNode) -> int:
        instructions, turns = len(self.definition(run).instructions), self.earlier_turns(run)
        if turns and turns[-1].last_input and not run.shortened_at:
            return input_estimate(turns[-1]) * CHARACTERS_PER_TOKEN  # the provider's own count
        if turns or run.shortened_at:
            return instructions + window(run, turns).size() - run.size
        return instructions

    def retry(self, run: RunNode) -> Retry | None:
        return self.spec(run).retry or (_WORKERS_RETRY if self.outages else None)

    def model_down_until(self, run: RunNode, now: int) -> int | None:
        if self.outages is None:
            return None
        spec = self.spec(run)
        return self.outages.down_until(spec.model, run.id, now, spec.retry or _WORKERS_RETRY)

    def ruling(self, call: CallNode, review: Review) -> Review | None:
        key = call.id, _request_id(call)
        if key not in self.rulings:
            self.rulings[key] = None
            self.rules_to_run.append((key, call, review))
        return self.rulings[key]

    def grant(self, call: CallNode) -> str | None:
        wanted = (call.run.preset[0], call.name)
        return next((g.id for g in self.grants if (g.preset_id, g.tool) == wanted), None)

    def needs_grants(self, tree: Tree) -> bool:
        """Whether a grant could decide a call now. They are read afresh for each decision."""
        for call in tree.calls.values():
            if not (call.attempts or call.request) and call.run.live:
                tool = self.tool(call)
                if isinstance(tool, ActingTool) and tool.policy.grantable:
                    return True
        return False

    def new_definitions(self, draft: Draft) -> list[Definition]:
        begun = [
            draft.tree.runs[entry.run] for entry in draft.entries if isinstance(entry, RunBegun)
        ]
        return [self.spec(run).definition(run.begun.mode) for run in begun]

    def tools_on_offer(self, run: RunNode) -> str:
        return (
            f"The tools on offer: {', '.join(self.spec(run).tools_in(run.begun.mode)) or 'none'}."
        )


def _request_id(call: CallNode) -> str:
    return call.request.opened.request if call.request else ""
