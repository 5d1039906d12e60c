"""What a tool, or its rule on approval, can know of the call that it is given."""

from dataclasses import dataclass, field
from typing import Any

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.state import AskOutcome


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Annotate a tool's parameter with this to receive it. The model never sees it.

    Attributes:
        idempotency_key: The same on every attempt of this call. Pass it to the service you call.
        context: The JSON that was stored with the run.
        deps: From `Agent(deps=)`: clients and credentials, which are never stored.
        outcome: None at first. After the tool has returned an `Ask`, what came of it.
        answers: The answers to that `Ask`, if it was answered.
        state: The `state` of that `Ask`.
        requested_by: Whom the run was submitted for.
    """

    run_id: str
    scope: str
    idempotency_key: str
    context: Any = None
    deps: Any = field(default=None, repr=False)
    outcome: AskOutcome | None = None
    answers: Json = field(default_factory=dict)
    state: Any = None
    requested_by: str | None = None
