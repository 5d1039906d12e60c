"""A run's page: its timeline, and what it has spent."""

from dataclasses import dataclass
from functools import partial

import anyio
from starlette.requests import Request
from starlette.responses import Response

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.inspect import failed_budget, feed_of
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.rules import eligibility, spending
from purra_interaction.domain.types.messages import Usage
from purra_interaction.web.forms import FormState
from purra_interaction.web.pages.timeline import Timeline
from purra_interaction.web.permissions import can_cancel
from purra_interaction.web.rendering import page


@dataclass(frozen=True, slots=True)
class Meter:
    """How much of one budget is spent."""

    budget: str
    used: float
    limit: float

    @property
    def is_low(self) -> bool:
        return self.used >= spending.WARN_AT * self.limit


async def render(
    http: Request, view: PersonView, id: str, refusal: FormState | None = None
) -> Response:
    run, _ = await view.run(id)
    feed = feed_of(run)
    timeline = Timeline(await feed.read())
    # Read after the events, so that the status shown is at least as new as the page's `seq`.
    _, info = await view.run(feed.tree.id)
    turns = await view.turns(info)
    requests = await view.requests_of(info, list(timeline.requests))
    drawn = partial(
        page,
        http,
        "run.html",
        refusal.status if refusal else 200,
        run=info,
        seq=feed.tree.seq,
        timeline=timeline,
        requests=requests,
        can_decide=any(eligibility.can_act(each, view.person) for each in requests.values()),
        can_cancel=can_cancel(requests.values(), view.person),
        turns=[turn.id for turn in turns],
        conversation_usage=sum((turn.usage for turn in turns), Usage()),
        meters=_meters(feed.tree),
        spent=failed_budget(feed),
        refusal=refusal,
    )
    return await anyio.to_thread.run_sync(drawn)  # a long timeline would hold up the event loop


def _meters(tree: Tree) -> list[Meter]:
    """A meter for each budget. Every run limits model calls, so that one shows only when low."""
    limited = (name for name in spending.USED if name in tree.limits)
    meters = [Meter(name, spending.USED[name](tree), tree.limits[name]) for name in limited]
    return [meter for meter in meters if meter.is_low or meter.budget != "max_model_calls"]
