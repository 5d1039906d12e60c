"""Tools: what a user's function becomes, and how a call of it is reviewed."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypeVar, get_args, overload

from purra_interaction.base.jsontext import Json
from purra_interaction.base.log import log
from purra_interaction.base.times import Duration, span
from purra_interaction.concurrency.interruptions import pass_on_exit
from purra_interaction.concurrency.tasks import call, is_async
from purra_interaction.domain.journal.state import AskOutcome
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.messages import ToolSpec
from purra_interaction.domain.types.requests import Remember, Risk
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.tools.signature import Signature

P = ParamSpec("P")
R = TypeVar("R")
Rule = Callable[[Json], bool]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what every provider accepts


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
    """

    run_id: str
    scope: str
    idempotency_key: str
    context: Any = None
    deps: Any = field(default=None, repr=False)
    outcome: AskOutcome | None = None
    answers: Json = field(default_factory=dict)
    state: Any = None


class Tool(ABC):
    """What a model can call. Make one with `@tool` or `Agent.as_tool`, not by subclassing.

    Attributes:
        name: What the model calls it by.
    """

    def __init__(self, name: str, description: str, parameters: Json) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidArgument(
                f"{name!r} cannot name a tool. Use 1 to 64 letters, digits, `_` or `-`."
            )
        self.name = name
        self.spec = ToolSpec(name, description, parameters)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @abstractmethod
    def _review(self, arguments: Json) -> Review:
        """Validate the arguments and apply today's rules. Whatever it raises refuses the call."""


@dataclass(frozen=True, slots=True)
class Policy:
    risk: Risk = "low"
    needs_approval: bool | Rule | None = None
    idempotent: bool = False
    timeout: Duration | None = None
    needs_plan: bool = False

    def __post_init__(self) -> None:
        if self.risk not in get_args(Risk):
            raise InvalidArgument(f"`risk` must be low, medium or high, not {self.risk!r}.")
        rule = self.needs_approval
        if not isinstance(rule, bool | None) and (not callable(rule) or is_async(rule)):
            raise InvalidArgument("`needs_approval` must be a bool, or a sync function of a dict.")
        span("timeout", self.timeout)

    @property
    def grantable(self) -> bool:
        """Whether every call needs approval. A grant never overrides a rule on arguments."""
        return self.risk == "high" if self.needs_approval is None else self.needs_approval is True

    def review(self, arguments: Json, values: Callable[[Json], Json]) -> Review:
        rule = self.needs_approval
        can_remember: tuple[Remember, ...] = ("run",) if callable(rule) else ("run", "always")
        if callable(rule):
            try:
                verdict: object = rule(values(arguments))
                gated = verdict is None or bool(verdict)
            except BaseException as error:
                pass_on_exit(error)
                log.exception("A needs_approval rule raised, so the call needs approval")
                gated = True
        else:
            gated = self.grantable
        return Review(
            "function", arguments, self.risk, gated, can_remember, self.idempotent, self.needs_plan
        )


class ActingTool(Tool):
    """A tool with effects outside the journal."""

    policy: Policy
    uses_context = True
    uses_thread = False  # if so, it cannot be interrupted

    @abstractmethod
    async def act(self, arguments: Json, context: ToolContext) -> object:
        """Run one attempt, and return its result or an `Ask`."""


class FunctionTool(ActingTool, Generic[P, R]):
    """A function as a tool. It can still be called as the function that it was."""

    def __init__(self, function: Callable[P, R], name: str | None, policy: Policy) -> None:
        self._function = function
        self._signature = Signature(function, ToolContext)
        name = name or self._signature.name
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidArgument(f"{name} is a generator. A tool must return its result.")
        super().__init__(name, self._signature.description, self._signature.schema)
        self.policy = policy
        self.uses_context = self._signature.context is not None
        self.uses_thread = not is_async(function)
        self.__doc__ = function.__doc__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def _review(self, arguments: Json) -> Review:
        reader = self._signature.arguments
        return self.policy.review(reader.normalise(arguments), reader.values)

    async def act(self, arguments: Json, context: ToolContext) -> object:
        values = self._signature.arguments.values(arguments)
        if self._signature.context:
            values[self._signature.context] = context
        args, kwargs = self._signature.parameters.bind(values)
        return await call(self._function, *args, **kwargs)


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    risk: Risk = "low",
    needs_approval: bool | Rule | None = None,
    idempotent: bool = False,
    timeout: Duration | None = None,
    needs_plan: bool = False,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    risk: Risk = "low",
    needs_approval: bool | Rule | None = None,
    idempotent: bool = False,
    timeout: Duration | None = None,
    needs_plan: bool = False,
) -> Any:
    """Make a sync or async function a tool. Its signature and docstring are what the model sees.

    Args:
        name: Defaults to the function's.
        risk: `low` runs, `medium` runs and leaves a notice in the log, `high` needs approval.
        needs_approval: Overrides `risk`. A function gets the validated arguments as a dict;
            if it raises or returns None, the call needs approval.
        idempotent: Repeating a call with the same `ctx.idempotency_key` is harmless, so one
            that is cut short runs again instead of waiting for a person.
        timeout: For one attempt. Time spent waiting for a person does not count.
        needs_plan: In `auto` mode, the model must submit a plan before it calls this.
    """
    policy = Policy(risk, needs_approval, idempotent, timeout, needs_plan)

    def decorate(function: Callable[P, R]) -> FunctionTool[P, R]:
        return FunctionTool(function, name, policy)

    return decorate if function is None else decorate(function)
