"""Reviewing a call: what the agent's code says of it, and what its run's mode and limits forbid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal, Protocol

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json, digest
from purra_interaction.base.times import span
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.codec import decode_approval
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import CallNode, FinishedCall, RunNode
from purra_interaction.domain.types.approvals import Approval, covers, empty_seats, restricts
from purra_interaction.domain.types.policies import Compaction, Retry
from purra_interaction.domain.types.prices import Pricing
from purra_interaction.domain.types.requests import Remember, Risk

PLAN_TOOL = "submit_plan"
MOST_DENIALS = 3  # of one call, after which nobody is asked about it again

ToolKind = Literal["function", "question", "agent", "plan", "step", "output"]


@dataclass(slots=True)
class Review:
    """A call with valid arguments, as the agent's present code judges it."""

    kind: ToolKind
    arguments: Json
    risk: Risk = "low"
    gated: bool = False
    approval: Approval | None = None
    has_rule: bool = False  # if so, `gated` and `approval` come from `DecisionContext.ruling`
    rule_error: str = ""  # what the rule raised
    rule_must_work: bool = False  # whether that error keeps even an approved call from running
    can_remember: tuple[Remember, ...] = ()
    idempotent: bool = False
    needs_plan: bool = False
    questions: list[Json] | None = None
    child: e.RunBegun | None = None
    output: str | None = None  # the JSON text of a typed result


class AgentSettings(Protocol):
    parallel_tools: bool
    request_timeout: int | None
    max_reply_tokens: int | None
    pricing: Pricing | None
    compaction: Compaction | None


class DecisionContext(Protocol):
    """What deciding needs to know that the journal does not hold."""

    def spec(self, run: RunNode) -> AgentSettings: ...

    def review(self, call: CallNode) -> Review | str:
        """A review, or the error that the model should get instead."""

    def prior_size(self, run: RunNode) -> int:
        """The characters that its model reads before the run's own messages."""

    def earlier_turns(self, run: RunNode) -> Sequence[RunNode]: ...

    def retry(self, run: RunNode) -> Retry | None:
        """How to wait out its model's outage. With None, the run fails at once."""

    def model_down_until(self, run: RunNode, now: int) -> int | None:
        """When to ask again, if other runs have found its model down and it is not to probe it."""

    def has_output_type(self, run: RunNode) -> bool: ...

    def review_output(self, run: RunNode, text: str) -> Review | str:
        """A reply's text as a typed result, or what is wrong with it."""

    def ruling(self, call: CallNode, review: Review) -> Review | None:
        """The review with the verdict of its tool's rule, or None until the rule has been run."""

    def grant(self, call: CallNode) -> str | None:
        """The id of a standing grant that covers the call."""


def refusal(tree: Tree, call: CallNode, review: Review) -> str | None:
    """Why the call may not start, whoever would approve it."""
    run = call.run
    if _needs_plan(run.begun.mode, review):
        if _follows_unaccepted_plan(call):
            return wording.PLAN_NOT_ACCEPTED
        if not run.plan:
            return wording.NEEDS_PLAN
    if review.kind == "step" and not 1 <= review.arguments["step"] <= len(run.plan):
        return f"The plan has no such step: it has {len(run.plan)}, counted from 1."
    if review.kind == "agent" and len(run.lineage) >= limits.TREE_DEPTH:
        return f"Not run: agents nest at most {limits.TREE_DEPTH} deep. Do the task yourself."
    if review.kind == "agent" and len(tree.runs) >= limits.TREE_RUNS:
        return f"Not run: one task may use {limits.TREE_RUNS} agent runs. Do the rest yourself."
    return None


def _needs_plan(mode: str, review: Review) -> bool:
    if mode == "auto":
        return review.needs_plan or review.kind == "step"
    return mode == "planned" and review.kind not in ("question", "plan")


def _follows_unaccepted_plan(call: CallNode) -> bool:
    """A call written after a new plan belongs to it, and must not run under the old one."""
    before = takewhile(lambda other: other is not call, call.run.calls)
    results = [other.result for other in before if other.name == PLAN_TOOL]
    return bool(results) and (results[-1] is None or results[-1].is_error)


def repeated(call: CallNode, review: Review) -> list[FinishedCall]:
    """The run's earlier calls that this one repeats, as the model wrote it or as it would run."""
    return [
        earlier
        for earlier in call.run.finished_calls
        if earlier.message.name == call.name
        and (
            earlier.arguments == review.arguments
            or earlier.message.arguments == call.message.arguments
        )
    ]


def approval_holds(call: CallNode, review: Review, requester: str | None, now: int) -> bool:
    """Whether the approval that the call was given covers what would run, and all that is asked."""
    given, asked = decode_approval(call.policy), review.approval
    for policy in filter(None, (given, asked)):
        if policy.valid_for and now >= call.approved_at + span("valid_for", policy.valid_for):
            return False
    if reordered(call.arguments, review.arguments):  # by a validator, so nobody saw that order
        return False
    if asked is None or not restricts(asked):
        return True
    votes = [v for v in call.votes if not (asked.not_requester and requester in (None, v.by))]
    # The votes alone are not enough: a retry of the call is decided under the policy `given`.
    return covers(given, asked) and not empty_seats(asked, votes)


def policy_to_ask(call: CallNode, review: Review) -> Approval | None:
    """The policy of the call's next request. Asking again must not get round the earlier policy.

    If the earlier policy was met, today's replaces it only if today's says who must decide. If it
    was not met, as when the run failed or was moved, today's must ask for at least as much.
    """
    earlier, asked = decode_approval(call.policy), review.approval
    if earlier is None or covers(asked, earlier) or (call.approved and restricts(asked)):
        return asked
    return replace(earlier, summary=asked.summary if asked else None)


def reordered(given: object, validated: object) -> bool:
    """Whether validation has put the items of some list in another order."""
    if isinstance(given, dict) and isinstance(validated, dict):
        return any(reordered(item, validated.get(name)) for name, item in given.items())
    if not (isinstance(given, list) and isinstance(validated, list)) or given == validated:
        return False
    before, after = list(map(digest, given)), list(map(digest, validated))
    in_both = set(before) & set(after)
    orders = [
        [item for item in dict.fromkeys(items) if item in in_both] for items in (before, after)
    ]
    return orders[0] != orders[1] or any(map(reordered, given, validated))
