"""The arguments that a program gives to `store.call`, as JSON that is the same in every process."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Set
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import PydanticSerializationError, to_jsonable_python

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.errors import InvalidArgument


def as_json(arguments: Mapping[str, object]) -> Json:
    if not isinstance(arguments, Mapping):
        raise InvalidArgument(
            f'`arguments` must be like {{"order": "A7"}}, not {type(arguments).__name__}.'
        )
    limits.check_depth("arguments", arguments)
    try:
        written = limits.check_json("arguments", to_jsonable_python(dict(arguments)))
    except (PydanticSerializationError, UnicodeError) as error:
        fix = "binary data as base64" if isinstance(error, UnicodeError) else "clients as `deps`"
        raise InvalidArgument(
            f"The arguments cannot be stored as JSON: {error}. Pass {fix}."
        ) from None
    stored: Json = _checked(arguments, written)
    return stored


def _checked(given: object, written: Any) -> Any:
    """`written` is the JSON of `given`. Refuse what it has lost, and sort what were sets."""
    if isinstance(given, Secret | SecretStr | SecretBytes):
        raise InvalidArgument(
            "The arguments hold a secret, but they are stored and shown. Pass it as `deps`."
        )
    if isinstance(given, Iterator):
        raise InvalidArgument(
            f"The arguments hold a {type(given).__name__}, which can be read only once. "
            "Pass a list."
        )
    if isinstance(given, RootModel):
        return _checked(given.root, written)
    if isinstance(written, dict):
        fields = _fields(given, written)
        return {name: _checked(fields.get(name), item) for name, item in written.items()}
    if isinstance(written, list) and isinstance(given, Collection) and len(given) == len(written):
        items = list(map(_checked, given, written))
        return sorted(items, key=dumps) if isinstance(given, Set) else items
    return written


def _fields(given: Any, written: Json) -> Mapping[str, object]:
    """The values of a mapping, a model or a dataclass, by the names that they have in JSON."""
    if isinstance(given, Mapping):
        if len(given) > len(written):
            raise InvalidArgument("Two keys in the arguments have the same text. Use strings.")
        return dict(zip(written, given.values(), strict=False))
    if isinstance(given, BaseModel):
        fields = dict(given)
    elif dataclasses.is_dataclass(given):
        fields = {field.name: getattr(given, field.name) for field in dataclasses.fields(given)}
    else:
        return {}
    declared = getattr(type(given), "__pydantic_fields__", {})
    aliases = {name: field.serialization_alias for name, field in declared.items()}
    return {aliases.get(name) or name: value for name, value in fields.items()}
