"""Requests and grants, as users see them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.types.approvals import Approval, Vote
from purra_interaction.domain.types.states import RequestKind, RequestState, Verb
from purra_interaction.domain.types.views import View

Risk = Literal["low", "medium", "high"]
Remember = Literal["run", "always"]
Outcome = Literal["done", "retry", "fail"]


class Call(View):
    """The tool call that a request is about.

    Attributes:
        arguments: Validated, with defaults filled in: what will run, or what ran.
        reason: What the model wrote beside the call.
        can_remember: The values of `remember` that an approval of it accepts.
        idempotency_key: What the tool saw as `ctx.idempotency_key`.
        may_be_running: On a `reconcile` request, whether the call may not have ended yet.
        repeats: How many earlier calls of the run had this very name and these arguments.
    """

    name: str
    arguments: Json
    risk: Risk = "low"
    reason: str = ""
    can_remember: tuple[Remember, ...] = ()
    idempotency_key: str = ""
    may_be_running: bool = False
    repeats: int = 0


class SpentBudget(View):
    """The budget that a request is about. `name` is a field of `Budgets`."""

    name: str
    limit: int | float
    used: int | float


class Decision(View):
    """How a request was settled: the verb, and what was passed to it."""

    verb: Verb
    reason: str | None = None
    remember: Remember | None = None
    arguments: Json | None = None
    extend: Json | None = None
    outcome: Outcome | None = None
    result: str | None = None


class Request(View):
    """One thing that a person must settle.

    Attributes:
        kind: `"question"`, `"approval"`, `"budget"` or `"reconcile"`.
        state: `"waiting"`, then `"ready"` once settled, then `"resumed"`; or `"expired"` or
            `"cancelled"`. A question from `store.ask` is `"resuming"` while it is submitted.
        revision: Starts at 1 and rises with each change.
        run_id: The run that asks. A question from `store.ask` has none until it is resumed.
        agent_path: Preset ids, from the root's agent down to the one that asks.
        call: What an `approval` or a `reconcile` request is about.
        budget: What a `budget` request is about.
        detail: For `budget` and `reconcile` requests, what happened. For an approval, why its rule
            failed, if it did.
        answers: By question id, normalised. None until the questions are answered.
        approval: Who must decide, if the tool or the question's `to` said.
        votes: The approvals that stand. An edit voids those before it, and while the request waits,
            `call` shows the edited arguments.
        still_needed: How many more people of each role it waits for. With no roles, the key is "".
        escalated_to: The roles that may now fill any seat.
        requested_by: Whom its run was submitted for.
        labels: Those of its run, or those given to `store.ask`.
        arguments_revision: The revision at which `call` was last edited, or else 1.
    """

    id: str
    kind: RequestKind
    state: RequestState
    revision: int
    scope: str
    run_id: str | None
    root_run_id: str | None
    agent_path: tuple[str, ...] = ()
    questions: tuple[Question, ...] = ()
    call: Call | None = None
    budget: SpentBudget | None = None
    detail: str = ""
    answers: dict[str, Any] | None = None
    decision: Decision | None = None
    settled_by: str | None = None
    created_at: datetime
    settled_at: datetime | None = None
    expires_at: datetime | None = None
    approval: Approval | None = None
    votes: tuple[Vote, ...] = ()
    still_needed: dict[str, int] = Field(default_factory=dict)
    escalated_to: tuple[str, ...] = ()
    requested_by: str | None = None
    arguments_revision: int = 1
    labels: dict[str, str] = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.id)


class Grant(View):
    """A standing permission for one tool of one preset id, in one scope."""

    id: str
    scope: str
    preset_id: str
    tool: str
    granted_by: str | None
    created_at: datetime
