"""The base of the read-only objects that users get, and how they become plain JSON."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict


class View(BaseModel):
    """A frozen copy of something stored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


def to_json(value: Any) -> Any:
    """A view as plain JSON values. Pydantic's own dump refuses lone surrogates."""
    if isinstance(value, BaseModel):
        value = value.__dict__
    elif hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return {name: to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return value.total_seconds() if hasattr(value, "total_seconds") else value
