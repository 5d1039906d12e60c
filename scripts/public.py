"""Finds what is public: the exported names, their members, and the commands."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import typer

from purra_interaction.cli import app
from purra_interaction.domain.types.events import Event
from purra_interaction.domain.types.views import View

MODULES = [
    "purra_interaction",
    "purra_interaction.testing",
    "purra_interaction.providers",
    "purra_interaction.web",
    "purra_interaction.frameworks.langchain",
    "purra_interaction.frameworks.openai_agents",
    "purra_interaction.frameworks.pydantic_ai",
    "purra_interaction.integrations.mcp",
    "purra_interaction.integrations.otel",
    "purra_interaction.integrations.prometheus",
    "purra_interaction.integrations.slack",
    "purra_interaction.integrations.webhooks",
]
# Users get these from the library, as they do events and views, and do not construct them.
HANDED_OUT = {"ClarificationSnapshot", "ClarificationStore", "Model", "Run", "RunResult", "Tool"}
HANDED_OUT |= {"AttachmentInfo", "CallResult"}
# These are for the runner and the worker.
INTERNAL = {"Tool.spec", "Telemetry.mark", "Telemetry.execution"}
INTERNAL |= {"Receiver.function", "SlackApp.function"}
# These are for the frameworks that call a gate.
INTERNAL |= {"Gate.wrap_tool_call", "Gate.awrap_tool_call"}
INTERNAL |= {"Gate.get_ordering", "Gate.get_toolset", "Gate.get_wrapper_toolset"}
# These are for Prometheus's registry.
INTERNAL |= {"StatsCollector.collect", "StatsCollector.describe"}


def exports(module: str) -> dict[str, Any]:
    found = import_module(module)
    return {name: getattr(found, name) for name in found.__all__}


def is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("purra_interaction")


def members(kind: type) -> dict[str, Any]:
    """The methods and properties that a class has from our code, inherited ones too."""
    found = {
        name: getattr(kind, name)
        for base in filter(is_ours, reversed(kind.__mro__))
        for name, value in vars(base).items()
        if inspect.isfunction(value) or isinstance(value, property | staticmethod)
    }
    return {name: value for name, value in found.items() if _is_public(kind, name)}


def fields(kind: type) -> list[str]:
    """The attributes that a class annotates, or that its `__init__` sets."""
    names: list[str] = []
    for base in filter(is_ours, reversed(kind.__mro__)):
        names += inspect.get_annotations(base)
        if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
            names += re.findall(
                r"self\.(\w+)(?=[\w., ]* = )", inspect.getsource(vars(base)["__init__"])
            )
    return [name for name in dict.fromkeys(names) if _is_public(kind, name)]


def _is_public(kind: type, name: str) -> bool:
    return not name.startswith(("_", "model_config")) and f"{kind.__name__}.{name}" not in INTERNAL


def parameters(thing: Any) -> list[inspect.Parameter] | None:
    """What a user passes to a function or a class. None if users do not call it."""
    if inspect.isclass(thing):
        if thing.__name__ in HANDED_OUT or issubclass(thing, (Exception, Event, View)):
            return None
        if hasattr(thing, "model_fields"):  # its own `__init__` is looser than its fields
            return list(_field_parameters(thing))
    elif not inspect.isfunction(thing):
        return None
    return [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]


def _field_parameters(model: Any) -> Iterator[inspect.Parameter]:
    for name, field in model.model_fields.items():
        if field.is_required():
            yield inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        else:
            yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)


def commands() -> dict[str, Any]:
    """Each command by its full name, as in "purra db check"."""
    program: Any = typer.main.get_command(app._build(list(app.COMMANDS)))
    found = {"purra": program}
    for name in app.COMMANDS:
        command = program
        for word in name.split():
            command = command.commands[word]
        found[f"purra {name}"] = command
    return found
