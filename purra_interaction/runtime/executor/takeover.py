"""The wait before a lapsed lease is taken from an owner who may be alive.

A lease also lapses when the database stalls, since then nobody can renew. So whoever would take
one first writes to its row several times, with pauses in which a healthy owner renews it. Counting
writes, and not time, means that a further stall does not use up the owner's chances.
"""

from collections.abc import Callable
from functools import partial

import anyio

from purra_interaction.base.times import SECOND
from purra_interaction.runtime.backend import Backend
from purra_interaction.storage.operations import leases
from purra_interaction.storage.operations.leases import Lapsed

_CHANCES = 5
# Seconds for all the chances, or the lease's length if that is less. It is longer than the pause
# between an owner's attempts to reconnect to PostgreSQL.
_GRACE = 2.0


async def abandoned(
    backend: Backend, lapsed: Lapsed, give_up: Callable[[], bool] = lambda: False
) -> Lapsed:
    """Those of the leases that their owners do not renew, though they could."""
    for _ in range(_CHANCES):
        if not lapsed or give_up():
            return {}
        if lapsed := await backend.write(partial(leases.still_lapsed, seen=lapsed)):
            await anyio.sleep(min(_GRACE, backend.lease / SECOND) / _CHANCES)
    return lapsed
