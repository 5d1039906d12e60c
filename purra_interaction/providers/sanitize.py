"""Make any stored history one that a provider accepts.

Each message depends only on those before it, so a longer history starts as the shorter one did.
Signed reasoning and prompt caches both rely on that.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from purra_interaction.base.jsontext import Json, digest, dumps, loads_strict
from purra_interaction.base.limits import check_depth
from purra_interaction.domain.types.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    attachments_of,
)
from purra_interaction.errors import LimitExceeded

EMPTY = "(empty)"
PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def acceptable(messages: Iterable[Message], valid_id: re.Pattern[str]) -> Iterator[Message]:
    """The history with nothing blank, unique valid ids, and arguments that are a JSON object."""
    taken: set[str] = set()
    ids: dict[str, str] = {}
    for message in messages:
        if isinstance(message, Reply):
            ids = {call.id: _claim(call.id, valid_id, taken) for call in message.calls}
            calls = [_call(call, ids[call.id]) for call in message.calls]
            text = message.text if message.text.strip() else ""
            if text or calls or message.opaque:
                yield replace(message, text=text, calls=calls)
        elif isinstance(message, ToolResult):
            call_id = ids.get(message.call_id, message.call_id)
            yield replace(message, call_id=call_id, content=_filled(message.content, message))
        else:
            yield replace(message, text=_filled(message.text, message))


def object_in(raw: str) -> Json | None:
    """The JSON object that `raw` is, if it is one."""
    try:
        value = loads_strict(raw)
        check_depth("arguments", value)
    except (ValueError, LimitExceeded):
        return None
    return value if isinstance(value, dict) else None


def as_raw(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else dumps(arguments)


def with_calls(parts: list[Json], calls: list[Json], call_type: str) -> list[Json]:
    """Put calls into a reply's opaque parts by position, as their ids may have been replaced."""
    left = iter(calls)
    merged = []
    for part in parts:
        if part.get("type") != call_type:
            merged.append(part)
        elif call := next(left, None):
            merged.append(part | call)
    return [*merged, *left]


def _call(call: ToolCall, call_id: str) -> ToolCall:
    raw = as_raw(call.arguments)
    # A model can make up a name that its own API refuses to take back.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
    return ToolCall(name, "{}" if object_in(raw) is None else raw, call_id)


def _claim(call_id: str, valid_id: re.Pattern[str], taken: set[str]) -> str:
    while call_id in taken or not valid_id.fullmatch(call_id):
        # Nine letters or digits is the one form that every provider takes.
        call_id = digest([call_id, len(taken)])[:9]
    taken.add(call_id)
    return call_id


def _filled(text: str, message: Message) -> str:
    if text.strip():
        return text
    return "(attached)" if attachments_of(message) else EMPTY
