"""What a tool returned, as the text that is stored and that the model sees."""

import dataclasses
import json
from collections.abc import Iterator

from pydantic_core import to_jsonable_python

from purra_interaction.base import limits


def content(value: object) -> str:
    if type(value) is not str:
        limits.check_depth("result", value)
        try:
            value = _json(value)
        except TypeError:  # a key that the json module does not take, such as a date
            value = _json(_plain(value))
    return limits.check_text("result", value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: object) -> object:
    _refuse_iterators(value)
    try:
        return to_jsonable_python(value)
    except UnicodeDecodeError:
        return to_jsonable_python(value, bytes_mode="base64")


def _refuse_iterators(value: object) -> None:
    """pydantic would consume an iterator, which may be an open file or never end.

    A pydantic model is not looked into: it says for itself how it is written.
    """
    todo, seen = [value], set()
    while todo:
        each = todo.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Iterator):
            raise ValueError(f"a {type(each).__name__} is not data: return a list or a string")
        if isinstance(each, dict):
            todo += each.values()
        elif isinstance(each, list | tuple | set | frozenset):
            todo += each
        elif dataclasses.is_dataclass(each):
            todo += (getattr(each, field.name, None) for field in dataclasses.fields(each))
