"""What the tests of streams share: a model step that writes, and a client that reads."""

import anyio

from purra_interaction import ModelFinished, StatusChanged, TextDelta
from tests.support.processes import PATIENCE


def writing(*pieces, until=None, then=None):
    """A model step that streams text, and goes on to `then` once `until` is set, or never."""

    async def step(request):
        for piece in pieces:
            request.on_text(piece)
        await (until.wait() if until else anyio.sleep_forever())
        return then or "".join(pieces)

    return step


async def read_all(stream):
    with anyio.fail_after(PATIENCE):
        async with stream as events:
            return [event async for event in events]


async def read_until(events, kind, **fields):
    """The events up to the first of this kind that has these fields."""
    seen = []
    with anyio.fail_after(PATIENCE):
        async for event in events:
            seen.append(event)
            if isinstance(event, kind) and all(getattr(event, k) == v for k, v in fields.items()):
                return seen
    raise AssertionError(f"no {kind.__name__} in {seen}")


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def statuses(events):
    return [event.status for event in only(StatusChanged, events)]


def shown(events):
    """The text of each attempt that a client would leave on its screen."""
    texts = {}
    for event in events:
        if isinstance(event, TextDelta):
            before = "" if event.restart else texts.get(event.attempt, "")
            texts[event.attempt] = before + event.text
        elif isinstance(event, ModelFinished) and event.discarded:
            texts.pop(event.attempt, None)
    return list(texts.values())
