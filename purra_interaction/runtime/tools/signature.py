"""A function's signature, as a description, a JSON Schema and a validator of arguments."""

import inspect
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Optional

from pydantic import ConfigDict, Field, PydanticUserError, create_model

from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.tools.argument_schema import shown_schema
from purra_interaction.runtime.tools.arguments import Arguments
from purra_interaction.runtime.tools.docstrings import read_docstring
from purra_interaction.runtime.tools.parameters import Parameters

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)


class Signature:
    """`context` names the parameter that is annotated `context_type`, if there is one."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        self.parameters = parameters = Parameters(function)
        self.name = parameters.name
        self.description, described = read_docstring(parameters.docstring, parameters.names)
        self.context: str | None = None
        fields: dict[str, Any] = {}
        notes: dict[str, list[str]] = {}
        try:
            hints = parameters.hints(context_type)
            for param in parameters.free:
                hint = hints.get(param.name, Any)
                if self.context is None and _is(hint, context_type):
                    self.context = param.name
                else:
                    # By alias, since a parameter may be named like an attribute of pydantic's.
                    fields[f"p{len(fields)}"] = _field(param, hint)
                    notes[param.name] = [*_notes(hint), described.get(param.name, "")]
            model = create_model("Arguments", __config__=_CONFIG, **fields)
            if _holds(model.__pydantic_core_schema__, context_type):
                raise InvalidArgument(
                    f"{self.name} cannot be a tool: the model would make up its ToolContext. "
                    "Give it one parameter of just that type."
                )
            self.schema = shown_schema(model, notes)
        except NameError as error:
            raise InvalidArgument(
                f"{self.name} cannot be a tool: {str(error).splitlines()[0]}. A parameter's type "
                "must exist by then: define it first, or import it outside `if TYPE_CHECKING`."
            ) from error
        except (AttributeError, PydanticUserError, SyntaxError, TypeError) as error:
            raise InvalidArgument(
                f"{self.name} cannot be a tool: "
                f"{str(error).splitlines()[0].rstrip('.')}. Give it parameters of types that "
                "JSON can carry; pass anything else through ToolContext."
            ) from error
        self.arguments = Arguments(model, list(notes), parameters.check_keywords)


def _field(param: inspect.Parameter, hint: Any) -> tuple[Any, Any]:
    default = ... if param.default is param.empty else param.default
    if param.kind in (param.VAR_POSITIONAL, param.VAR_KEYWORD):
        hint, default = _collected(param, hint)
    elif default is None:  # defaults are stored, so `x: str = None` must take None back
        hint = Optional[hint]  # noqa: UP045
    return Annotated[hint, Field(alias=param.name)], default


def _collected(param: inspect.Parameter, hint: Any) -> tuple[Any, Any]:
    """The type and default of `*names` as one list, or of `**options` as one object."""
    if param.annotation is param.empty:  # most often a decorator without `functools.wraps`
        raise TypeError(f"`{param}` does not say what it takes")
    if getattr(typing.get_origin(hint), "_name", None) == "Unpack":
        whole = typing.get_args(hint)[0]
        return whole, ... if getattr(whole, "__required_keys__", True) else {}
    return (list[hint], []) if param.kind is param.VAR_POSITIONAL else (dict[str, hint], {})


def _notes(hint: Any) -> list[str]:
    """The plain strings in `Annotated[str, "The English name"]`, even if it is optional."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return [note for note in parts[1:] if isinstance(note, str)]
    if origin in (typing.Union, UnionType, list):
        return [note for part in parts for note in _notes(part)]
    return []


def _is(hint: Any, kind: type) -> bool:
    """Whether the hint is that type, even if it is annotated or optional."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _is(parts[0], kind)
    if origin in (typing.Union, UnionType):
        return all(part is NoneType or _is(part, kind) for part in parts)
    return hint is kind


def _holds(schema: object, kind: type) -> bool:
    """Whether a pydantic core schema builds that class, or a subclass, at any depth."""
    if isinstance(schema, dict):
        parts = [schema["schema"]] if schema.get("type") == "default" else schema.values()
        return any(_holds(part, kind) for part in parts)
    if isinstance(schema, list | tuple):
        return any(_holds(part, kind) for part in schema)
    return isinstance(schema, type) and issubclass(schema, kind)
