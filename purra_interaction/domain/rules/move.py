"""Moving a tree to other code, and what becomes of the calls that people were shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.rules import control
from purra_interaction.domain.rules.decide import result
from purra_interaction.domain.rules.opening import open_approval
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.states import ENDED


@dataclass(frozen=True, slots=True)
class RunMove:
    """Where one run of a tree goes.

    `changed` holds the calls that never started and cannot run as they were shown. Each has the
    review to ask a person about, or the error that becomes its result.
    """

    run: RunNode
    preset: list[str]
    definition: str
    changed: Mapping[CallNode, Review | str]
    request_timeout: int | None


def move(draft: Draft, moves: Sequence[RunMove], by: str | None) -> None:
    for each in moves:
        _move_run(draft, each, by)
    control.wake(draft)


def _move_run(draft: Draft, to: RunMove, by: str | None) -> None:
    tree, key = draft.tree, to.run.key
    again = [call.id for call, review in to.changed.items() if isinstance(review, Review)]
    # This entry comes first: folding it copies a person's edit from each request that closes below.
    draft.add(e.PresetMoved(to.preset, to.definition, again or None, by, run=key))
    for request in list(tree.pending.values()):
        if request.call in to.changed:
            draft.add(e.Closed(request.opened.request, "cancelled", run=key))
    for call, review in to.changed.items():
        if isinstance(review, str):
            draft.add(result(call, review, is_error=True))
        # Otherwise it is asked when the run is next executed, since only that runs a rule.
        elif tree.root.status not in ENDED and not review.has_rule:
            open_approval(draft, call, review, to.request_timeout)
