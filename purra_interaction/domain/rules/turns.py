"""When a queued turn of a conversation begins."""

from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.types.states import ENDED


def dequeue(draft: Draft) -> None:
    """The earlier turns have ended. A stopped turn keeps its place, and an ended one is skipped."""
    if draft.tree.root.status not in ENDED:
        draft.add(e.Dequeued())
