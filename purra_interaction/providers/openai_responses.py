"""OpenAI's Responses API, with nothing stored on OpenAI's side."""

from collections.abc import Callable, Iterator, Sequence

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.attachments import PDF, Attachment
from purra_interaction.domain.types.messages import Message, Reply, ToolCall, ToolResult, ToolSpec
from purra_interaction.providers.adapter import lowest
from purra_interaction.providers.attachments import PDF_NAME, data_url
from purra_interaction.providers.openai_adapter import OpenAIAdapter, acceptable_tool, billed
from purra_interaction.providers.sanitize import PLAIN_ID, acceptable, object_in, with_calls
from purra_interaction.providers.stream_reader import Reader
from purra_interaction.runtime.model import ModelRequest

_FEWEST_TOKENS = 16


class OpenAIResponses(OpenAIAdapter):
    """An OpenAI model, named `"openai:<model>"`."""

    _prefix = "openai"
    _path = "/responses"
    _reserved = ("input", "instructions", "previous_response_id", "conversation")

    async def reply(self, request: ModelRequest) -> Reply:
        """Make one model call, and stream its text to `request.on_text`."""
        body = self._body(
            [_tool(acceptable_tool(tool)) for tool in request.tools],
            input=list(_input(request.messages)),
            instructions=request.instructions or None,
            store=False,
        )
        limit = lowest(request.max_output_tokens, body.get("max_output_tokens"))
        if limit is not None:
            body["max_output_tokens"] = max(limit, _FEWEST_TOKENS)
        reader = _ResponseReader(request.on_text)
        await self._stream(body, reader)
        return reader.reply()


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        # Strict mode is the default, and would make every optional parameter required.
        "strict": False,
    }


def _input(messages: Sequence[Message]) -> Iterator[Json]:
    for message in acceptable(messages, PLAIN_ID):
        if isinstance(message, Reply):
            said = [{"role": "assistant", "content": message.text}] if message.text else []
            calls = [
                {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
                for c in message.calls
            ]
            yield from with_calls(message.opaque or said, calls, "function_call")
        elif isinstance(message, ToolResult):
            yield {
                "type": "function_call_output",
                "call_id": message.call_id,
                "output": _content(message.content, message.attachments),
            }
        else:
            yield {"role": "user", "content": _content(message.text, message.attachments)}


def _content(text: str, attachments: Sequence[Attachment]) -> str | list[Json]:
    if not attachments:
        return text
    return [{"type": "input_text", "text": text}, *map(_attachment, attachments)]


def _attachment(attachment: Attachment) -> Json:
    if attachment.media_type == PDF:
        return {"type": "input_file", "filename": PDF_NAME, "file_data": data_url(attachment)}
    return {"type": "input_image", "image_url": data_url(attachment), "detail": "auto"}


class _ResponseReader(Reader):
    def __init__(self, on_text: Callable[[str], None]) -> None:
        super().__init__(on_text)
        self._items: dict[int, Json] = {}
        self._done: set[int] = set()
        self._whole: set[int] = set()

    def feed(self, event: Json) -> None:
        index = event.get("output_index", 0)
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(event["delta"])
            case "response.output_item.added":
                # Until the item is done, its encrypted content may be only a part.
                self._items[index] = {
                    key: value for key, value in event["item"].items() if key != "encrypted_content"
                }
            case "response.function_call_arguments.delta" if index in self._items:
                item = self._items[index]
                item["arguments"] = (item.get("arguments") or "") + event["delta"]
            case "response.function_call_arguments.done" if index in self._items:
                self._items[index]["arguments"] = event["arguments"]
            case "response.output_item.done":
                self._replace(index, event["item"])
                self._done.add(index)
            case "response.completed":
                self._finish(event["response"], "completed")
            case "response.incomplete":
                self._finish(event["response"], "incomplete")
            case "response.failed":
                self.error = event["response"].get("error") or {"message": "the response failed"}

    def _finish(self, response: Json, stop: str) -> None:
        details = response.get("incomplete_details") or {}
        status = response.get("status") or stop
        self.stop = details.get("reason") or (status if stop == "completed" else stop)
        if response.get("error") or status not in ("completed", "incomplete"):
            self.error = response.get("error") or {"message": f"the server stopped with {status!r}"}
        self.usage = billed(response.get("usage") or {}, "input_tokens", "output_tokens")
        self._complete(response.get("output") or [])

    def _complete(self, output: list[Json]) -> None:
        """Add what the stream left unfinished. A call's index in the final output may differ from
        its index in the stream, and the call must be neither lost nor made twice."""
        streamed = {item.get("call_id"): index for index, item in self._items.items()}
        ids = [item.get("call_id") for item in output]
        places = {id: streamed[id] for id in ids if id and id in streamed and ids.count(id) == 1}
        for index, item in enumerate(output):
            if ids[index] in places:
                index = places[ids[index]]
            elif index in places.values():
                if item in self._items.values():
                    continue
                index = max(*self._items, len(output)) + 1
            if index not in self._done:
                self._replace(index, item)

    def _replace(self, index: int, item: Json) -> None:
        """Take an item's final form, but never lose arguments that were streamed for it."""
        streamed = self._items.get(index, {})
        same_call = streamed.get("call_id") == item.get("call_id")
        if same_call and streamed.get("arguments") and not item.get("arguments"):
            item = item | {"arguments": streamed["arguments"]}
        self._items[index] = item
        if item.get("status") != "in_progress":
            self._whole.add(index)

    def _is_cut_off(self, index: int) -> bool:
        """Whether the item is a call that the server began and did not finish."""
        item = self._items[index]
        if item["type"] != "function_call":
            return False
        in_doubt = index not in self._whole and object_in(item.get("arguments") or "") is None
        return in_doubt or item.get("status") == "incomplete"

    def reply(self) -> Reply:
        items = [self._items[index] for index in sorted(self._items)]
        parts = [part for i in items if i["type"] == "message" for part in i.get("content") or ()]
        if not self.text:
            for part in parts:
                self.say(part.get("text") or part.get("refusal"))
        if self.stop == "content_filter" or any(part["type"] == "refusal" for part in parts):
            return self.refusal()
        calls = [
            ToolCall(item["name"], item.get("arguments") or "", item.get("call_id") or "")
            for item in items
            if item["type"] == "function_call"
        ]
        incomplete = self.stop != "completed" or any(map(self._is_cut_off, self._items))
        return Reply(self.text, calls, self.usage, incomplete, _opaque(items))


def _opaque(items: list[Json]) -> list[Json] | None:
    items = [item for item in items if item["type"] != "message" or item.get("content")]
    # The API refuses reasoning that nothing follows.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    if any(map(_is_bare_reasoning, items)):
        # An id ties an item to the reasoning before it, so the ids have to go as well.
        items = [
            {key: value for key, value in item.items() if key != "id" or not _is_plain(item)}
            for item in items
            if item["type"] != "reasoning"
        ]
    needed = any(not _is_plain(i) or i.get("phase") or i.get("namespace") for i in items)
    return items if needed else None


def _is_plain(item: Json) -> bool:
    return item["type"] in ("message", "function_call")


def _is_bare_reasoning(item: Json) -> bool:
    """Such an item is only a reference to something that was never stored."""
    return item["type"] == "reasoning" and not (
        item.get("encrypted_content") or item.get("content")
    )
