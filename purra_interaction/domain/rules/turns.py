"""When a turn of a conversation may begin."""

from collections.abc import Sequence

from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.types.states import ENDED, RunStatus
from purra_interaction.errors import ConversationBusy


def refuse_busy(conversation: str, run_id: str, status: RunStatus, waiting: Sequence[str]) -> None:
    """Raise unless a conversation's current turn has ended. `waiting` holds its requests' ids."""
    if status in ENDED:
        return
    if status == "stopped":
        state = "is stopped. Call proceed() on it"
    elif waiting:
        state = f"waits for {', '.join(waiting)}. Settle that"
    else:
        state = f"is {status}. Let it end"
    raise ConversationBusy(
        f"Conversation {conversation!r} is busy: run {run_id} {state}, or cancel the run.",
        run_id=run_id,
    )


def dequeue(draft: Draft) -> None:
    """The earlier turns have ended. A stopped turn keeps its place, and an ended one is skipped."""
    if draft.tree.root.status not in ENDED:
        draft.add(e.Dequeued())
