"""A tool's options, and the rule by which its calls need approval."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import Duration, span
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.approvals import Approval, Escalation, FaultyPolicy, restricts
from purra_interaction.domain.types.requests import Remember, Risk
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.tools.context import ToolContext

Verdict = bool | Approval | Awaitable[bool | Approval]
Rule = Callable[[Json], Verdict] | Callable[[Json, ToolContext], Verdict]
NeedsApproval = bool | Approval | Rule | None


@dataclass(frozen=True)
class Policy:
    risk: Risk = "low"
    needs_approval: NeedsApproval = None
    idempotent: bool = False
    timeout: Duration | None = None
    needs_plan: bool = False

    def __post_init__(self) -> None:
        if self.risk not in get_args(Risk):
            raise InvalidArgument(f"`risk` must be low, medium or high, not {self.risk!r}.")
        if not isinstance(self.needs_approval, bool | Approval | None):
            _ = self.rule_takes_context
        span("timeout", self.timeout)

    @cached_property
    def rule_takes_context(self) -> bool:
        """Whether the rule needs a second argument. One that has a default is left alone."""
        rule = self.needs_approval
        if callable(rule) and rule is not Approval:
            for count in (1, 2):
                try:
                    with suppress(ValueError):  # a built-in may have no signature
                        inspect.signature(rule).bind(*range(count))
                except TypeError:
                    continue
                return count == 2
        raise InvalidArgument(
            "`needs_approval` must be a bool, an Approval(...), or a function of (arguments) or "
            f"(arguments, ctx), not {rule!r}."
        )

    @property
    def grantable(self) -> bool:
        """Whether every call needs an approval that a grant can stand in for."""
        needs = self.needs_approval
        if isinstance(needs, Approval):
            return not restricts(needs)
        return self.risk == "high" if needs is None else needs is True

    def review(self, arguments: Json) -> Review:
        """A rule is not run here, as it may be slow. Its verdict is added by `with_verdict`."""
        needs, has_rule = self.needs_approval, callable(self.needs_approval)
        can_remember: tuple[Remember, ...] = ("run",) if has_rule else ("run", "always")
        review = Review(
            "function",
            arguments,
            self.risk,
            has_rule=has_rule,
            can_remember=can_remember,
            idempotent=self.idempotent,
            needs_plan=self.needs_plan,
        )
        if has_rule:
            return review
        return with_verdict(review, self.risk == "high" if needs is None else needs)


def with_verdict(review: Review, verdict: object) -> Review:
    """A rule that returns None may have forgotten a case, so that needs approval too."""
    several = isinstance(verdict, list | tuple) and any(isinstance(v, Approval) for v in verdict)
    # These are truthy, so without this check they would open a request that anyone may approve.
    if several or verdict is Approval or isinstance(verdict, Escalation):
        raise FaultyPolicy(f"A rule must return a bool or one Approval(...), not {verdict!r}.")
    approval = verdict if isinstance(verdict, Approval) else None
    return replace(
        review,
        gated=verdict is None or bool(verdict),
        approval=approval,
        can_remember=() if restricts(approval) else review.can_remember,
    )
