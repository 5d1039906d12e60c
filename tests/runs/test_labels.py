"""Labels on runs, questions and calls."""

import pytest

from purra_interaction import InvalidArgument, LimitExceeded, Question
from tests.support import Script, make_agent, paused
from tests.support.gated import pay, payer

pytestmark = pytest.mark.anyio

LABELS = {"order": "A7", "kunde": "Zoë \0 '%"}


async def test_labels_are_on_a_run_and_on_its_requests(store):
    agent = make_agent(store, Script(pay()), payer([]))
    pauses = [
        await paused(agent.run("Go", labels=LABELS)),
        await paused(store.call(payer([]), {"to": "a"}, key="k", labels=LABELS)),
    ]
    await store.ask(Question("env", "Where?"), labels=LABELS)
    listed = [*await store.list_pending(), *await store.list_runs()]
    assert [each.labels for each in (*listed, *pauses[0].requests)] == [LABELS] * 6
    assert len(set(listed)) == 5  # they can be kept in a set


async def test_the_largest_label_is_stored(store):
    largest = {"n": "\0" * 249}
    assert (await store.ask(Question("env", "Where?"), labels=largest)).labels == largest


@pytest.mark.parametrize(
    ("labels", "error", "cause"),
    [
        (["order"], InvalidArgument, "must be like"),
        ({"order": 7}, InvalidArgument, "'order' must be a string"),
        ({"a=b": "c"}, InvalidArgument, "cannot hold"),
        ({"order": "x" * 250}, LimitExceeded, "limit is 250"),
        ({str(n): "x" for n in range(21)}, LimitExceeded, "limit is 20"),
    ],
)
async def test_faulty_labels_are_refused(store, labels, error, cause):
    with pytest.raises(error, match=cause):
        await make_agent(store, Script()).submit("Go", labels=labels)
