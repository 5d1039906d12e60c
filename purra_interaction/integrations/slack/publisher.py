"""Posting each request's message, and keeping it up to date.

A notification only says that a request has changed. What is sent is the request as it now stands,
so a notification that comes late or twice does no harm. Where each message is, is in the database.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from purra_interaction.base.jsontext import Json
from purra_interaction.concurrency.tasks import call
from purra_interaction.domain.types.notifications import Notification, NotificationType
from purra_interaction.domain.types.requests import Request
from purra_interaction.integrations.slack import messages
from purra_interaction.integrations.slack.client import Client, Refused
from purra_interaction.storage.records import slack_messages
from purra_interaction.storage.records.slack_messages import Place

if TYPE_CHECKING:
    from purra_interaction.api.store import ClarificationStore

# Slack alerts nobody to an edited message, so these are posted too.
_NUDGES: tuple[NotificationType, ...] = ("request.escalated", "request.reminder")
TYPES: tuple[NotificationType, ...] = (
    "request.opened",
    "request.voted",
    "request.settled",
    "request.expired",
    "request.cancelled",
    *_NUDGES,
)
_LOST = ("message_not_found", "cant_update_message", "edit_window_closed")


class Publisher:
    __name__ = "slack-app"

    def __init__(
        self,
        store: "ClarificationStore",
        client: Client,
        channel: str | Callable[[Request], object],
        inbox_url: str | None,
    ) -> None:
        self._store, self._client = store, client
        self._channel, self._inbox_url = channel, inbox_url

    async def __call__(self, notification: Notification) -> None:
        if not notification.request or self._store._scope not in (None, notification.scope):
            return
        request = await self.show(notification.request.id)
        if notification.type in _NUDGES and request.state == "waiting":
            for place in (await self._places(request.id))[:1]:
                thread = {"channel": place.channel, "thread_ts": place.ts, "reply_broadcast": True}
                nudge = messages.of_nudge(notification, request, self._inbox_url)
                await self._client.send("chat.postMessage", nudge | thread)

    async def show(self, id: str) -> Request:
        """Make Slack show the request as it stands.

        Another worker may send a newer version while ours is on its way, and ours may arrive
        last. So this reads the request again after sending, until nothing has changed.
        """
        sent = None
        while True:
            request = await self._store.get(id)
            message = messages.of_request(request, self._inbox_url)
            if message == sent:
                return request
            updated = [await self._update(id, place, message) for place in await self._places(id)]
            if not any(updated):
                await self._post(request, message)
            sent = message

    async def keep(self, id: str, place: Place) -> None:
        """Update the message at this place from now on."""
        await self._store._backend.write(partial(slack_messages.add, request_id=id, place=place))

    async def _places(self, id: str) -> list[Place]:
        return await self._store._backend.read(partial(slack_messages.places, request_id=id))

    async def _post(self, request: Request, message: Json) -> None:
        chosen = self._channel
        if channel := chosen if isinstance(chosen, str) else await call(chosen, request):
            posted = await self._client.send("chat.postMessage", message | {"channel": channel})
            await self.keep(request.id, Place(posted["channel"], posted["ts"]))

    async def _update(self, id: str, place: Place, message: Json) -> bool:
        """False if the message is deleted, or can no longer be edited."""
        content = {"text": message["text"], "blocks": message["blocks"]}
        try:
            await self._client.send("chat.update", content | place._asdict())
        except Refused as refusal:
            if refusal.code not in _LOST:
                raise
            remove = partial(slack_messages.remove, request_id=id, place=place)
            await self._store._backend.write(remove)
            return False
        return True
