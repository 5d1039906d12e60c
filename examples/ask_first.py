"""The application asks before any run exists. Run this twice: the answer starts exactly one run."""

from purra_interaction import (
    Agent,
    ClarificationSnapshot,
    ClarificationWorkflow,
    ModelRequest,
    Preset,
    Question,
    Run,
    SqliteClarification,
    UserMessage,
)
from purra_interaction.testing import FunctionModel


def scripted(request: ModelRequest) -> str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    [prompt] = [message for message in request.messages if isinstance(message, UserMessage)]
    return f"Done: {prompt.text}"


store = SqliteClarification("deploys.db")
agent = Agent(FunctionModel(scripted), Preset("deployer", "1"), store=store)


async def submit(snapshot: ClarificationSnapshot, key: str) -> Run:
    prompt = f"Deploy {snapshot.checkpoint['service']} to {snapshot.answers['env']}"
    return await agent.submit(prompt, key=key)


if __name__ == "__main__":
    if pending := store.sync.list_pending():
        ready = store.sync.answer(pending[0].id, answers={"env": "staging"})
        # `agent.submit` returns the first run for a repeated key, so there is nothing to find.
        workflow = ClarificationWorkflow(store)
        run_id = workflow.sync.resume(ready.id, submit=submit, find=lambda key: None)
        print(store.sync.get_run(run_id, agent).sync.result().output)
    else:
        question = Question("env", "Which environment?", choices=["staging", "production"])
        store.sync.ask(question, checkpoint={"service": "billing"})
        print(f"Asked: {question.prompt} Run this again to answer.")
