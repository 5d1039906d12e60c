"""The Chat Completions API, as OpenAI and the many servers that copy it speak it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, repeat
from urllib.parse import urlsplit

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.messages import Message, Reply, ToolCall, ToolResult
from purra_interaction.providers.adapter import DEFAULT_REPLY_TOKENS, lowest
from purra_interaction.providers.openai_adapter import OpenAIAdapter
from purra_interaction.providers.sanitize import EMPTY, acceptable, as_raw, object_in
from purra_interaction.providers.stream_reader import Reader, usage_of
from purra_interaction.runtime.model import ModelRequest

_SHORT_ID = re.compile(r"[!-~]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_MISTRAL = re.compile(r"(mi|mini|magi|code|dev)stral|[mp]ixtral", re.IGNORECASE)
_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
_OPAQUE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_CUT_OFF = ("length", "model_length", "max_tokens")
_FAILED = ("error", "abort", "timeout", "insufficient_system_resource")


class OpenAIChat(OpenAIAdapter):
    """A model on any compatible server, named `"openai-chat:<model>"`.

    `Adapter` describes the arguments. A server other than OpenAI's may be used with no key.
    """

    _prefix = "openai-chat"
    _path = "/chat/completions"
    _reserved = ("messages", "n")

    async def reply(self, request: ModelRequest) -> Reply:
        system = [{"role": "system", "content": request.instructions}]
        mistral = bool(_MISTRAL.search(f"{self._model} {self._url}"))
        body = self._body(
            [{"type": "function", "function": asdict(tool)} for tool in request.tools],
            messages=(system if request.instructions else []) + _history(request.messages, mistral),
            stream_options={"include_usage": True},
        )
        if request.max_output_tokens is not None:
            name = self._limit_field()
            body[name] = lowest(request.max_output_tokens, body.get(name) or DEFAULT_REPLY_TOKENS)
        reader = _ChunkReader(request.on_text)
        await self._stream(body, reader)
        return reader.reply()

    @property
    def _at_openai(self) -> bool:
        return (urlsplit(self._url).hostname or "").endswith((".openai.com", ".openai.azure.com"))

    def _key(self) -> str:
        # The SDK insists on a key, and a server that needs none ignores it.
        return super()._key() or ("" if self._at_openai else "none")

    def _limit_field(self) -> str:
        # OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
        usual = "max_completion_tokens" if self._at_openai else "max_tokens"
        return next((name for name in _LIMIT_FIELDS if self._options.get(name)), usual)


def _history(messages: Sequence[Message], mistral: bool) -> list[Json]:
    sent: list[Json] = []
    for message in acceptable(messages, _MISTRAL_ID if mistral else _SHORT_ID):
        last_role = sent[-1]["role"] if sent else None
        if isinstance(message, Reply):
            sent.append(_assistant(message))
        elif isinstance(message, ToolResult):
            sent.append(
                {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
            )
        elif last_role == "user":
            # Many chat templates demand that roles alternate.
            sent[-1]["content"] += f"\n\n{message.text}"
        else:
            if mistral and last_role == "tool":
                sent.append({"role": "assistant", "content": EMPTY})
            sent.append({"role": "user", "content": message.text})
    return sent


def _assistant(reply: Reply) -> Json:
    opaque = reply.opaque or {}
    message = {"role": "assistant", **opaque.get("message", {})}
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
    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._extras: Json = {}
        self._refused = False

    def feed(self, event: Json) -> None:
        if usage := event.get("usage"):
            hits = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            self.usage = usage_of(usage.get("prompt_tokens"), usage.get("completion_tokens"), hits)
        for choice in event.get("choices") or ():
            self._add(choice.get("delta") or {})
            self.stop = choice.get("finish_reason") or self.stop
            if self.stop in _FAILED:
                self.error = {"message": f"the server stopped with {self.stop!r}"}

    def _add(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self.say(content)
        if delta.get("refusal"):
            self._refused = True
            self.say(delta["refusal"])
        _gather(self._extras, delta)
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
        _gather(call.extras, piece)

    def reply(self) -> Reply:
        if self._refused or self.stop == "content_filter":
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
        return Reply(self.text, calls, self.usage, self.stop in _CUT_OFF, opaque)


def _gather(extras: Json, delta: Json) -> None:
    for name in _OPAQUE_FIELDS:
        value = delta.get(name)
        if isinstance(value, dict):
            extras[name] = extras.get(name, {}) | value
        elif isinstance(value, str | list):
            extras[name] = extras[name] + value if name in extras else value
