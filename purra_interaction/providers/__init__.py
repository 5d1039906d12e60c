"""Model adapters. A provider's SDK is imported only when its adapter is first used."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from purra_interaction._pickles import publish
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing
from purra_interaction.runtime.model import Model

if TYPE_CHECKING:
    from purra_interaction.providers.anthropic_messages import AnthropicMessages
    from purra_interaction.providers.openai_chat import OpenAIChat
    from purra_interaction.providers.openai_responses import OpenAIResponses
    from purra_interaction.providers.pydantic_ai_direct import PydanticAI

__all__ = ["AnthropicMessages", "OpenAIChat", "OpenAIResponses", "PydanticAI"]

_ADAPTER_BY_PREFIX = {
    "openai": "OpenAIResponses",
    "openai-chat": "OpenAIChat",
    "anthropic": "AnthropicMessages",
    "pydantic-ai": "PydanticAI",
}
_MODULE_AND_EXTRA = {
    "OpenAIResponses": ("openai_responses", "openai"),
    "OpenAIChat": ("openai_chat", "openai"),
    "AnthropicMessages": ("anthropic_messages", "anthropic"),
    "PydanticAI": ("pydantic_ai_direct", "pydantic-ai"),
}


def model_from_name(spec: str) -> Model:
    """The model that a name such as `"anthropic:<model>"` stands for."""
    prefix, _, name = spec.partition(":")
    if prefix not in _ADAPTER_BY_PREFIX or not name.strip():
        forms = ", ".join(f"{known}:<model>" for known in _ADAPTER_BY_PREFIX)
        forms = forms.replace("pydantic-ai:", "pydantic-ai:<provider>:")
        raise InvalidArgument(f"{spec!r} does not name a model. Write one of: {forms}.")
    model: Model = __getattr__(_ADAPTER_BY_PREFIX[prefix])(name)
    return model


def adapted(model: Model) -> Model:
    """One of pydantic-ai's model objects in its adapter. Anything else is returned as it is."""
    theirs = sys.modules.get("pydantic_ai.models")  # if it is not loaded, it made no object
    if theirs and isinstance(model, theirs.Model):
        model = __getattr__("PydanticAI")(model)
    return model


def __getattr__(name: str) -> Any:
    if name not in _MODULE_AND_EXTRA:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, extra = _MODULE_AND_EXTRA[name]
    with needing(extra, name):
        adapter = getattr(import_module(f"{__name__}.{module}"), name)
    publish(__name__, adapter)
    return adapter
