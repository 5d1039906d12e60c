"""What the two adapters on OpenAI's SDK share."""

import os
from dataclasses import replace
from typing import Any, ClassVar

import httpx2
import openai

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.messages import ToolSpec, Usage
from purra_interaction.providers import failures
from purra_interaction.providers.adapter import Adapter
from purra_interaction.providers.stream_reader import usage_of
from purra_interaction.providers.tool_schemas import with_plain_root


class OpenAIAdapter(Adapter):
    _key_variable = "OPENAI_API_KEY"
    _sdk: ClassVar[Any] = openai
    _sdk_error = openai.OpenAIError

    @property
    def _url(self) -> str:
        return self._base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"

    def _key(self) -> str:
        return (self._api_key or os.environ.get(self._key_variable, "")).strip()

    def _client(self, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
        if not (key := self._key()):
            raise failures.missing_key(self.name, self._key_variable)
        url = self._url
        if not url.endswith("/") and "?" not in url:
            url += "/"  # or the SDK adds it, by parsing the URL twice more
        return openai.AsyncOpenAI(api_key=key, base_url=url, http_client=http)


def acceptable_tool(tool: ToolSpec) -> ToolSpec:
    """The tool with the keywords that JSON Schema leaves optional and OpenAI requires."""
    tool = with_plain_root(tool)
    schema = _with_items(tool.parameters)
    return replace(tool, parameters=schema | {"properties": schema.get("properties", {})})


def _with_items(schema: Any) -> Any:
    """Give each array `items`, which a tuple's schema lacks. An empty one changes no meaning."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    filled = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            filled[key] = {name: _with_items(each) for name, each in value.items()}
        elif key in ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"):
            filled[key] = _with_items(value)
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        filled.setdefault("items", {})
    return filled


def billed(usage: Json, input_name: str, output_name: str) -> Usage | None:
    """Every token that a server's `usage` reports, wherever that server puts it."""
    read, written = usage.get(input_name), usage.get(output_name)
    if read and written is not None:
        # xAI and Gemini count reasoning in the total, but not in the output.
        written = max(written, (usage.get("total_tokens") or 0) - read)
    details = usage.get(f"{input_name}_details") or {}

    def count(*names: str) -> int | None:
        return next((n for name in names if (n := details.get(name) or usage.get(name))), None)

    return usage_of(
        read,
        written,
        cache_read=count("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens"),
        cache_write=count("cache_write_tokens", "cache_creation_input_tokens"),
    )
