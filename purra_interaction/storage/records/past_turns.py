"""The turns that a summary has replaced, kept in memory for the results of later turns.

A result holds its conversation's whole history, and reading that for each one would make every
turn slower than the last. Executing a run never uses what is kept here.

What is kept cannot go out of date while the turn after it exists. Once a turn has begun, none
before it can proceed, and cancelling one that has failed changes no message. Erasing and pruning
delete from the last turn back. So it is used only if that turn's id has just been read.
"""

import threading
from collections import OrderedDict

from purra_interaction.domain.journal.history import Past

MOST_BYTES = 32 * 1024 * 1024

Key = tuple[str, str | None]  # a scope and a conversation

_ENTRY_BYTES = 1000


class PastTurns:
    """When it is full, the conversation that was used longest ago is dropped."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Key, Past] = OrderedDict()
        self._size = 0
        self._mutex = threading.Lock()

    def get(self, key: Key) -> Past | None:
        with self._mutex:
            if past := self._kept.get(key):
                self._kept.move_to_end(key)
            return past

    def keep(self, key: Key, past: Past) -> None:
        with self._mutex:
            self._drop(key)
            if past.size + _ENTRY_BYTES <= MOST_BYTES:
                self._kept[key] = past
                self._size += past.size + _ENTRY_BYTES
            while self._size > MOST_BYTES:
                self._drop(next(iter(self._kept)))

    def _drop(self, key: Key) -> None:
        if past := self._kept.pop(key, None):
            self._size -= past.size + _ENTRY_BYTES
