"""A function's signature and docstring, as a JSON Schema and a validator of arguments."""

import inspect
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Optional

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from purra_interaction.domain import limits
from purra_interaction.domain.jsontext import Json
from purra_interaction.errors import InvalidArgument

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)
_DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the name, and costs tokens

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Json:
        """A person's edit is checked against this alone, and pydantic's takes any string."""
        found = super().decimal_schema(schema)
        for choice in found.get("anyOf", ()):
            if choice.get("type") == "string":
                choice.setdefault("pattern", _DECIMAL)
        return found


class Signature:
    """`context` names the parameter that is annotated `context_type`, if there is one."""

    def __init__(self, function: Callable[..., Any], context_type: type) -> None:
        import docstring_parser  # here, so that a process with no tools never pays for it

        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = "\n\n".join(filter(None, (doc.short_description, doc.long_description)))
        self.context: str | None = None
        self._names: list[str] = []
        described = {param.arg_name: param.description for param in doc.params}
        fields: dict[str, Any] = {}
        label = getattr(function, "__name__", function)
        try:
            for name, param in inspect.signature(function, eval_str=True).parameters.items():
                hint = Any if param.annotation is param.empty else param.annotation
                if self.context is None and _is(hint, context_type):
                    self.context = name
                    continue
                if name in ("self", "cls") and hint is Any and not (fields or self.context):
                    raise InvalidArgument(
                        f"{label} is a method, so the model would be asked for `{name}`. "
                        f"Leave out @tool, and pass tool(instance.{label})."
                    )
                if param.kind not in (param.POSITIONAL_OR_KEYWORD, param.KEYWORD_ONLY):
                    raise TypeError(f"`{param}` cannot be passed by name")
                # By alias, since a parameter may be named like an attribute of pydantic's.
                about: Json = {"description": described[name]} if described.get(name) else {}
                default = ... if param.default is param.empty else param.default
                if default is None:  # defaults are stored, so `x: str = None` must take None back
                    hint = Optional[hint]  # noqa: UP045
                fields[f"p{len(fields)}"] = (Annotated[hint, Field(alias=name, **about)], default)
                self._names.append(name)
            self._model: type[BaseModel] = create_model("Arguments", __config__=_CONFIG, **fields)
            if _holds(self._model.__pydantic_core_schema__, context_type):
                raise InvalidArgument(
                    f"{label} cannot be a tool: the model would "
                    "make up its ToolContext. Give it one parameter of just that type."
                )
            self.schema = self._model.model_json_schema(schema_generator=_Schema)
        except (NameError, PydanticUserError, TypeError) as error:
            raise InvalidArgument(
                f"{label} cannot be a tool: "
                f"{str(error).splitlines()[0].rstrip('.')}. Give it named parameters of types that "
                "JSON can carry, defined at module level; pass anything else through ToolContext."
            ) from error
        del self.schema["title"]

    def values(self, arguments: Json) -> Json:
        """What the function is called with. A `ValueError` says what is wrong."""
        return dict(zip(self._names, self._validate(arguments).__dict__.values(), strict=True))

    def normalise(self, arguments: Json) -> Json:
        """The arguments as they are stored, shown and run: valid, with defaults filled in."""
        valid = self._validate(arguments)
        dumped = valid.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
        stored: Json = limits.check_json("arguments", dumped)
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
        try:
            # A copy, since values of loose types are passed through and the tool may change them.
            return self._model.model_validate(limits.check_json("arguments", arguments))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
            raise ValueError("; ".join(faults)) from None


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
