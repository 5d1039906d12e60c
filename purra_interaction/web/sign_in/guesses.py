"""Slowing down wrong tokens.

Only a wrong token waits, so nobody can lock out a right one. All clients share one count, since
behind a proxy they share one address, and a guesser can have many.
"""

import time
from collections.abc import Callable, Hashable

from purra_interaction.base.log import log

_WAITS = (0, 0, 0, 0.25, 0.5, 1, 2)  # seconds; the first few are taken for slips of the hand
_LONGEST_WAIT = 4  # within the time that a shutdown gives a response
_FORGET_AFTER = 600  # seconds with no new guess


class Guesses:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._latest = clock, clock()
        self._waits: dict[Hashable, float] = {}

    def wait_for(self, guess: Hashable) -> float:
        """Count a wrong guess, and return how many seconds its refusal should wait."""
        now = self._clock()
        if now - self._latest > _FORGET_AFTER:
            self._waits.clear()
        if guess in self._waits:  # a client that repeats an old token is not guessing
            return self._waits[guess]
        self._latest, count = now, len(self._waits)
        if count == _WAITS.count(0):
            log.warning("Several wrong tokens were tried. Further wrong ones are slowed down.")
        if count == len(_WAITS):
            return _LONGEST_WAIT
        return self._waits.setdefault(guess, _WAITS[count])
