"""Where each request's Slack messages are, so that any process can update them."""

from typing import NamedTuple

from purra_interaction.storage.engine.query import Query, Tx, insert, param, select
from purra_interaction.storage.records import rows
from purra_interaction.storage.tables import slack_messages


class Place(NamedTuple):
    """How Slack names a message."""

    channel: str
    ts: str


_c = slack_messages.c
_its = _c.request_id == param("request_id")
_PLACES = Query(select(slack_messages, Place).where(_its).order_by(_c.ts), Place)
_ADD = Query[None](insert(slack_messages), suffix=" ON CONFLICT DO NOTHING")
_REMOVE = Query[None](
    slack_messages.delete().where(_its, _c.channel == param("channel"), _c.ts == param("ts"))
)


def places(tx: Tx, request_id: str) -> list[Place]:
    """Oldest first. There is more than one only if a post was repeated."""
    return _PLACES.all(tx, request_id=request_id)


def add(tx: Tx, request_id: str, place: Place) -> None:
    rows.request(tx, None, request_id)  # raises if it has been pruned
    _ADD.run(tx, request_id=request_id, **place._asdict())


def remove(tx: Tx, request_id: str, place: Place) -> None:
    _REMOVE.run(tx, request_id=request_id, **place._asdict())
