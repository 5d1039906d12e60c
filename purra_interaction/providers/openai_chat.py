"""The Chat Completions API, as OpenAI and the many servers that copy it speak it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, repeat
from urllib.parse import urlsplit

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.attachments import PDF, Attachment
from purra_interaction.domain.types.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from purra_interaction.providers.adapter import DEFAULT_REPLY_TOKENS, lowest
from purra_interaction.providers.attachments import PDF_NAME, data_url
from purra_interaction.providers.openai_adapter import OpenAIAdapter, acceptable_tool, billed
from purra_interaction.providers.openai_chat_reasoning import gather, sent_back, with_stand_ins
from purra_interaction.providers.sanitize import EMPTY, acceptable, as_raw, object_in
from purra_interaction.providers.stream_reader import Reader
from purra_interaction.runtime.model import ModelRequest

_SHORT_ID = re.compile(r"[!-~]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_MISTRAL = re.compile(r"(mi|mini|magi|code|dev)stral|[mp]ixtral", re.IGNORECASE)
_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
_AZURE_HOSTS = re.compile(
    r"\.((openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)"
    r"|api\.cognitive\.(microsoft\.(com|us)|azure\.cn)|azure-api\.(net|us|cn))$"
)

# Values of `finish_reason`. Any other is a failure, since servers make up their own for those.
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_CLEAN = ("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", *_CALLED)
_CUT_OFF = ("length", "model_length", "max_tokens")
_REFUSED = ("content_filter", "refusal", "safety", "sensitive")
# Stands for the reason when a server ends its stream properly and names none.
_UNSTATED = "unstated"


class OpenAIChat(OpenAIAdapter):
    """A model on any compatible server, named `"openai-chat:<model>"`.

    A server other than OpenAI's may be used with no key.
    """

    _prefix = "openai-chat"
    _path = "/chat/completions"
    _reserved = ("messages", "n")

    async def reply(self, request: ModelRequest) -> Reply:
        """Make one model call, and stream its text to `request.on_text`."""
        system = [{"role": "system", "content": request.instructions}]
        history = _history(request.messages, self._is_mistral)
        host = self._host
        history = [with_stand_ins(message, self._model, host) for message in history]
        body = self._body(
            [_tool(acceptable_tool(tool)) for tool in request.tools],
            messages=(system if request.instructions else []) + history,
            stream_options={"include_usage": True},
        )
        name = self._limit_field()
        if request.max_output_tokens is not None:
            body[name] = lowest(request.max_output_tokens, body.get(name) or DEFAULT_REPLY_TOKENS)
        reader = _ChunkReader(request.on_text, body.get(name))
        await self._stream(body, reader)
        return reader.reply()

    @property
    def _host(self) -> str:
        return urlsplit(self._url).hostname or ""

    @property
    def _is_mistral(self) -> bool:
        return bool(_MISTRAL.search(f"{self._model} {self._url}"))

    @property
    def _at_openai(self) -> bool:
        return self._host.endswith((".openai.com", ".openai.azure.com"))

    def _key(self) -> str:
        # The SDK insists on a key, and a server that needs none ignores it.
        return super()._key() or ("" if self._at_openai else "none")

    def _limit_field(self) -> str:
        # OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
        # Azure serves Mistral's models too, and they refuse `max_completion_tokens`.
        newer = (self._at_openai or _AZURE_HOSTS.search(self._host)) and not self._is_mistral
        usual = "max_completion_tokens" if newer else "max_tokens"
        return next((name for name in _LIMIT_FIELDS if self._options.get(name)), usual)


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _history(messages: Sequence[Message], mistral: bool) -> list[Json]:
    sent: list[Json] = []
    for message in _attachments_moved(acceptable(messages, _MISTRAL_ID if mistral else _SHORT_ID)):
        last_role = sent[-1]["role"] if sent else None
        if isinstance(message, Reply):
            sent.append(_assistant(message))
        elif isinstance(message, ToolResult):
            sent.append(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
            )
        elif last_role == "user":
            # Many chat templates demand that roles alternate.
            sent[-1]["content"] = _joined(sent[-1]["content"], _content(message))
        else:
            if mistral and last_role == "tool":
                sent.append({"role": "assistant", "content": EMPTY})
            sent.append({"role": "user", "content": _content(message)})
    return sent


def _attachments_moved(messages: Iterable[Message]) -> Iterator[Message]:
    """A tool message holds only text, so attachments follow a round's results, as the user's."""
    for _, group in groupby(messages, type):
        alike = list(group)
        yield from alike
        for each in alike:
            if isinstance(each, ToolResult) and each.attachments:
                source = f"Attached to the result of {each.name} (call {each.call_id}):"
                yield UserMessage(source, each.attachments)


def _content(message: UserMessage) -> str | list[Json]:
    if not message.attachments:
        return message.text
    return [*_parts(message.text), *map(_attachment, message.attachments)]


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _attachment(attachment: Attachment) -> Json:
    if attachment.media_type == PDF:
        return {"type": "file", "file": {"filename": PDF_NAME, "file_data": data_url(attachment)}}
    return {"type": "image_url", "image_url": {"url": data_url(attachment)}}


def _assistant(reply: Reply) -> Json:
    opaque = reply.opaque or {}
    message = {"role": "assistant", **sent_back(opaque.get("message", {}))}
    if not reply.calls:
        return message | {"content": reply.text or EMPTY}
    extras: Iterable[Json] = chain(opaque.get("calls", ()), repeat({}))
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        | extra
        for c, extra in zip(reply.calls, extras, strict=False)
    ]
    return message | {"content": reply.text or None, "tool_calls": calls}


@dataclass(slots=True)
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: Json = field(default_factory=dict)

    def ends_before(self, call_id: str, name: str, arguments: str) -> bool:
        """Some servers give every call the same index, and others repeat the name in each piece."""
        if not (name and self.name):
            return False
        if name != self.name or (call_id and self.id and call_id != self.id):
            return True
        return bool(arguments.strip()) and object_in(self.arguments) is not None

    def is_draft_of(self, later: "_Call") -> bool:
        """A server may send a call again whole, or begin it with `{}`. It must not run twice."""
        if not self.id or (self.index, self.id, self.name) != (later.index, later.id, later.name):
            return False
        return object_in(self.arguments) in ({}, object_in(later.arguments))


class _ChunkReader(Reader):
    def __init__(self, on_text: Callable[[str], None], limit: int | None) -> None:
        super().__init__(on_text)
        self._limit = limit
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._extras: Json = {}
        self._refused = False

    def feed(self, event: Json) -> None:
        choices = event.get("choices") or ()
        if choices and self.stop == _UNSTATED:
            self.stop = None
        for choice in choices:
            self._add(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                self._finish(reason)
        if counts := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            usage = billed(counts, "prompt_tokens", "completion_tokens")
            # Snowflake leaves `finish_reason` out or blank, and counts once, at the end. Other
            # servers count in every chunk, where it does not show that the reply is over.
            if usage and not self.usage and all(c.get("finish_reason") == "" for c in choices):
                self.stop = self.stop or _UNSTATED
            self.usage = usage or self.usage

    def _finish(self, reason: str) -> None:
        # Gemini adds a detail, as in "content_filter: RECITATION".
        kind = reason.partition(":")[0].lower()
        if kind not in (*_CLEAN, *_CUT_OFF, *_REFUSED):
            self.error = {"message": f"the server stopped with {reason!r}"}
        # A gateway may add a "stop" of its own after the model's reason.
        if self.stop not in (*_CUT_OFF, *_REFUSED):
            self.stop = kind

    def _add(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self.say(content)
        if delta.get("refusal"):
            self._refused = True
            self.say(delta["refusal"])
        gather(self._extras, delta)
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call_id, name = piece.get("id") or "", function.get("name") or ""
        arguments = as_raw(function.get("arguments") or "")
        call = self._open.get(piece.get("index"))
        if call is None or call.ends_before(call_id, name, arguments):
            call = self._open[piece.get("index")] = _Call(piece.get("index"))
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or name
        call.arguments += arguments
        gather(call.extras, piece)

    def reply(self) -> Reply:
        if self._refused or self.stop in _REFUSED:
            return self.refusal()
        kept = []
        for n, call in enumerate(self._calls, 1):
            if final := next(filter(call.is_draft_of, self._calls[n:]), None):
                final.extras = call.extras | final.extras
            else:
                kept.append(call)
        calls = [ToolCall(call.name, call.arguments, call.id) for call in kept]
        extras = [call.extras for call in kept]
        opaque = {"message": self._extras, "calls": extras} if self._extras or any(extras) else None
        return Reply(self.text, calls, self.usage, self._is_cut_off(kept), opaque)

    def _is_cut_off(self, calls: list[_Call]) -> bool:
        at_limit = bool(self._limit and self.usage and self.usage.output_tokens >= self._limit)
        # Empty arguments may be a call that needs none, or one that ended before they came.
        in_doubt = any(object_in(call.arguments) is None for call in calls)
        if self.stop == _UNSTATED:
            return at_limit or in_doubt
        # Some servers say "tool_calls" for any reply that began a call, even at the limit.
        lost_call = self.stop in _CALLED and not calls
        return self.stop in _CUT_OFF or lost_call or (at_limit and in_doubt)
