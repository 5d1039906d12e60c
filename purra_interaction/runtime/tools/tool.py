"""Tools: what a user's function becomes, and how a call of it is reviewed."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Generic, ParamSpec, TypeVar, overload

from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import Duration
from purra_interaction.concurrency.tasks import call, is_async
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.messages import ToolSpec
from purra_interaction.domain.types.requests import Risk
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tools.policy import NeedsApproval, Policy
from purra_interaction.runtime.tools.signature import Signature

P = ParamSpec("P")
R = TypeVar("R")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what every provider accepts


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
        """Validate the arguments, and say what the call needs. Any error refuses the call."""


def checked_tool(tool: object) -> Tool:
    if not isinstance(tool, Tool):
        name = getattr(tool, "__name__", tool)
        raise InvalidArgument(f"{name} is not a tool. Decorate it with @tool.")
    return tool


class ActingTool(Tool):
    """A tool with effects outside the journal."""

    policy: Policy
    uses_context = True
    uses_thread = False  # if so, it cannot be interrupted

    def values(self, arguments: Json) -> Json:
        """The stored arguments as the tool and its rule get them."""
        return deepcopy(arguments)

    @abstractmethod
    async def act(self, arguments: Json, context: ToolContext, *, gated: bool) -> object:
        """Run one attempt, and return its result or an `Ask`. A `gated` call needed permission."""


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
        return self.policy.review(self._signature.arguments.normalise(arguments))

    def values(self, arguments: Json) -> Json:
        return self._signature.arguments.values(arguments)

    async def act(self, arguments: Json, context: ToolContext, *, gated: bool) -> object:
        values = self.values(arguments)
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
    needs_approval: NeedsApproval = None,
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
    needs_approval: NeedsApproval = None,
    idempotent: bool = False,
    timeout: Duration | None = None,
    needs_plan: bool = False,
) -> Any:
    """Make a sync or async function a tool. Its signature and docstring are what the model sees.

    Args:
        name: Defaults to the function's.
        risk: `low` runs, `medium` runs and leaves a notice in the log, `high` needs approval.
        needs_approval: Overrides `risk`: a bool, an `Approval`, or a sync or async function of
            `(arguments)` or `(arguments, ctx)` that returns one. If the function raises or returns
            None, the call needs approval.
        idempotent: Repeating a call with the same `ctx.idempotency_key` is harmless, so one
            that is cut short runs again instead of waiting for a person.
        timeout: For one attempt. Time spent waiting for a person does not count.
        needs_plan: In `auto` mode, the model must submit a plan before it calls this.
    """
    policy = Policy(risk, needs_approval, idempotent, timeout, needs_plan)

    def decorate(function: Callable[P, R]) -> FunctionTool[P, R]:
        return FunctionTool(function, name, policy)

    return decorate if function is None else decorate(function)
