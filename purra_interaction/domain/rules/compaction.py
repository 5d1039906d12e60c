"""Shortening the history that a model is shown. The journal keeps all of it.

There are two reasons to. The agent has a `Compaction`, and the input has outgrown it; or the
provider has refused the history as too long. A refusal gives no exact limit, so the run then keeps
under half of the size that was refused, and halves that again at each further refusal.

After a refusal, oversized results are clipped first, which needs no model. Otherwise older messages
are summarised by a model call, whose `Reserved.summary` holds:

- `start`: the first message that is kept, as in `Compacted`. It is never a tool's result.
- `limit`: the size that the run keeps under, or 0 if nothing has been refused.
- `most` and `size`: how long the text to summarise may be, and how long it is.

Sizes are in characters.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.history import Window, keeping_only, size_of, window
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.rules.spending import CHARACTERS_PER_TOKEN
from purra_interaction.domain.types.messages import Message, Reply, ToolResult
from purra_interaction.domain.types.policies import Compaction

_SMALLEST_LIMIT = 400  # below this, the fault is not the history's
_CLIP_RANGE = 200, 40_000
_DROPPED_FIRST = ("approve", "reconcile", "answer", "deny")

Start = list[Any]


def was_refused(run: RunNode) -> bool:
    return run.model_failure is not None and run.model_failure.kind == "context"


def next_step(
    run: RunNode, earlier: Sequence[RunNode], settings: Compaction | None, tokens: int
) -> e.Clipped | Json | None:
    """A clip, the `summary` of a model call to reserve, or None if neither is needed or possible.

    `tokens` is the estimate of the run's next input.
    """
    refused, limit = was_refused(run), run.size_limit
    outgrown = settings is not None and tokens > settings.at_tokens
    if not (refused or limit or outgrown):
        return None
    shown = window(run, earlier)
    size = shown.size()
    if refused:
        limit = (run.summarising["size"] if run.summarising else size) // 2
        if limit < _SMALLEST_LIMIT:
            return None
        length = min(max(limit // 4, _CLIP_RANGE[0]), _CLIP_RANGE[1])
        if any(isinstance(m, ToolResult) and size_of(m) > length for m in shown.messages()):
            return e.Clipped(length, limit, run=run.key)
    bounds = [(limit // 2, limit * 3 // 2)] if limit and (outgrown or size > limit) else []
    if settings and outgrown:
        keep = settings.at_tokens // 4 if settings.keep_tokens is None else settings.keep_tokens
        bounds.append((keep * size // tokens, settings.at_tokens * CHARACTERS_PER_TOKEN))
    if not bounds:
        return None
    keep, most = map(min, zip(*bounds, strict=True))
    if (start := _start(shown, keep, most, refused)) is None:
        return None
    size = len(transcript(shown, start, most))
    return {"start": start, "limit": limit, "most": most, "size": size}


def _start(shown: Window, keep: int, most: int, refused: bool) -> Start | None:
    """Where to cut: keep about `keep`, unless more than `most` would then have to be summarised."""
    numbered = list(_numbered(shown))
    sizes = [size_of(message) for _, message in numbered]
    before = [0, *accumulate(sizes)]
    to_read = [0, *accumulate(min(size, most // 4) for size in sizes)]
    cuts = [n for n in range(1, len(sizes)) if not isinstance(numbered[n][1], ToolResult)]
    if not cuts:
        # All that is left is one round, whose calls are too long by themselves.
        last_turn, first, its_messages = shown.turns[-1]
        whole = refused and numbered and isinstance(numbered[-1][1], ToolResult)
        return [last_turn.id, first + len(its_messages)] if whole else None
    wanted = next((n for n in cuts if before[-1] - before[n] <= keep), cuts[-1])
    if before[wanted] < before[-1] // 8 and not refused:
        return None  # not worth a model call
    room = most * 3 // 4  # the rest is for the summary so far
    fitting = (n for n in cuts if n <= wanted and to_read[n] <= room)
    return numbered[max(fitting, default=cuts[0])][0]


def transcript(shown: Window, start: Start, most: int) -> str:
    """What is to be summarised, as one text, which any provider accepts with no tools."""
    parts = [f"Summary so far: {shown.compacted.summary}"] if shown.compacted else []
    for place, message in _numbered(shown):
        if place == start:
            break
        parts.append(wording.clipped(_as_text(keeping_only((), message)), most // 4))
    return wording.clipped("\n\n".join(parts), most)


def compacted(run: RunNode, earlier: Sequence[RunNode], summary: str) -> e.Compacted:
    """The entry for the summary that the run's latest model call wrote."""
    assert run.summarising
    shown, start, most = window(run, earlier), run.summarising["start"], run.summarising["most"]
    decisions = list(shown.compacted.decisions or ()) if shown.compacted else []
    for turn, first, _ in shown.turns:
        last = start[1] if turn.id == start[0] else len(turn.messages)
        made = (each for each in turn.decisions if first < each.messages <= last)
        decisions += [[m.decision["verb"], wording.decision(m.asked, m.decision)] for m in made]
        if turn.id == start[0]:
            break
    # Of equal decisions the last is kept, so that the list ends with what people said last.
    distinct = list({text: [verb, text] for verb, text in reversed(decisions)}.values())[::-1]
    kept = _fitting(distinct, most // 3)
    omitted = len(distinct) - len(kept) + (shown.compacted.omitted if shown.compacted else 0)
    task = wording.clipped(run.begun.prompt, most // 8) if start[0] == run.id and start[1] else ""
    summary = wording.clipped(summary, most // 4)
    return e.Compacted(start, summary, kept or None, omitted, task, run=run.key)


def _fitting(decisions: list[list[str]], room: int) -> list[list[str]]:
    """All, in order, if there is room. Else without the oldest approvals, and denials last."""
    kept = set()
    for number in sorted(
        range(len(decisions)),
        key=lambda n: (_DROPPED_FIRST.index(decisions[n][0]), n),
        reverse=True,
    ):
        if (size := len(decisions[number][1])) <= room:
            room -= size
            kept.add(number)
    return [decisions[number] for number in sorted(kept)]


def _numbered(shown: Window) -> Iterator[tuple[Start, Message]]:
    for turn, first, messages in shown.turns:
        yield from (([turn.id, index], message) for index, message in enumerate(messages, first))


def _as_text(message: Message) -> str:
    if isinstance(message, ToolResult):
        return (
            f"{'Error from' if message.is_error else 'Result of'} {message.name}: {message.content}"
        )
    if isinstance(message, Reply):
        calls = (f"\nIt calls {call.name} with {call.arguments}" for call in message.calls)
        return f"Assistant: {message.text}{''.join(calls)}"
    return f"User: {message.text}"
