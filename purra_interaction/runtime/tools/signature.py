"""A function's signature and docstring, as a JSON Schema and a validator of arguments."""

import inspect
import typing
from collections.abc import Callable, Iterator
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Optional

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.tools.set_order import SetOrder

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)
_DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the name, and costs tokens

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Json:
        """An edit is checked against this schema alone, and pydantic's allows any string."""
        found = super().decimal_schema(schema)
        for choice in found.get("anyOf", ()):
            if choice.get("type") == "string":
                choice.setdefault("pattern", _DECIMAL)
        return found


class Signature:
    """`context` names the parameter that is annotated `context_type`, if there is one."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        plain = next((f for f in _layers(function) if hasattr(f, "__name__")), function)
        self.name: str = getattr(plain, "__name__", "")
        self.description, described = _read_docstring(plain)
        self.context: str | None = None
        self._names: list[str] = []
        fields: dict[str, Any] = {}
        label = self.name or function
        try:
            for param in _parameters(function, label):
                if self.context is None and _is(param.annotation, context_type):
                    self.context = param.name
                else:
                    # By alias, since a parameter may be named like an attribute of pydantic's.
                    fields[f"p{len(fields)}"] = _field(param, described.get(param.name))
                    self._names.append(param.name)
            self._model: type[BaseModel] = create_model("Arguments", __config__=_CONFIG, **fields)
            if _holds(self._model.__pydantic_core_schema__, context_type):
                raise InvalidArgument(
                    f"{label} cannot be a tool: the model would make up its ToolContext. "
                    "Give it one parameter of just that type."
                )
            self.schema = self._model.model_json_schema(schema_generator=_Schema)
        except (NameError, PydanticUserError, TypeError) as error:
            raise InvalidArgument(
                f"{label} cannot be a tool: "
                f"{str(error).splitlines()[0].rstrip('.')}. Give it named parameters of types that "
                "JSON can carry, defined at module level; pass anything else through ToolContext."
            ) from error
        del self.schema["title"]
        self._sets = SetOrder(self._model) if "uniqueItems" in dumps(self.schema) else None

    def values(self, arguments: Json) -> Json:
        """What the function is called with. A `ValueError` says what is wrong."""
        return dict(zip(self._names, self._validate(arguments).__dict__.values(), strict=True))

    def normalise(self, arguments: Json) -> Json:
        """The arguments as they are stored, shown and run: valid, with defaults filled in."""
        valid = self._validate(arguments)
        dumped = valid.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        stored: Json = limits.check_json("arguments", dumped)
        if self._sets:
            stored = self._sets.as_given(stored, arguments)
        if stored != arguments:
            again = self._validate(stored).__dict__
            # An untyped default, such as `()`, may come back as JSON's nearest type.
            changed = [
                name
                for name, (field, value) in zip(self._names, valid.__dict__.items(), strict=True)
                if value != again[field]
                and (name in arguments or type(value) is type(again[field]))
            ]
            if changed:
                raise ValueError(f"{', '.join(changed)} would change on being stored as JSON")
        return stored

    def _validate(self, arguments: Json) -> BaseModel:
        # A copy, since values of loose types are passed through and the tool may change them.
        copy = limits.check_json("arguments", arguments)
        try:
            return self._model.model_validate(copy)
        except ValidationError as error:
            faults = error.errors()
        try:  # a strict type takes a date or an enum only from JSON
            return self._model.model_validate_json(dumps(arguments))
        except ValidationError as error:
            faults = faults if error.errors()[0]["type"] == "json_invalid" else error.errors()
        raise ValueError(
            "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in faults[:10])
        )


def _layers(function: Any) -> Iterator[Any]:
    """The function, and what its partials and decorators wrap."""
    while function is not None:
        yield function
        inner = function.func if isinstance(function, partial) else None
        function = inner or getattr(function, "__wrapped__", None)


def _read_docstring(function: object) -> tuple[str, dict[str, str | None]]:
    """What the docstring says of the function, and of each parameter."""
    import docstring_parser  # here, so that a process with no tools never pays for it

    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    description = "\n\n".join(filter(None, (doc.short_description, doc.long_description)))
    return description, {param.arg_name: param.description for param in doc.params}


def _parameters(function: Callable[..., Any], label: object) -> list[inspect.Parameter]:
    """Leaves out what a partial binds: the model must not change it, and it may be secret."""
    bound = {name for f in _layers(function) if isinstance(f, partial) for name in f.keywords}
    found = list(inspect.signature(function, eval_str=True).parameters.values())
    if found and found[0].name in ("self", "cls") and found[0].annotation is found[0].empty:
        raise InvalidArgument(
            f"{label} is a method, so the model would be asked for `{found[0].name}`. "
            f"Leave out @tool, and pass tool(instance.{label})."
        )
    return [param for param in found if param.name not in bound]


def _field(param: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    if param.kind not in (param.POSITIONAL_OR_KEYWORD, param.KEYWORD_ONLY):
        raise TypeError(f"`{param}` cannot be passed by name")
    hint: Any = Any if param.annotation is param.empty else param.annotation
    about: Json = {"description": description} if description else {}
    default = ... if param.default is param.empty else param.default
    if default is None:  # defaults are stored, so `x: str = None` must take None back
        hint = Optional[hint]  # noqa: UP045
    return Annotated[hint, Field(alias=param.name, **about)], default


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
