"""What the set-ups with our gate share, where the application saves the state at each pause."""

import json

from fault_stage import Call, SavedByHand, Seen, script

from purra_interaction import SqliteClarification

QUESTION = {"questions": [{"id": "it", "prompt": "Which?"}]}


def gated_script(story: str, results: list[str]) -> tuple[Call, dict[str, object]] | str:
    """The model, with `ask_user` for its questions. A call comes with its arguments."""
    if story == "ask":
        results = [json.loads(result)["answers"]["it"] for result in results]
    move = script(story, results)
    if isinstance(move, str):
        return move
    return (Call("ask_user", move.id), QUESTION) if story == "ask" else (move, {})


class SavedAndGated(SavedByHand):
    def open(self, process: int) -> None:
        super().open(process)
        self.store = SqliteClarification(self.folder / "purra.db")
        self.store.sync.list_pending()  # connects

    def pause(self, state: str) -> Seen:
        self.save(state)
        [request] = self.store.sync.list_pending(state="waiting")
        return Seen("waiting", request.kind, request.id)

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        if waiting.text == "approval":
            self.store.sync.approve(waiting.ticket)
        else:
            self.store.sync.answer(waiting.ticket, answers={"it": answer})
        return self.recover(waiting)
