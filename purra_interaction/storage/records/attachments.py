"""The data of attachments: once for each tree, and written with the entry that refers to it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import sqlalchemy as sa

from purra_interaction.domain.types.attachments import Attachment, Unloaded
from purra_interaction.domain.types.messages import Message, Reply
from purra_interaction.errors import InvalidArgument, LimitExceeded
from purra_interaction.storage.engine.query import Query, Tx, damage_in, insert, param, scalar
from purra_interaction.storage.records.rows import Root
from purra_interaction.storage.tables import attachments, runs

_c = attachments.c
_KEEP = Query[None](insert(attachments), suffix=" ON CONFLICT DO NOTHING")
_FIND = Query[tuple[bytes, str]](
    sa.select(_c.data, _c.media_type)
    .select_from(attachments.join(runs))
    .where(runs.c.id == param("id"), _c.digest == param("digest"))
)
_DIGESTS = Query[str](sa.select(_c.digest).where(_c.root == param("root")), scalar)


def keep(tx: Tx, root: Root, new: Iterable[Attachment]) -> None:
    for each in new:
        _KEEP.run(tx, root=root.num, digest=each.digest, media_type=each.media_type, data=each.data)


def digests(tx: Tx, root: Root) -> set[str]:
    return set(_DIGESTS.all(tx, root=root.num))


def find(tx: Tx, root_id: str, digest: str) -> Attachment | None:
    """Raises `Damaged` if the data is not what was stored."""
    if (row := _FIND.first(tx, id=root_id, digest=digest)) is None:
        return None
    try:
        if (found := Attachment(*row)).digest == digest:
            return found
    except (InvalidArgument, LimitExceeded):
        pass
    raise damage_in(f"attachment {digest} of run {root_id}")


def load(tx: Tx, messages: Sequence[Message]) -> list[Message]:
    """A folded journal's messages, with the data of their attachments."""

    @cache
    def loaded(each: Unloaded) -> Attachment:
        if found := find(tx, each.root_id, each.digest):
            return found
        raise damage_in(f"attachment {each.digest} of run {each.root_id}")

    return [
        message
        if isinstance(message, Reply) or not message.attachments
        else replace(message, attachments=tuple(map(loaded, message.attachments)))
        for message in messages
    ]
