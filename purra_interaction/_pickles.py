"""Keeps pickles of public objects loading when a class moves or gains a field.

The library itself pickles nothing, but task queues and process pools do. A pickle names its class
by module, and holds only the fields that the class had then. So a public class takes its public
import path as its module, and a field that is added to one needs a default and must go last.
"""

import sys
from dataclasses import MISSING, fields
from importlib import import_module
from types import SimpleNamespace
from typing import Any

# Where the first release defined public classes. Each of these names now leads to this module.
_OLD_MODULES = (
    "api.desk api.stores domain.budgets domain.events domain.messages domain.notifications "
    "domain.prices domain.requests domain.runs runtime.builtin_tools storage.rows"
)
_NOT_AT_ROOT = {"AskUser": ".runtime.tools.builtin", "Damaged": ".errors"}
_FIRST_EVENT_FIELDS = ("seq", "at", "run_id", "agent_path")


def alias_old_modules() -> None:
    for name in _OLD_MODULES.split():
        sys.modules[f"purra_interaction.{name}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    """Find a class that an old pickle looks for in the module where it used to be."""
    if not name[:1].isupper():  # a submodule or a dunder, which must not load the whole library
        raise AttributeError(name)
    return getattr(import_module(f"purra_interaction{_NOT_AT_ROOT.get(name, '')}"), name)


def publish(module: str, *classes: Any) -> None:
    """Have these classes pickle under `module`, and load with defaults for fields added since."""
    for cls in classes:
        cls.__module__ = module
        if hasattr(cls, "__pydantic_fields__"):
            cls.__setstate__ = _set_model_state
        elif hasattr(cls, "__dataclass_fields__"):
            cls.__getstate__, cls.__setstate__ = _get_dataclass_state, _set_dataclass_state


def _set_model_state(self: Any, state: dict[str, Any]) -> None:
    from pydantic import BaseModel  # here, because importing the package loads this module

    known = type(self).model_fields.items()
    defaults = {name: field.get_default(call_default_factory=True) for name, field in known}
    BaseModel.__setstate__(self, state | {"__dict__": defaults | state["__dict__"]})


def _get_dataclass_state(self: Any) -> SimpleNamespace:
    # Not a dict: the first release would iterate over it, and take the names for the values.
    return SimpleNamespace(**{field.name: getattr(self, field.name) for field in fields(self)})


def _set_dataclass_state(self: Any, state: Any) -> None:
    if isinstance(state, list):  # the first release wrote the values in order, without names
        names = (f.name for f in fields(self) if not f.kw_only or f.name in _FIRST_EVENT_FIELDS)
        state = dict(zip(names, state, strict=False))
    values = state if isinstance(state, dict) else vars(state)
    for field in fields(self):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        object.__setattr__(self, field.name, values.get(field.name, default))
