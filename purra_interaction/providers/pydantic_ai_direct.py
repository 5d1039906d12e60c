"""Any provider that pydantic-ai knows, through its direct API and without its agent."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse, infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from purra_interaction.domain.types.attachments import MEDIA_TYPES, Attachment
from purra_interaction.domain.types.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    UserMessage,
)
from purra_interaction.errors import ErrorKind, InvalidArgument, ModelError
from purra_interaction.providers import failures
from purra_interaction.providers.adapter import DEFAULT_REPLY_TOKENS, sendable
from purra_interaction.providers.attachments import checked_types
from purra_interaction.providers.connections import Borrowed
from purra_interaction.providers.sanitize import acceptable, object_in
from purra_interaction.providers.stream_reader import REFUSAL, usage_of
from purra_interaction.providers.tool_schemas import with_plain_root
from purra_interaction.runtime.model import ModelRequest

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_LEAST_TOKENS = 16  # OpenAI's minimum
# pydantic-ai knows the error codes of providers that our own adapters never meet.
_KINDS: dict[type[Exception], ErrorKind] = {
    errors.ModelQuotaExceededError: "quota",
    errors.ModelRateLimitError: "rate_limit",
    errors.ModelAuthenticationError: "auth",
    errors.ModelUnavailableError: "unavailable",
}


class PydanticAI:
    """A model behind pydantic-ai, named `"pydantic-ai:<provider>:<model>"`.

    Args:
        model: `"<provider>:<model>"`, or one of pydantic-ai's model objects.
        settings: pydantic-ai's `ModelSettings`.
        media_types: The types of attachment that the model takes. By default, all.
    """

    def __init__(
        self,
        model: Model | str,
        *,
        settings: Mapping[str, Any] | None = None,
        media_types: Collection[str] = MEDIA_TYPES,
    ) -> None:
        self.media_types = checked_types(media_types)
        if isinstance(model, str):
            _check_name(model)
        elif not isinstance(model, Model):
            raise InvalidArgument(
                f"{model!r} is not a model of pydantic-ai's. Pass one, or a name."
            )
        self._model, self._settings = model, dict(settings or {})
        theirs = model if isinstance(model, str) else f"{model.system}:{model.model_name}"
        self.name = f"pydantic-ai:{theirs}"

    def __repr__(self) -> str:
        return f"<PydanticAI {self.name}>"

    async def reply(self, request: ModelRequest) -> Reply:
        """Make one model call, and stream its text to `request.on_text`."""
        tools = [
            ToolDefinition(
                name=tool.name,
                description=sendable(tool.description),
                parameters_json_schema=sendable(tool.parameters),
                strict=False,  # as in the other adapters: a strict schema cannot say "optional"
            )
            for tool in map(with_plain_root, request.tools)
        ]
        history = list(_history(request.messages, sendable(request.instructions) or None))
        # Claude caches only when asked to. A `cache` setting overrides this.
        cache = True if re.search("anthropic|claude", self.name) else None
        parameters = ModelRequestParameters(function_tools=tools, cache=cache)
        model = stream = None
        try:
            async with self._entered() as model:
                settings = self._settings_for(model, history, request.max_output_tokens)
                limit = settings.get("max_tokens") or (model.settings or {}).get("max_tokens")
                async with model_request_stream(
                    model, history, model_settings=settings, model_request_parameters=parameters
                ) as stream:
                    async for event in stream:
                        _show(event, request.on_text)
        except (errors.AgentRunError, errors.UserError) as error:
            # Do not chain it: the provider's error may quote the key.
            raise self._explain(error, model, midway=stream is not None) from None
        except errors.FallbackExceptionGroup as group:
            raise self._explain(_last_of(group), model, midway=False) from None
        return self._reply(stream, limit)

    def _entered(self) -> AbstractAsyncContextManager[Model]:
        if isinstance(self._model, Model):
            return self._model  # it closes its connections, as its next call may be on another loop
        # Any variable may be one that the provider reads as it is made.
        return Borrowed(
            (self._model, frozenset(os.environ.items())), lambda: infer_model(self._model)
        )

    def _settings_for(
        self, model: Model, history: list[m.ModelMessage], cap: int | None
    ) -> ModelSettings:
        settings = dict(self._settings)
        chosen: dict[str, Any] = {**(model.settings or {}), **settings}
        if cap is not None:
            ceiling = chosen.get("max_tokens") or DEFAULT_REPLY_TOKENS
            settings["max_tokens"] = min(max(cap, _LEAST_TOKENS), ceiling)
        thinking = chosen.get("anthropic_thinking") or {}
        if thinking.get("type") == "enabled" and _turn_began_without_thinking(history):
            # As after a change of model. Anthropic refuses to start such thinking within a turn.
            settings["anthropic_thinking"] = {"type": "disabled"}
        return cast(ModelSettings, settings)

    def _reply(self, stream: StreamedResponse, limit: int | None) -> Reply:
        response = stream.get()
        reason, details = response.finish_reason, response.provider_details or {}
        raw_reason = details.get("finish_reason")
        text = "".join(part.content for part in response.parts if isinstance(part, m.TextPart))
        counts = response.usage
        cached = counts.cache_read_tokens, counts.cache_write_tokens
        usage = usage_of(counts.input_tokens, counts.output_tokens, *cached)
        if reason == "content_filter":
            return Reply(text if text.strip() else details.get("refusal") or REFUSAL, usage=usage)
        unfinished = reason == "length" or raw_reason == "schema_enforcement_failed"
        if reason == "error" and not unfinished:
            raise failures.broken_stream(self.name, f"it stopped with {raw_reason or reason!r}")
        unstated = raw_reason is None and _needs_a_reason(stream)
        # Snowflake names no reason. It counts tokens once, at the end, which shows that it is done.
        if unstated and not (usage and response.provider_name == "snowflake"):
            raise failures.broken_stream(self.name, "it ended with no stop reason")
        # Not `args_as_dict`: the raw text is parsed strictly before a tool runs.
        calls = [ToolCall(c.tool_name, c.args or "", c.tool_call_id) for c in response.tool_calls]
        unknown_reason = reason is None and raw_reason is not None
        at_limit = limit is not None and counts.output_tokens >= limit
        in_doubt = unstated and (at_limit or any(map(_lacks_arguments, response.tool_calls)))
        if unfinished or response.state != "complete" or unknown_reason or in_doubt:
            return Reply(text, calls, usage, incomplete=True)  # its reasoning may lack a signature
        opaque = m.ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)
        if raw_reason == "compaction":  # a pause, which pydantic-ai reports as a clean stop
            return Reply(text, calls, usage, incomplete=True, opaque=opaque)
        return Reply(text, calls, usage, opaque=opaque if calls or text.strip() else None)

    def _explain(self, error: Exception, model: Model | None, *, midway: bool) -> ModelError:
        cause = failures.cause_of(error, _keys(model))
        failure = self._failure(error, cause, midway=midway)
        failure.kind = next((k for c, k in _KINDS.items() if isinstance(error, c)), failure.kind)
        failure.retryable &= failure.kind not in ("quota", "auth")
        failure.retry_after = getattr(error, "retry_after", None) or failure.retry_after
        return failure

    def _failure(self, error: Exception, cause: failures.Cause, *, midway: bool) -> ModelError:
        if isinstance(error, errors.ModelContextWindowExceededError):
            return failures.context_exceeded(self.name, cause.message)
        if midway or getattr(error, "in_stream", False) or _lost_the_reply(error):
            return failures.in_stream(self.name, cause)
        if isinstance(error, errors.ModelHTTPError):
            return failures.refused(self.name, error.status_code, cause, "the key's variable")
        if isinstance(error, errors.ModelConnectionError):
            return failures.unreachable(self.name, "", cause, error)
        failure = failures.misconfigured(self.name, cause)
        if isinstance(error, errors.UserError) and "API_KEY" in cause.message:
            failure.kind = "auth"  # pydantic-ai has no class of error for a missing key
        return failure


def _check_name(name: str) -> None:
    provider, _, model = name.partition(":")
    form = "Write pydantic-ai:<provider>:<model>."
    if not model.strip():
        raise InvalidArgument(f"'pydantic-ai:{name}' does not name a model. {form}")
    try:
        infer_provider_class(provider)
    except ValueError:
        raise InvalidArgument(f"pydantic-ai has no provider {provider!r}. {form}") from None
    except ImportError as error:  # its message names the package to install
        raise InvalidArgument(f"pydantic-ai:{name} needs its provider's SDK. {error}") from None


def _keys(model: Model | None) -> list[str]:
    """The secrets that an error of this model may quote."""
    if isinstance(model, WrapperModel):
        return _keys(model.wrapped)
    if isinstance(model, FallbackModel):
        return [key for each in model.models for key in _keys(each)]
    if model is None or (provider := model.provider) is None:
        return []
    keys = provider.credential_from_env(), getattr(provider.client, "api_key", None)
    return [key for key in keys if isinstance(key, str)]


def _last_of(error: Exception) -> Exception:
    """The error of the last model that a `FallbackModel` tried."""
    return _last_of(error.exceptions[-1]) if isinstance(error, ExceptionGroup) else error


def _turn_began_without_thinking(history: list[m.ModelMessage]) -> bool:
    """For Anthropic, a turn lasts for as long as each request brings tool results."""
    first = None
    for message in reversed(history):
        kinds = {part.part_kind for part in message.parts}
        if isinstance(message, m.ModelResponse):
            first = kinds
        elif "tool-return" not in kinds:
            break
    return first is not None and "thinking" not in first


def _lost_the_reply(error: Exception) -> bool:
    """pydantic-ai reads the first event before it hands over the stream."""
    return isinstance(error, errors.ModelEmptyResponseError) or (
        getattr(error, "phase", None) == "read"
    )


def _needs_a_reason(stream: StreamedResponse) -> bool:
    """Whether a stream was cut off if its provider's own stop reason is not in its details."""
    chat = getattr(sys.modules.get("pydantic_ai.models.openai"), "OpenAIStreamedResponse", ())
    if isinstance(stream, chat):
        return True  # pydantic-ai makes up a good reason for a Chat Completions stream with none
    # A model with no URL is a function, which cannot be cut off and gives no reason.
    return stream.finish_reason is None and stream.provider_url is not None


