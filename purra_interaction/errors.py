"""Every error that the library raises. Each message names the cause and what to do next."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

if TYPE_CHECKING:
    from purra_interaction.domain.types.requests import Request


class PurraError(Exception):
    """The base of all errors. `code` is stable; the message is for people and may change."""

    code: ClassVar[str] = "error"

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls __init__ with `args`, which fits no subclass that has fields.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class UserInputRequired(PurraError):
    """The run waits for a person. `requests` lists all that wait, oldest first."""

    code = "user_input_required"

    def __init__(
        self, run_id: str, requests: Sequence["Request"], then: str = "resume the run"
    ) -> None:
        self.run_id = run_id
        self.requests = list(requests)
        self.request_id = requests[0].id
        waiting = ", ".join(f"{request.kind} {request.id}" for request in requests)
        super().__init__(f"Run {run_id} waits for {waiting}. Settle that, then {then}.")


class NotFound(PurraError):
    """No such run, request or grant exists in this scope."""

    code = "not_found"


class InvalidArgument(PurraError, ValueError):
    """The calling code passed something that can never work."""

    code = "invalid_argument"


class InvalidAnswer(PurraError):
    """An answer or an edit was refused. `problems` maps each faulty name to what is wrong."""

    code = "invalid_answer"

    def __init__(self, problems: Mapping[str, str]) -> None:
        self.problems = dict(problems)
        super().__init__("; ".join(f"{name}: {fault}" for name, fault in problems.items()))


class NotAllowed(PurraError):
    """This person may not do that. The message says who may. Nothing was changed."""

    code = "not_allowed"


class LimitExceeded(PurraError):
    """A value is larger or deeper than can be stored."""

    code = "limit_exceeded"


class Conflict(PurraError):
    """The call does not fit the current state. Nothing was changed."""

    code = "conflict"


class RevisionConflict(Conflict):
    """The request has changed since it was read."""

    code = "revision_conflict"


class IdempotencyConflict(Conflict):
    """The key was already used with another payload."""

    code = "idempotency_conflict"


class RequestClosed(Conflict):
    """The request no longer waits."""

    code = "request_closed"


class WrongRequestKind(Conflict):
    """This kind of request is settled by another call."""

    code = "wrong_request_kind"


class ConversationBusy(Conflict):
    """An earlier turn of the conversation has not ended. `run_id` is that turn's."""

    code = "conversation_busy"

    def __init__(self, *args: object, run_id: str | None = None) -> None:
        super().__init__(*args)
        self.run_id = run_id


class SubmitUncertain(Conflict):
    """An earlier `submit` was cut short, and may or may not have started its run."""

    code = "submit_uncertain"


class AgentMismatch(PurraError):
    """This agent cannot continue that run. The run is untouched."""

    code = "agent_mismatch"


class ToolNotFound(AgentMismatch):
    """The run waits on a tool that this agent does not have."""

    code = "tool_not_found"


class RunError(PurraError):
    """A run came to rest with no output. `run_id` names it."""

    def __init__(self, message: str, *, run_id: str | None = None) -> None:
        super().__init__(message)
        self.run_id = run_id


class RunFailed(RunError):
    """The run failed. `run.proceed()` takes it up again."""

    code = "run_failed"


class BudgetExceeded(RunFailed):
    """A budget is spent."""

    code = "budget_exceeded"


class DeadlineExceeded(RunFailed):
    """The deadline has passed."""

    code = "deadline_exceeded"


ErrorKind = Literal["rate_limit", "unavailable", "context", "auth", "quota", "request", "other"]


class ModelError(RunFailed):
    """The model raised. A model of your own raises this to say what kind of failure it was.

    `kind` is `"rate_limit"`, `"unavailable"`, `"context"` (the history is too long), `"auth"`,
    `"quota"`, `"request"` (the provider refuses it as it is) or `"other"`. `retry_after` is how
    many seconds the provider asked to be left alone, if it did. `retryable` says that the reply
    broke off, so the call is made again, up to twice.
    """

    code = "model_error"
    # For an error that was pickled without them.
    kind: ErrorKind = "other"
    retry_after: float | None = None

    def __init__(
        self,
        message: str,
        *,
        run_id: str | None = None,
        retryable: bool = False,
        kind: ErrorKind = "other",
        retry_after: float | timedelta | None = None,
    ) -> None:
        super().__init__(message, run_id=run_id)
        if kind not in get_args(ErrorKind):
            raise InvalidArgument(
                f"`kind` must be one of {', '.join(get_args(ErrorKind))}, not {kind!r}."
            )
        wait = retry_after.total_seconds() if isinstance(retry_after, timedelta) else retry_after
        if wait is not None and not (isinstance(wait, int | float) and 0 <= wait < math.inf):
            raise InvalidArgument(f"`retry_after` must be seconds from 0 up, not {retry_after!r}.")
        self.retryable, self.kind, self.retry_after = retryable, kind, wait


class RunCancelled(RunError):
    """The run was cancelled, for good."""

    code = "run_cancelled"


class RunStopped(RunError):
    """The run was stopped. `run.proceed()` takes it up again."""

    code = "run_stopped"


class WaitTimeout(PurraError, TimeoutError):
    """`run.wait(timeout)` gave up. The run goes on."""

    code = "wait_timeout"


class StorageError(PurraError):
    """The database could not be read or written."""

    code = "storage_error"


class UnreadableData(StorageError):
    """Something stored cannot be read by this process, and trying again will not help."""


class Damaged(UnreadableData):
    """Something stored is not what any release writes."""


class NewerData(UnreadableData):
    """Something stored is whole, but in a format that only a newer release can read."""


class OutcomeUnknown(PurraError):
    """Raise this in a tool that cannot tell whether its effect happened."""

    code = "outcome_unknown"
