"""This project under the faults, with no keys or revisions passed."""

import json

from fault_stage import BANK, Seen, Subject, main, script

from purra_interaction import (
    Agent,
    ModelRequest,
    Preset,
    Reply,
    Run,
    SqliteClarification,
    ToolCall,
    ToolContext,
    UserInputRequired,
    tool,
)
from purra_interaction.testing import FunctionModel


def model(request: ModelRequest) -> Reply | str:
    results = [
        json.loads(result.content)["answers"]["it"] if result.name == "ask_user" else result.content
        for result in request.messages[2::2]
    ]
    move = script(request.messages[0].text, results)
    if isinstance(move, str):
        return move
    ask = ToolCall("ask_user", {"questions": [{"id": "it", "prompt": "Which?"}]})
    return Reply(calls=[ask if move.name == "ask" else ToolCall("pay")])


def pay(ctx: ToolContext) -> str:
    """Make the payment."""
    return BANK.pay(ctx.idempotency_key)


def follow(run: Run) -> Seen:
    try:
        return Seen("done", run.sync.result().output)
    except UserInputRequired as pause:
        return Seen("waiting", pause.requests[0].kind, pause.request_id)


class Default(Subject):
    name = "purra"
    idempotent = False

    def open(self, process: int) -> None:
        store = SqliteClarification(self.folder / "runs.db")
        tools = [store.tool, tool(risk="high", idempotent=self.idempotent)(pay)]
        self.agent = Agent(FunctionModel(model), Preset("faults", "1"), tools=tools, store=store)
        self.store = store.sync
        self.store.list_pending()  # connects

    def start(self, story: str) -> Seen:
        return follow(self.agent.sync.submit(story))

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        if waiting.text == "approval":
            self.store.approve(waiting.ticket)
        else:
            self.store.answer(waiting.ticket, answers={"it": answer})
        return self.recover(waiting)

    def recover(self, waiting: Seen) -> Seen:
        return follow(self.store.resume(self.agent, waiting.ticket))


class Idempotent(Default):
    name = "purra, tool declared `idempotent`"
    idempotent = True


if __name__ == "__main__":
    main(Default, Idempotent)
