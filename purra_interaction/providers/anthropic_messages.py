"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import anthropic
import httpx2

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.attachments import PDF, Attachment
from purra_interaction.domain.types.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    attachments_of,
)
from purra_interaction.errors import ModelError
from purra_interaction.providers import failures
from purra_interaction.providers.adapter import DEFAULT_REPLY_TOKENS, Adapter
from purra_interaction.providers.attachments import in_base64
from purra_interaction.providers.sanitize import (
    EMPTY,
    PLAIN_ID,
    acceptable,
    as_raw,
    object_in,
    with_calls,
)
from purra_interaction.providers.stream_reader import Reader, usage_of
from purra_interaction.providers.tool_schemas import with_plain_root
from purra_interaction.runtime.model import ModelRequest

_MOST_REQUESTS = 10
_FEWEST_THINKING_TOKENS = 1024
_WHOLE = ("end_turn", "tool_use", "stop_sequence")
_PAUSED = ("pause_turn", "compaction")
_THINKING = ("thinking", "redacted_thinking")
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
# The iterations that a message's own counts cover. Compaction and advice are billed on top.
_COUNTED_ITERATIONS = ("message", "fallback_message")
# Ours, not the API's: the type of the entry in `Reply.opaque` that names the reply's container.
_CONTAINER = "container"


class AnthropicMessages(Adapter):
    """An Anthropic model, named `"anthropic:<model>"`."""

    _prefix = "anthropic"
    _path = "/v1/messages"
    _key_variable = "ANTHROPIC_API_KEY"
    _reserved = ("messages", "system")
    _sdk: ClassVar[Any] = anthropic
    _sdk_error = anthropic.AnthropicError

    async def reply(self, request: ModelRequest) -> Reply:
        """Make one model call, and stream its text to `request.on_text`."""
        history = _history(request.messages)
        body = self._body(
            [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in map(with_plain_root, request.tools)
            ],
            messages=history,
            system=request.instructions if request.instructions.strip() else None,
            cache_control={"type": "ephemeral"},
        )
        body |= self._reuse(_container_of_turn(request.messages))
        thinking = self._options.get("thinking") or {}
        if thinking.get("type") == "enabled" and _turn_began_without_thinking(history):
            # As after a change of model. The API refuses to start such thinking within a turn.
            thinking = body["thinking"] = {"type": "disabled"}
        reader = _MessageReader(request.on_text)
        left = request.max_output_tokens
        for _ in range(_MOST_REQUESTS):
            await self._stream(body | self._limits(left, thinking), reader)
            if reader.stop == "model_context_window_exceeded":
                raise failures.context_exceeded(self.name, "it filled up during the reply")
            if left is not None:
                left -= reader.billed("output_tokens")
            if reader.stop not in _PAUSED or (left is not None and left <= 0):
                return reader.reply()
            body |= {"messages": history + reader.go_on()} | self._reuse(reader.container)
        raise ModelError(
            f"{self.name} paused its turn {_MOST_REQUESTS} times without ending it. "
            "Set max_uses on its server tools, then continue the run."
        )

    def _client(self, http: httpx2.AsyncClient) -> anthropic.AsyncAnthropic:
        client = anthropic.AsyncAnthropic(
            api_key=self._api_key, base_url=self._base_url, http_client=http
        )
        if not (client.api_key or client.auth_token or client.credentials):
            raise failures.missing_key(self.name, self._key_variable)
        return client

    def _reuse(self, container: str | None) -> Json:
        """The field that asks for this container again, with any skills that the options name."""
        if container is None:
            return {}
        chosen = self._options.get("container")
        if isinstance(chosen, dict) and chosen.get("skills"):
            return {"container": chosen | {"id": container}}
        return {"container": container}

    def _limits(self, left: int | None, thinking: Json) -> Json:
        budget = thinking.get("budget_tokens", 0)
        most = self._options.get("max_tokens") or DEFAULT_REPLY_TOKENS + budget
        limit = most if left is None else max(1, min(most, left))
        if budget < limit:
            return {"max_tokens": limit}
        # The API wants the thinking budget to be below the limit.
        limit = max(limit, _FEWEST_THINKING_TOKENS + 1)
        return {"max_tokens": limit, "thinking": thinking | {"budget_tokens": limit - 1}}


def _history(messages: Sequence[Message]) -> list[Json]:
    turns: list[Json] = []
    for message in acceptable(messages, PLAIN_ID):
        role = "assistant" if isinstance(message, Reply) else "user"
        if not (blocks := _blocks(message)):
            continue
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += blocks
    return turns


def _container_of_turn(messages: Sequence[Message]) -> str | None:
    """Where this turn's code runs. The container of an earlier turn may have expired."""
    for reply in (message for message in reversed(messages) if isinstance(message, Reply)):
        if not (reply.calls or reply.incomplete):
            break
        for block in reply.opaque or ():
            if block["type"] == _CONTAINER:
                return str(block["id"])
    return None


def _turn_began_without_thinking(history: list[Json]) -> bool:
    """For the API, a turn lasts for as long as each user message brings tool results."""
    first = None
    for message in reversed(history):
        types = {block["type"] for block in message["content"]}
        if message["role"] == "assistant":
            first = types
        elif "tool_result" not in types:
            break
    return first is not None and first.isdisjoint(_THINKING)


