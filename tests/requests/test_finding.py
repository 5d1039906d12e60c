"""Finding requests and runs by label, word, time and state."""

from datetime import UTC, datetime, timedelta

import pytest

from purra_interaction import ALL_SCOPES, Approval, InvalidArgument, Preset, Question, tool
from tests.support import Script, call, make_agent, paused

pytestmark = pytest.mark.anyio


@tool(risk="high", needs_approval=Approval(summary="Needs a Signature"))
async def refund(order: str, lines: list[dict]): ...


@pytest.fixture
async def shop(store, clock):
    """The ids of three requests, opened an hour apart."""
    ids = []
    for order, customer, task in [("A7", "zoë", "Straße 100%"), ("B_9", "bob", "Wrong\0size")]:
        asked = call("refund", order=order, lines=[{"sku": 4711}])
        agent = make_agent(store, Script(asked), refund, preset=Preset(customer, "1"))
        labels = {"shop": "de", "order": order, "customer": customer}
        ids.append((await paused(agent.run(task, labels=labels))).request_id)
        clock.advance(3600)
    return [*ids, (await store.ask(Question("q", "Which size?"), labels={"shop": "de"})).id]


async def test_each_filter_keeps_what_it_names(store, shop):
    second = (await store.get(shop[1])).created_at
    for filters, expected in [
        ({"labels": {"shop": "de"}}, [0, 1, 2]),
        ({"labels": {"shop": "de", "customer": "zoë"}}, [0]),
        ({"labels": {"shop": "de"}, "limit": 1, "after": shop[0]}, [1]),
        ({"labels": {"order": "a7"}}, []),
        ({"search": "STRASSE"}, [0]),
        ({"search": "size"}, [1, 2]),
        ({"search": "signature 4711 b_9"}, [1]),
        ({"search": "%"}, [0]),
        ({"search": "_"}, [1]),
        ({"search": "arguments"}, []),
        ({"risk": "high"}, [0, 1]),
        ({"kind": "question", "search": "size", "labels": {"shop": "de"}}, [2]),
        ({"since": second}, [1, 2]),
        ({"until": second}, [0]),
    ]:
        for listed in store.list_requests, store.list_pending:
            found = [request.id for request in await listed(**filters)]
            assert found == [shop[n] for n in expected], filters


async def test_requests_are_found_in_any_state(store, shop):
    await store.cancel(shop[0])
    assert [request.id for request in await store.list_requests()] == shop
    assert [request.id for request in await store.list_requests(state="cancelled")] == shop[:1]
    assert await store.list_pending(labels={"order": "A7"}) == []


async def test_runs_are_found_by_the_filters_that_fit_them(store, shop):
    first, second = await store.list_runs()
    assert await store.list_runs(labels={"shop": "de"}, newest_first=True) == [second, first]
    assert await store.list_runs("waiting", labels={"order": "A7"}) == [first]
    assert await store.list_runs(search="wrong size") == [second]
    assert await store.list_runs(preset="bob") == [second]
    assert await store.list_runs(until=first.created_at + timedelta(minutes=1)) == [first]


async def test_another_scope_is_in_no_search(reopen, shop):
    other, everything = reopen(scope='o"ther'), reopen(scope=ALL_SCOPES)
    own = await other.ask(Question("q", "Which size?"), labels={"shop": "de"})
    for filters in {"labels": {"shop": "de"}}, {"search": "size"}:
        assert await other.list_requests(**filters) == [own]
        assert await other.list_runs(**filters) == []
        assert len(await everything.list_requests(**filters)) > 2


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"search": " "}, "1 to 10 words"),
        ({"since": datetime.now(UTC).replace(tzinfo=None)}, "time zone"),
        ({"risk": "grave"}, "risk"),
        ({"labels": "order=A7"}, "must be like"),
    ],
)
async def test_a_faulty_filter_is_refused(store, filters, cause):
    with pytest.raises(InvalidArgument, match=cause):
        await store.list_requests(**filters)
