"""A pydantic-ai agent whose approvals wait in the inbox. Run this twice: the second approves.

Needs the `pydantic-ai` extra. Or answer with `purra inbox --db inbox.db`.
"""

from pydantic_ai import Agent, AgentRunResult, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

from purra_interaction import (
    ClarificationSnapshot,
    ClarificationWorkflow,
    Question,
    SqliteClarification,
)

Output = str | DeferredToolRequests


def scripted(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Stands in for a real model."""
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(f"The tool said: {last.content}")])
    return ModelResponse([ToolCallPart("refund", {"order": 17, "amount": 40})])


store = SqliteClarification("inbox.db")
agent = Agent[None, Output](FunctionModel(scripted), output_type=[str, DeferredToolRequests])


def pay(order: int, amount: int) -> None:
    print(f"Refunded {amount} on order {order}")


@agent.tool_plain(requires_approval=True)
def refund(order: int, amount: int) -> str:
    pay(order, amount)
    return "Done"


def finish_or_ask(result: AgentRunResult[Output]) -> str:
    """The history goes into the request's checkpoint, so the inbox is the only storage."""
    if isinstance(result.output, DeferredToolRequests):
        calls = result.output.approvals
        questions = [
            Question(f"call{n}", f"Run {call.tool_name} {call.args_as_json_str()}?", type="boolean")
            for n, call in enumerate(calls, 1)
        ]
        checkpoint = {
            "history": result.all_messages_json().decode(),
            "calls": {f"call{n}": call.tool_call_id for n, call in enumerate(calls, 1)},
        }
        store.sync.ask(questions, checkpoint=checkpoint)
    else:
        print(result.output)
    return result.run_id


def start(order: int) -> None:
    finish_or_ask(agent.run_sync(f"Refund order {order}"))


def submit(snapshot: ClarificationSnapshot, key: str) -> str:
    saved = snapshot.checkpoint
    approvals = {saved["calls"][name]: answer for name, answer in snapshot.answers.items()}
    result = agent.run_sync(
        message_history=ModelMessagesTypeAdapter.validate_json(saved["history"]),
        deferred_tool_results=DeferredToolResults(approvals=approvals),
    )
    return finish_or_ask(result)


def resume(request_id: str) -> str:
    """However often this is called, and from however many processes, the agent resumes once."""
    return ClarificationWorkflow(store).sync.resume(request_id, submit=submit)


if __name__ == "__main__":
    if pending := store.sync.list_pending():
        request = pending[0]
        if request.state == "waiting":
            store.sync.answer(request.id, answers={"call1": "yes"})
        resume(request.id)
    else:
        start(17)
    for request in store.sync.list_pending():
        print(f"Asked: {request.questions[0].prompt} Run this again to answer.")
