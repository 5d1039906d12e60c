"""What every adapter does alike: take options, make one streamed request, and clean up."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import anyio
import httpx2
from pydantic_core import PydanticSerializationError, to_json

from purra_interaction.base.jsontext import Json, encodable, loads
from purra_interaction.base.limits import check_json
from purra_interaction.domain.types.attachments import MEDIA_TYPES
from purra_interaction.errors import InvalidArgument, ModelError
from purra_interaction.providers import failures
from purra_interaction.providers.attachments import checked_types
from purra_interaction.providers.connections import http_client
from purra_interaction.providers.stream_reader import Reader, is_error

# Servers refuse a limit above the model's own, and a run's budget is often far above it.
DEFAULT_REPLY_TOKENS = 8192
_WAIT_FOR_END = 0.25  # seconds from "[DONE]" to the end of the response
_platforms: dict[type, object] = {}  # by the class of an SDK's client


class Adapter(ABC):
    """A `Model` behind a provider's SDK.

    Args:
        model: The provider's name for the model.
        base_url: Where the API is. By default the SDK's environment variable, then the provider.
        api_key: By default the SDK's environment variable, read at each call.
        options: Extra fields of the request's body. `None` leaves a field out, `tools` are added
            to the agent's, and `extra_headers` are sent as headers.
        media_types: The types of attachment that the model takes. By default, all.
    """

    _prefix: ClassVar[str]
    _path: ClassVar[str]
    _key_variable: ClassVar[str]
    _reserved: ClassVar[tuple[str, ...]]
    # The two SDKs have the same interface, but share no base class.
    _sdk: ClassVar[Any]
    _sdk_error: ClassVar[type[Exception]]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        media_types: Collection[str] = MEDIA_TYPES,
    ) -> None:
        self.media_types = checked_types(media_types)
        self._model = model
        self._base_url = base_url or None
        self._api_key = api_key or None
        self._options: Json = check_json("options", dict(options or {}))
        self._headers = self._options.pop("extra_headers", None) or {}
        for option in ("model", "stream", *self._reserved):
            if option in self._options:
                raise InvalidArgument(f"The adapter sets {option!r} itself. Remove that option.")

    @property
    def name(self) -> str:
        """The provider and the model, joined by a colon."""
        return f"{self._prefix}:{self._model}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r})"

    @abstractmethod
    def _client(self, http: httpx2.AsyncClient) -> Any:
        """The SDK's client, or a `ModelError` if it would have no key."""

    def _body(self, tools: list[Json], **fields: Any) -> Json:
        tools = tools + (self._options.get("tools") or [])
        body = {"model": self._model, "stream": True, **fields, **self._options}
        return {**body, "tools": tools or None}

    async def _stream(self, body: Json, reader: Reader) -> None:
        async with http_client(self._sdk.DefaultAsyncHttpxClient, self._base_url) as http:
            await self._stream_with(http, body, reader)

    async def _stream_with(self, http: httpx2.AsyncClient, body: Json, reader: Reader) -> None:
        client = stream = None
        try:
            client = self._client(http)
            _share_platform(client)
            # Not `create`, which refuses fields that the SDK has no parameter for.
            stream = await client.post(
                self._path,
                body=_sendable_body(body),
                options={"headers": self._headers},
                cast_to=object,
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
            )
            _share_platform(client)
            await _read(stream.response, reader)
        except httpx2.SSEError as error:  # the response is not a stream, as from a web page's URL
            raise failures.misconfigured(self.name, failures.cause_of(error, ())) from None
        except (self._sdk_error, httpx2.HTTPError, httpx2.InvalidURL) as error:
            # Not chained: the SDK's error may quote the key.
            raise self._explain(error, client, midway=stream is not None) from None
        finally:
            with anyio.CancelScope(shield=True):
                if stream is not None:
                    await stream.close()
                if client is not None:
                    await client.close()
        if reader.error is not None:
            raise self._explain(reader.error, client, midway=True)
        if not reader.stop:
            raise failures.broken_stream(self.name, "it ended with no stop reason")

    def _explain(self, error: Exception | Json, client: Any, *, midway: bool) -> ModelError:
        secrets = [getattr(client, name, None) for name in ("api_key", "auth_token")]
        cause = failures.cause_of(error, [secret for secret in secrets if secret])
        if midway:
            return failures.in_stream(self.name, cause)
        if isinstance(error, self._sdk.APIStatusError):
            return failures.refused(self.name, error.status_code, cause, self._key_variable)
        if isinstance(error, self._sdk.APIConnectionError):
            return failures.unreachable(self.name, client.base_url.netloc.decode(), cause, error)
        return failures.misconfigured(self.name, cause)


def lowest(*limits: int | None) -> int | None:
    """The tightest of the limits that are set."""
    return min((limit for limit in limits if limit is not None), default=None)


def _share_platform(client: object) -> None:
    """Spare each new client the thread in which it would look up the operating system's name.

    The attribute is private to the SDK. So it is filled only if it is there and None, and only
    with what another client of the same class put in it.
    """
    attributes = getattr(client, "__dict__", {})
    if attributes.get("_platform") is not None:
        _platforms[type(client)] = attributes["_platform"]
    elif "_platform" in attributes:
        attributes["_platform"] = _platforms.get(type(client))


async def _read(response: httpx2.Response, reader: Reader) -> None:
    if response.headers.get("content-type", "").startswith("application/json"):
        # A gateway may send its error with the status 200. Any other body is refused below.
        with suppress(ValueError):
            body = loads((await response.aread()).decode(errors="replace"))
            reader.error = next(filter(is_error, body if isinstance(body, list) else [body]), None)
        if reader.error is not None:
            return
    # The SDKs' own iterators abandon generators at "[DONE]" and at an error, and trio warns of it.
    done = False
    response.encoding = "utf-8"  # as events always are. It saves parsing the header
    try:
        with anyio.CancelScope() as scope:
            async for event in httpx2.EventSource(response, max_event_size=None):
                if done:
                    continue
                if event.data == "[DONE]":
                    # The connection can be used again only if the response is read to its end.
                    done, scope.deadline = True, anyio.current_time() + _WAIT_FOR_END
                elif event.data and reader.error is None:
                    reader.take(event.data)
                if reader.error is not None:
                    scope.cancel()
    except httpx2.HTTPError:
        if not done:
            raise


def _sendable_body(body: Json) -> Any:
    body = {key: value for key, value in body.items() if value is not None}
    try:
        to_json(body)  # finds a lone surrogate far sooner than looking at each string would
    except (PydanticSerializationError, UnicodeError):
        return sendable(body)
    return body


def sendable(value: Any) -> Any:
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, dict):
        return {sendable(key): sendable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sendable(item) for item in value]
    return value
