"""What Python knows of a callable: its name, its docstring, and its parameters' resolved types."""

import inspect
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from purra_interaction.base.jsontext import Json
from purra_interaction.errors import InvalidArgument


class Parameters:
    """`free` leaves out what a partial binds: it may be secret, and must not change."""

    def __init__(self, function: Callable[..., Any]) -> None:
        layers = list(_layers(function))
        self._inner = layers[-1]
        named = next((f for f in layers if hasattr(f, "__name__")), type(self._inner))
        self.name: str = named.__name__
        self.docstring = inspect.getdoc(named) or ""
        if named is type(self._inner) and inspect.isfunction(named.__call__):
            self.docstring = f"{self.docstring}\n\n{inspect.cleandoc(named.__call__.__doc__ or '')}"
        self.bound = {name for f in layers if isinstance(f, partial) for name in f.keywords}
        try:
            found = list(inspect.signature(function).parameters.values())
        except ValueError as error:  # some built-in functions have none
            raise InvalidArgument(f"{self.name} cannot be a tool: {error}. Wrap it.") from None
        if found and found[0].name in ("self", "cls") and found[0].annotation is found[0].empty:
            raise InvalidArgument(
                f"{self.name} is a method, so the model would be asked for `{found[0].name}`. "
                f"Leave out @tool, and pass tool(instance.{self.name})."
            )
        self.free = [param for param in found if param.name not in self.bound]
        self.names = self.bound | {param.name for param in found}

    def hints(self, known: type) -> dict[str, Any]:
        """The free parameters' types. `known` may have been imported for type checking only.

        No other annotation is evaluated, so the return type need not exist when the program runs.
        """
        written = {p.name: p.annotation for p in self.free if p.annotation is not p.empty}
        return typing.get_type_hints(
            SimpleNamespace(__annotations__=written),
            {known.__name__: known},
            _visible_names(self._inner),
            include_extras=True,
        )

    def check_keywords(self, values: Json) -> None:
        """What goes to `**options` must not stand in for another parameter, hidden or not."""
        for param in self.free:
            if param.kind is param.VAR_KEYWORD and (
                taken := (self.names - {param.name}) & values[param.name].keys()
            ):
                raise ValueError(f"{param.name} cannot hold {', '.join(sorted(taken))}")

    def bind(self, values: Json) -> tuple[list[Any], Json]:
        """The positional and keyword arguments that pass these values."""
        has_rest = any(param.kind is param.VAR_POSITIONAL for param in self.free)
        args: list[Any] = []
        kwargs: Json = {}
        for param in self.free:
            value = values[param.name]
            if param.kind is param.VAR_POSITIONAL:
                args.extend(value)
            elif param.kind is param.VAR_KEYWORD:
                kwargs.update(value)
            elif param.kind is param.POSITIONAL_ONLY or (
                has_rest and param.kind is param.POSITIONAL_OR_KEYWORD
            ):
                args.append(value)
            else:
                kwargs[param.name] = value
        return args, kwargs


def _layers(function: Any) -> Iterator[Any]:
    """The function, and what its partials and decorators wrap."""
    while function is not None:
        yield function
        inner = function.func if isinstance(function, partial) else None
        function = inner or getattr(function, "__wrapped__", None)


def _visible_names(target: Any) -> Json:
    """What the names in a quoted annotation mean where the function was defined."""
    owner: Any
    if inspect.isclass(target):
        owner, function = target, target.__init__
    elif inspect.isroutine(target):
        owner, function = getattr(target, "__self__", None), target
    else:
        owner, function = target, target.__call__
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function):
        return {}
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    names |= _enclosing_locals(function)
    for base in reversed((owner if inspect.isclass(owner) else type(owner)).__mro__):
        names |= {name: value for name, value in vars(base).items() if inspect.isclass(value)}
    return names | {param.__name__: param for param in getattr(function, "__type_params__", ())}


def _enclosing_locals(function: Any) -> Json:
    """The variables of the calls, still running, inside which the function was defined."""
    names: Json = {}
    frame = inspect.currentframe()
    while frame:
        encloses = function.__code__.co_qualname.startswith(f"{frame.f_code.co_qualname}.")
        if encloses and frame.f_globals is function.__globals__:
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
