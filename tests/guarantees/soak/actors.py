"""The two kinds of process: workers, and answerers that stand in for an application's users."""

import random
from contextlib import suppress

import anyio

from purra_interaction import Conflict, RequestClosed, StorageError, Worker

DIED_TOO_OFTEN = "executors in a row died"
_POLL = 0.05  # seconds


async def work(world, name):
    await Worker(world.agent, world.open(), concurrency=4).run()


async def answer(world, name):
    store = world.open()
    while True:
        with suppress(StorageError):  # nothing was acknowledged, and the next pass tries again
            await submit_and_settle(world, store, name)
        await anyio.sleep(_POLL)


async def submit_and_settle(world, store, name):
    """Submit orders and settle whatever waits, racing the other answerers for all of it."""
    while (order := world.submitted.value) < world.released.value:
        run = await world.agent.submit(str(order), key=str(order), store=store)
        world.record(order, "submitted", run=run.id)
        world.submitted.value = order + 1
    waiting = await store.list_pending("waiting", limit=1000)
    for request in random.sample(waiting, len(waiting)):
        await settle(world, store, request, name)
    for info in await store.list_runs("failed"):
        if DIED_TOO_OFTEN in info.reason:
            with suppress(Conflict):  # another answerer was first, and the run has completed
                await (await store.get_run(info.id)).proceed()


async def settle(world, store, request, name):
    """Answerers disagree with each other, so that an overwritten answer would show."""
    order = request.call.arguments["order"] if request.call else int(request.questions[0].prompt)
    opinion = random.Random(f"{world.seed} {name} {order} {request.kind}")
    if request.kind == "question":
        verb, payload = "answer", {"answers": {"amount": opinion.randrange(1, 10**6)}}
    elif request.kind == "approval":
        verb, payload = "approve" if opinion.random() < 0.9 else "deny", {}
    elif payload := look_up(world, order, request):
        verb = "reconcile"
    else:
        return
    # A payment's outcome can change, if another answerer has had it retried meanwhile.
    key = f"{name} {payload.get('outcome')}"
    with suppress(RequestClosed):
        await getattr(store, verb)(request.id, revision=1, key=key, by=name, **payload)
        world.record(order, "settled", request=request.id, by=name, verb=verb, **payload)


def look_up(world, order, request):
    """The truth about a payment that was cut short, or None while it could still be made.

    Fencing stops writes, not effects: a frozen worker may wake and pay. The request does not name
    that worker, so "retry" waits until all that are older than the request have gone.
    """
    opened = request.created_at.timestamp()
    over = not request.call.may_be_running or world.oldest_worker.value > opened
    if paid := world.records(order, "paid"):  # read second, or a last payment could be missed
        return {"outcome": "done", "result": f"paid {paid[0]['amount']}"}
    if over:
        return {"outcome": "retry"}
    world.doubted.value = max(world.doubted.value, opened)
    return None