def _lacks_arguments(call: m.ToolCallPart) -> bool:
    return not isinstance(call.args, dict) and object_in(call.args or "") is None


def _show(event: m.ModelResponseStreamEvent, on_text: Callable[[str], None]) -> None:
    match event:
        case (
            m.PartStartEvent(part=m.TextPart(content=text))
            | m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=text))
        ) if text:
            on_text(text)


def _history(messages: Sequence[Message], instructions: str | None) -> Iterator[m.ModelMessage]:
    for is_reply, group in groupby(acceptable(messages, _CALL_ID), lambda x: isinstance(x, Reply)):
        if is_reply:
            yield from (_response(reply) for reply in group if isinstance(reply, Reply))
        else:
            parts = [_part(message) for message in group if not isinstance(message, Reply)]
            yield m.ModelRequest(parts, instructions=instructions)


def _part(message: UserMessage | ToolResult) -> m.ModelRequestPart:
    if isinstance(message, UserMessage):
        return m.UserPromptPart(_content(message.text, message.attachments))
    return m.ToolReturnPart(
        message.name,
        _content(message.content, message.attachments),
        message.call_id,
        outcome="failed" if message.is_error else "success",
    )


def _content(text: str, attachments: Sequence[Attachment]) -> str | list[m.UserContent]:
    files = [m.BinaryContent(each.data, media_type=each.media_type) for each in attachments]
    sent: str = sendable(text)
    return [sent, *files] if files else sent


def _response(reply: Reply) -> m.ModelResponse:
    if reply.opaque:
        [response] = m.ModelMessagesTypeAdapter.validate_python(sendable(reply.opaque))
        assert isinstance(response, m.ModelResponse)
    else:
        blanks = [m.ToolCallPart("") for _ in reply.calls]
        response = m.ModelResponse([m.TextPart(sendable(reply.text)), *blanks])
    calls, parts = iter(reply.calls), []
    for part in response.parts:
        if isinstance(part, m.ToolCallPart):  # by position, as its id may have been replaced
            call = next(calls)
            part.tool_name, part.tool_call_id = call.name, call.id
            part.args = sendable(call.parsed())
        if not isinstance(part, m.TextPart) or part.content.strip() or part.provider_details:
            parts.append(part)
    return replace(response, parts=parts)
