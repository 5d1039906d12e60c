"""A conversation's messages: its whole history, and the window on it that a model is shown.

The two are the same until the history is compacted or clipped.
"""

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.entries import Compacted
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.types.attachments import nominal_size
from purra_interaction.domain.types.messages import Message, Reply, ToolResult, Usage, UserMessage

_MESSAGE_BYTES = 300  # roughly what one takes in memory beside its content


@dataclass
class Earlier:
    """A conversation's turns before this one, without those that a summary replaces whole."""

    trees: list[Tree] = field(default_factory=list)
    replaced_until: str | None = None  # if there are any such, the id of the turn after them

    @cached_property
    def turns(self) -> list[RunNode]:
        """Without those that were cancelled while queued, which the model never saw."""
        return [tree.root for tree in self.trees if not tree.queued]

    def uses_call_id(self, call_id: str) -> bool:
        return any(call_id in turn.call_ids for turn in self.turns)


class Turn(NamedTuple):
    """What a run adds to the whole history."""

    messages: list[Message]
    opaque_from: dict[int, tuple[str, str]]
    usage: Usage

    @classmethod
    def of(cls, run: RunNode) -> "Turn":
        # An earlier turn that failed or was cancelled may have left calls with no result.
        results = [call.result or _result_at_end(call) for call in run.calls]
        return cls([*run.messages, *results], run.opaque_from, run.usage)


class Past(NamedTuple):
    """All the turns before the one whose id is `until`, with the data of their attachments."""

    until: str
    turns: tuple[Turn, ...]
    usage: Usage
    size: int  # in memory, roughly in bytes

    def extended(self, until: str, turns: Sequence[Turn]) -> "Past":
        usage = sum((turn.usage for turn in turns), self.usage)
        size = sum(_bytes_of(message) for turn in turns for message in turn.messages)
        return Past(until, (*self.turns, *turns), usage, self.size + size)

    def messages(self, definition: str) -> list[Message]:
        """For a caller to keep and change: they share nothing that can be changed with these."""
        return [
            deepcopy(each) if _can_be_changed(each) else each
            for turn in self.turns
            for each in _messages(turn, definition, None, 0)
        ]


class Window(NamedTuple):
    """What a model is shown. `turns` holds each run, the index of its first message, and those."""

    compacted: Compacted | None
    turns: list[tuple[RunNode, int, list[Message]]]

    def messages(self) -> list[Message]:
        found: list[Message] = []
        if self.compacted:
            found.append(UserMessage(wording.compacted(self.compacted)))
        for _, _, messages in self.turns:
            found += messages
        return found

    def size(self) -> int:
        return sum(map(size_of, self.messages()))


def history(run: RunNode, earlier: Iterable[RunNode]) -> list[Message]:
    """Every message of these earlier turns, then the run's own."""
    turns = map(Turn.of, (*earlier, run))
    return [each for turn in turns for each in _messages(turn, run.definition, None, 0)]


def window(run: RunNode, earlier: Sequence[RunNode], model: str | None = None) -> Window:
    compacted: Compacted | None = None
    clip: int | None = None  # from later turns, so it covers the whole of this one
    shortened_later = False
    turns = []
    for turn in chain([run], reversed(earlier)):
        stale = len(turn.messages) if shortened_later else turn.shortened_at
        messages = _messages(Turn.of(turn), run.definition, model, stale)
        if turn is not run and (turn.moved.error or {}).get("kind") == "request":
            messages = _without_unanswered_attachments(messages)
        for count, length in (*turn.clips, *([(len(messages), clip)] if clip else ())):
            messages[:count] = [_clipped(message, length) for message in messages[:count]]
            clip = min(clip or length, length)
        compacted, shortened_later = compacted or turn.compacted, stale > 0
        is_first = compacted is not None and compacted.start[0] == turn.id
        start = compacted.start[1] if compacted and is_first else 0
        turns.append((turn, start, messages[start:] if start else messages))
        if is_first:
            break
    return Window(compacted, turns[::-1])


def size_of(message: Message) -> int:
    """In characters."""
    if isinstance(message, ToolResult):
        return len(message.content) + nominal_size(message.attachments)
    if isinstance(message, UserMessage):
        return len(message.text) + nominal_size(message.attachments)
    return len(message.text) + sum(len(str(call.arguments)) for call in message.calls)


def keeping_only(media_types: Collection[str], message: Message) -> Message:
    """The message, with a note in place of each attachment of another type."""
    if isinstance(message, Reply) or not message.attachments:
        return message
    kept = tuple(each for each in message.attachments if each.media_type in media_types)
    others = [each for each in message.attachments if each.media_type not in media_types]
    if isinstance(message, ToolResult):
        content = wording.with_attachment_notes(message.content, others)
        return replace(message, content=content, attachments=kept)
    return UserMessage(wording.with_attachment_notes(message.text, others), kept)


def _can_be_changed(message: Message) -> bool:
    return isinstance(message, Reply) and (bool(message.calls) or message.opaque is not None)


def _bytes_of(message: Message) -> int:
    if isinstance(message, Reply):
        return _MESSAGE_BYTES + size_of(message) + len(str(message.opaque))
    text = message.content if isinstance(message, ToolResult) else message.text
    return _MESSAGE_BYTES + len(text) + sum(len(each.data) for each in message.attachments)


def _messages(turn: Turn, definition: str, model: str | None, stale: int) -> list[Message]:
    """A provider refuses an opaque part, such as signed reasoning, that was made by another model,
    under other instructions and tools, or after other messages. So those are left out. The first
    `stale` messages are older than a change to the history. With no `model`, any will do."""
    messages = turn.messages.copy()
    for index, (maker, made_under) in turn.opaque_from.items():
        reply = messages[index]
        foreign = model not in (None, maker) or made_under != definition or index < stale
        if foreign and isinstance(reply, Reply):
            messages[index] = replace(reply, opaque=None)
    return messages


def _without_unanswered_attachments(messages: list[Message]) -> list[Message]:
    """For a turn that the provider refused. If they were the cause, it would refuse every turn."""
    answered = max((n for n, each in enumerate(messages) if isinstance(each, Reply)), default=0)
    return [*messages[:answered], *(keeping_only((), each) for each in messages[answered:])]


def _clipped(message: Message, length: int) -> Message:
    if isinstance(message, ToolResult) and size_of(message) > length:
        content = wording.with_attachment_notes(message.content, message.attachments)
        return replace(message, content=wording.clipped(content, length), attachments=())
    return message


def _result_at_end(call: CallNode) -> ToolResult:
    """All that is known of a call whose run ended before it had a result."""
    decision = (call.request.decision if call.request else None) or {}
    if (outcome := decision.get("outcome")) in ("done", "fail"):
        note = wording.reconciled(outcome, decision.get("result"))
    else:
        note = wording.UNKNOWN_AT_END if call.interruption or call.child else wording.NOT_FINISHED
    if call.edited and call.started:
        note = wording.edited(call.arguments, note)
    return ToolResult(call.message.id, call.name, note, is_error=outcome != "done")
