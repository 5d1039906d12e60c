"""Refusing an argument that LangChain offers the model, but does not pass to the tool.

A person would approve one value, and the tool would run with its default.
"""

from collections.abc import Mapping
from inspect import signature

from pydantic import AliasChoices, AliasPath, BaseModel

from purra_interaction.base.jsontext import Json
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing

with needing("langchain", "The gate for LangChain and LangGraph"):
    from langchain_core.tools import BaseTool, StructuredTool


def check_passed(tool: BaseTool, schema: Json, arguments: Mapping[str, object]) -> None:
    for name in schema.get("properties", ()):
        if name in arguments and (fix := _fix_needed(tool, name)):
            raise InvalidArgument(
                f"LangChain would not pass {tool.name} its argument {name!r}. {fix}"
            )


def _fix_needed(tool: BaseTool, name: str) -> str | None:
    """LangChain validates the arguments, then passes on the fields that `model_dump` names."""
    if isinstance(tool, StructuredTool) and name in _reserved(tool):
        return "Rename it, since LangChain uses that name itself."
    model = tool.args_schema
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return None
    if not (field := model.model_fields.get(name)):
        return None
    if not _is_read_by_name(model, name):
        setting = "validate" if "validate_by_name" in model.model_config else "populate"
        return f"Remove its alias, or set {setting}_by_name=True on {model.__name__}."
    if model.model_config.get("serialize_by_alias") and (field.serialization_alias or name) != name:
        return f"Remove its alias, or set serialize_by_alias=False on {model.__name__}."
    if field.exclude or field.exclude_if:
        return f"Do not exclude that field of {model.__name__}."
    return None


def _reserved(tool: StructuredTool) -> set[str]:
    functions = filter(None, (tool.func, tool.coroutine))
    parameters = {name for function in functions for name in signature(function).parameters}
    return {"config", "run_manager"} | (parameters & {"callbacks"})


def _is_read_by_name(model: type[BaseModel], name: str) -> bool:
    config, alias = model.model_config, model.model_fields[name].validation_alias
    by_name = config.get("validate_by_name", config.get("populate_by_name"))
    if by_name or config.get("validate_by_alias") is False:
        return True
    accepted = alias.choices if isinstance(alias, AliasChoices) else [alias or name]
    return name in accepted or AliasPath(name) in accepted
