"""What a tool returned, as the text that is stored and that the model sees."""

import dataclasses
import json
import sys
from collections import UserList, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from enum import Enum
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from purra_interaction.base import limits
from purra_interaction.domain.types.attachments import Attachment, split

_SCALARS = (str, int, float, type(None))
_LISTS = (list, tuple, set, frozenset, deque, UserList, MappingView)


def text_and_attachments(value: object) -> tuple[str, tuple[Attachment, ...]]:
    parts = value if isinstance(value, list | tuple) else [value]
    if not any(isinstance(part, Attachment) for part in parts):
        return content(value), ()
    text, attachments = split(
        "result", [p if isinstance(p, Attachment) else content(p) for p in parts]
    )
    return content(text), attachments


def content(value: object) -> str:
    if type(value) is not str:
        value = json.dumps(_data(value), ensure_ascii=False)
    return limits.check_text("result", value)


def _data(value: Any, depth: int = 0) -> Any:
    """The value in the types that JSON has."""
    if isinstance(value, _SCALARS):
        return value
    if depth > limits.JSON_DEPTH:
        raise ValueError(f"it is nested more than {limits.JSON_DEPTH} deep")
    if isinstance(value, Iterator):  # it may be an open file, or never end
        raise ValueError(f"a {type(value).__name__} is not data: return a list or a string")
    if isinstance(value, Attachment):
        raise ValueError("an attachment is nested in it: return [text, attachment]")
    if isinstance(value, Enum):
        return _data(value.value, depth)
    if (fields := _fields(value)) is not None:
        return {key: _data(item, depth + 1) for key, item in _by_key(fields).items()}
    if isinstance(value, _LISTS):
        return [_data(item, depth + 1) for item in value]  # type: ignore[union-attr]
    for module, name, convert in _LIBRARY_TYPES:
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return _data(convert(value), depth + 1)
    # Dates, decimals and the like, and pydantic models, which say how they are written.
    write = partial(to_jsonable_python, value, fallback=partial(_within_model, value, depth))
    try:
        return write()
    except UnicodeDecodeError:
        return write(bytes_mode="base64")


def _within_model(model: object, depth: int, unknown: object) -> object:
    if unknown is model:
        raise ValueError(f"a {type(model).__name__} is not data: return a dict, a list or a string")
    return _data(unknown, depth + 1)


def _fields(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The names and values of anything that has both."""
    kind = type(value)
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Sequence):
        if hasattr(kind, "_fields"):  # a named tuple, or a row of SQLAlchemy
            return zip(value._fields, value, strict=True)  # type: ignore[attr-defined]
        if hasattr(kind, "keys"):  # a row of sqlite3 or asyncpg
            return zip(value.keys(), value, strict=True)  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(kind) and not hasattr(kind, "__pydantic_serializer__"):
        return ((field.name, getattr(value, field.name)) for field in dataclasses.fields(kind))
    return None


def _by_key(fields: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found = {}
    for name, value in fields:
        key = _key(name)
        if key in found:
            raise ValueError(f"two columns or keys are named {key!r}: give each its own name")
        found[key] = value
    return found


def _key(name: object) -> object:
    key = _data(name)
    return key if isinstance(key, _SCALARS) else ",".join(map(str, key))


# Types of libraries that we never import: whoever has such a value has imported its library.


def _pandas_frame(frame: Any) -> object:
    if _has_labels(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    rows = _missing_as_none(frame).itertuples(index=False, name=None)
    return [_by_key(zip(frame.columns, row, strict=True)) for row in rows]


def _pandas_series(series: Any) -> object:
    if not series.index.is_unique:
        return series.to_frame()
    values = _missing_as_none(series)
    return _by_key(values.items()) if _has_labels(series.index) else list(values)


def _has_labels(index: Any) -> bool:
    """Whether the index says more than each row's position."""
    return index.name is not None or list(index) != list(range(len(index)))


def _missing_as_none(table: Any) -> Any:
    return table.astype(object).where(table.notna(), None)


def _numpy(value: Any) -> object:
    if value.dtype.kind not in "mMV":
        return value.tolist()
    if value.ndim:
        return list(value)
    if names := value.dtype.names:
        return {name: value[name] for name in names}
    # `tolist` would turn a time in nanoseconds into a bare integer.
    return None if value.tolist() is None else str(value)


_LIBRARY_TYPES: list[tuple[str, str, Callable[[Any], object]]] = [
    ("numpy", "ndarray", _numpy),
    ("numpy", "generic", _numpy),
    ("pandas", "DataFrame", _pandas_frame),
    ("pandas", "Series", _pandas_series),
    ("pandas", "Index", list),
    ("pandas", "Period", str),
    ("pandas", "Interval", str),
    ("pandas", "Timestamp", lambda time: time.isoformat()),
    ("pandas.api.extensions", "ExtensionArray", list),
    ("pandas.api.typing", "NAType", lambda missing: None),
    ("pandas.api.typing", "NaTType", lambda missing: None),
    ("polars", "DataFrame", lambda frame: frame.to_dicts()),
    ("polars", "Series", lambda series: series.to_list()),
]
