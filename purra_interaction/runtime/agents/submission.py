"""Checking what a caller gives with a new run, be it an agent's or that of `store.call`."""

from collections.abc import Mapping
from typing import Any, get_args

from purra_interaction.base import limits
from purra_interaction.base.ids import new_id
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.types.attachments import Attachment, references
from purra_interaction.domain.types.budgets import Budgets, default_budgets
from purra_interaction.domain.types.people import Person, name_of
from purra_interaction.domain.types.runs import WhenBusy
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.storage.operations.submit import Submission


def submission(
    spec: AgentSpec,
    scope: str,
    begun: RunBegun,
    attachments: tuple[Attachment, ...] = (),
    *,
    key: str | None,
    context: Any,
    budgets: Budgets | None = None,
    conversation: str | None = None,
    when_busy: WhenBusy = "raise",
    requested_by: Person | str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Submission:
    """It completes `begun`, the run's first entry. See `Agent.submit` for the options."""
    if not isinstance(budgets, Budgets | None):
        raise InvalidArgument(
            f"`budgets` must be like Budgets(max_model_calls=10), not {budgets!r}."
        )
    budgets = budgets or default_budgets()
    if budgets.max_cost_usd is not None and (fault := spec.price_fault()):
        raise InvalidArgument(fault)
    if key is not None:
        key = limits.check_name("key", key)
    if conversation is not None:
        conversation = limits.check_name("conversation id", conversation)
    limits.check_one_of("when_busy", when_busy, get_args(WhenBusy))
    begun.attachments = references(attachments)
    begun.context = limits.check_json("context", context)
    begun.requested_by = name_of(requested_by)
    begun.labels = limits.check_labels(labels) or None
    begun.trace = spec.tracer.mark()
    definition = spec.definition(begun.mode)
    return Submission(
        new_id("run"), scope, begun, budgets, definition, key, conversation, attachments, when_busy
    )
