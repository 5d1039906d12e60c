"""An index row holds about 2,700 bytes, and two names of 255 characters must share one."""

import random

import pytest

from purra_interaction import LimitExceeded
from tests.storage.sqlite.helpers import asker

ASTRAL, SURROGATES = range(0x10000, 0x110000), range(0xDC00, 0xE000)
CONTROLS, QUOTES = range(32), b"\\\"'%_"


def names(alphabet):
    """Two of the longest names, too random to be compressed."""
    choose = random.Random(0).choice
    return ["".join(chr(choose(alphabet)) for _ in range(255)) for _ in range(2)]


@pytest.mark.parametrize("alphabet", [ASTRAL, CONTROLS, QUOTES, SURROGATES])
def test_the_longest_scope_key_and_conversation_are_stored(reopen, alphabet):
    scope, name = names(alphabet)
    agent = asker(reopen(scope=scope))

    first, again = (agent.sync.submit("Hi", key=name, conversation=name) for _ in range(2))

    info = again.sync.info()
    assert (info.id, info.scope, info.conversation) == (first.id, scope, name)


def test_names_too_wide_for_an_index_are_refused_clearly(reopen):
    # Escaped, a surrogate takes six bytes. With many more of them, compression would make it fit.
    chance = random.Random(0)
    alphabets = chance.sample([SURROGATES] * 164 + [ASTRAL] * 91, 255)
    scope, name = ("".join(chr(chance.choice(one)) for one in alphabets) for _ in range(2))
    store = reopen(scope=scope)

    with pytest.raises(LimitExceeded, match="too long for PostgreSQL to index"):
        asker(store).sync.submit("Hi", conversation=name)

    assert store.sync.list_runs() == []
