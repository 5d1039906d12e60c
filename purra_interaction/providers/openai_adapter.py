"""What the two adapters on OpenAI's SDK share."""

import os
from typing import Any, ClassVar

import httpx2
import openai

from purra_interaction.providers import failures
from purra_interaction.providers.adapter import Adapter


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
        return openai.AsyncOpenAI(api_key=key, base_url=self._url, http_client=http)