def _blocks(message: Message) -> list[Json]:
    attached = [_attachment(each) for each in attachments_of(message)]
    if isinstance(message, ToolResult):
        text = message.content
        content = [{"type": "text", "text": text}, *attached] if attached else text
        result: Json = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
        return [result | {"is_error": message.is_error}]
    said = [{"type": "text", "text": message.text}]
    if not isinstance(message, Reply):
        return [*attached, *said]  # the order that Anthropic advises
    calls = [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": object_in(as_raw(c.arguments))}
        for c in message.calls
    ]
    stored = [block for block in message.opaque or said if block["type"] != _CONTAINER]
    blocks = _without_blank_text(with_calls(stored, calls, "tool_use"))
    if blocks and blocks[-1]["type"] in _THINKING:
        # The API refuses a message that ends in thinking.
        blocks.append({"type": "text", "text": EMPTY})
    return blocks


def _attachment(attachment: Attachment) -> Json:
    source = {"type": "base64", "media_type": attachment.media_type, "data": in_base64(attachment)}
    return {"type": "document" if attachment.media_type == PDF else "image", "source": source}


def _without_blank_text(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


class _MessageReader(Reader):
    """Reads one turn, which takes several requests if the API pauses it."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self.container: str | None = None
        self._counts: Json = {}
        self._spent: Usage | None = Usage()
        self._blocks: list[Json] = []
        self._positions: dict[int, int] = {}
        self._inputs: defaultdict[int, str] = defaultdict(str)
        self._ending: Json = {}

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "message_start" if self._positions:
                # As from a gateway that retried: the blocks so far may be cut off.
                self.error = {"message": "a second message began inside the first"}
            case "message_start":
                # A call that running code makes comes whole in this event, with its stop reason.
                for index, block in enumerate(event["message"].get("content") or ()):
                    self._start(index, block)
                self._update(event["message"], event["message"].get("usage"))
                if self.stop and self._blocks and self.usage is None:
                    self.usage = self._spent  # the model did not run, so its zeros are true
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._add(self._positions[event["index"]], event["delta"])
            case "content_block_stop" if event.get("incomplete"):
                # The turn can still end well, if a fallback model takes over from here.
                position = self._positions.pop(event["index"])
                del self._blocks[position]
                self._inputs.pop(position, None)
            case "message_delta":
                self._update(event["delta"], event.get("usage"))

    def _start(self, index: int, block: Json) -> None:
        self._positions[index] = len(self._blocks)
        self._blocks.append(block)
        if block["type"] == "text":
            self.say(block["text"])

    def _add(self, position: int, delta: Json) -> None:
        block = self._blocks[position]
        match delta["type"]:
            case "text_delta":
                block["text"] += delta["text"]
                self.say(delta["text"])
            case "thinking_delta":
                block["thinking"] += delta["thinking"]
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "compaction_delta":
                block |= {name: value for name, value in delta.items() if name != "type"}
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case "input_json_delta":
                self._inputs[position] += delta["partial_json"]
                if block["type"] != "tool_use":
                    block["input"] = object_in(self._inputs[position]) or {}

    def _update(self, fields: Json, usage: Json | None) -> None:
        self._ending = fields
        self.stop = fields.get("stop_reason") or self.stop
        self.container = (fields.get("container") or {}).get("id") or self.container
        # Within one request the counts are running totals, and a null means no change.
        self._counts |= {name: n for name, n in (usage or {}).items() if n is not None}
        fresh, output, hits, stored = map(self.billed, _COUNTS)
        latest = usage_of(fresh + hits + stored, output, hits, stored)
        counted = "output_tokens" in self._counts
        self.usage = self._spent + latest if self._spent and latest and counted else None

    def billed(self, count: str) -> int:
        """One of the counts of the latest request."""
        iterations = self._counts.get("iterations", ())
        extra = [each for each in iterations if each.get("type") not in _COUNTED_ITERATIONS]
        return sum(counts.get(count) or 0 for counts in (self._counts, *extra))

    def go_on(self) -> list[Json]:
        """Get ready for the rest of a paused turn, and return what to add to the history."""
        self.stop, self._spent, self._counts, self._positions = None, self.usage, {}, {}
        blocks = _without_blank_text(self._blocks)
        if blocks and blocks[-1]["type"] == "text":
            # The API refuses to go on from trailing whitespace.
            blocks[-1] = blocks[-1] | {"text": blocks[-1]["text"].rstrip()}
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def reply(self) -> Reply:
        if self.stop == "refusal":
            return self.refusal((self._ending.get("stop_details") or {}).get("explanation"))
        calls = [
            ToolCall(b["name"], self._inputs[i] or as_raw(b.get("input") or ""), b.get("id") or "")
            for i, b in enumerate(self._blocks)
            if b["type"] == "tool_use"
        ]
        incomplete = self.stop not in _WHOLE
        blocks = _finished(self._blocks) if incomplete else self._blocks
        if self.container:
            blocks = [*blocks, {"type": _CONTAINER, "id": self.container}]
        opaque = None if all(map(_is_plain, blocks)) else blocks
        return Reply(self.text, calls, self.usage, incomplete, opaque)


def _finished(blocks: list[Json]) -> list[Json]:
    """Leave out what the API would not take back: unsigned thinking, unanswered server calls."""
    answered = {block.get("tool_use_id") for block in blocks}
    return [
        block
        for block in blocks
        if (block["type"] != "thinking" or block.get("signature"))
        and (not block["type"].endswith("_tool_use") or block["id"] in answered)
    ]


def _is_plain(block: Json) -> bool:
    if block["type"] == "tool_use":
        direct = block.get("caller") in (None, {"type": "direct"})
        return direct and not block.get("toolset_name")
    return block["type"] == "text" and not block.get("citations")
