"""A function's signature and docstring, as a JSON Schema and a validator of arguments."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, Optional

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from purra_interaction.domain import limits
from purra_interaction.domain.jsontext import Json
from purra_interaction.errors import InvalidArgument

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the name, and costs tokens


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
        try:
            for name, param in inspect.signature(function, eval_str=True).parameters.items():
                hint = Any if param.annotation is param.empty else param.annotation
                if context_type in (hint, typing.get_origin(hint)):
                    self.context = name
                    continue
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
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except (NameError, PydanticUserError, TypeError) as error:
            raise InvalidArgument(
                f"{getattr(function, '__name__', function)} cannot be a tool: "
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
