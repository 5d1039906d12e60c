"""A run's events, as server-sent events."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.inspect import feed_of
from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.types.events import Event
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import NotFound, StorageError
from purra_interaction.web.guard import still_sees

MEDIA_TYPE = "text/event-stream"
PING_EVERY = 15.0  # seconds; proxies close a connection that is silent for long
_POLL_EVERY = 0.5  # seconds; nothing is written when a request expires, so we must poll


async def events(request: Request, view: PersonView, run_id: str, after: int) -> Response:
    run, info = await view.run(run_id)
    feed = feed_of(run, after)
    first = await feed.read()  # here, so that a bad cursor is an error and not an empty stream
    if not first and feed.tree.root.status in ENDED:
        return Response(status_code=204)  # which tells a browser not to reconnect

    async def follow() -> AsyncIterator[bytes]:
        yield KEEPALIVE_COMMENT + _encoded(first)
        pinged = time.monotonic()
        # The HTTP status is already sent, so end the stream. The client sees the error on
        # reconnecting.
        with suppress(NotFound, StorageError):
            while feed.tree.root.status not in ENDED and not request.app.state.closing:
                await view.changes(info, feed.tree.seq, _POLL_EVERY)
                if time.monotonic() - pinged >= PING_EVERY:
                    if not await still_sees(request, info.scope):
                        return
                    pinged = time.monotonic()
                    yield KEEPALIVE_COMMENT
                if await request.is_disconnected():
                    return
                if more := await feed.read():
                    yield _encoded(more)

    return StreamingResponse(follow(), media_type=MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


def _encoded(events: list[Event]) -> bytes:
    return b"".join(format_sse_event(data_str=dumps(e.to_json()), id=str(e.seq)) for e in events)
