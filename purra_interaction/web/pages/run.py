"""A run's page: its timeline, and what it has spent."""

from datetime import timedelta
from functools import partial
from urllib.parse import urlencode

import anyio
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.run_record import Meter, RunRecord, record_of
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.rules import eligibility, spending
from purra_interaction.domain.types.messages import Usage
from purra_interaction.web.forms import FormState
from purra_interaction.web.pages.changes import Changes
from purra_interaction.web.pages.decided import just_decided
from purra_interaction.web.pages.timeline import Timeline
from purra_interaction.web.permissions import can_cancel
from purra_interaction.web.rendering import page

_KEPT = ("inbox", "decided")
_SOON = timedelta(minutes=5)


async def render(
    http: Http,
    view: PersonView,
    id: str,
    refusal: FormState | None = None,
    *,
    since: int | None = None,
    with_ages: bool = False,
) -> Response:
    """The whole page, or with `since` only what has changed after that event."""
    run, _ = await view.run(id)
    record = await record_of(run)
    info, tree = record.info, record.tree
    timeline, changes = Timeline(record), Changes(record, since, with_ages)
    turns = await view.turns(info)
    needed = [s.id for s in timeline.requests.values() if s.id in tree.pending or changes.has(s)]
    requests = await view.requests_of(info, needed)
    drawn = partial(
        page,
        http,
        "run.html",
        refusal.status if refusal else 200,
        run=info,
        record=record,
        timeline=timeline,
        changes=changes,
        requests=requests,
        waiting=[request for request in requests.values() if request.state == "waiting"],
        can_decide=any(eligibility.can_act(each, view.person) for each in requests.values()),
        can_cancel=can_cancel(requests.values(), view.person),
        turns=[turn.id for turn in turns],
        conversation_usage=sum((turn.usage for turn in turns), Usage()),
        meters=_meters(tree),
        to_extend=_to_extend(record),
        deadline_is_near=_deadline_is_near(record),
        refusal=refusal,
        inbox=http.query_params.get("inbox"),
        decided=await just_decided(http, view),
        query=kept_query(http),
    )
    return await anyio.to_thread.run_sync(drawn)  # a long timeline would hold up the event loop


def kept_query(http: Http) -> str:
    """The part of the query that says how the person came here, to pass on to the next URL."""
    kept = {name: value for name, value in http.query_params.items() if name in _KEPT}
    return f"?{urlencode(kept)}" if kept else ""


def _meters(tree: Tree) -> list[Meter]:
    """A meter for each budget. Every run limits model calls, so that one shows only when low."""
    meters = [Meter.of(tree, name) for name in spending.USED if name in tree.limits]
    return [meter for meter in meters if meter.is_low or meter.budget != "max_model_calls"]


def _to_extend(record: RunRecord) -> list[str]:
    """The budgets without more of which the run cannot be continued. The deadline comes last."""
    spent = (record.tree.root.moved.error or {}).get("budget")
    is_late = record.info.deadline is not None and record.info.deadline <= record.now
    return list(dict.fromkeys(filter(None, (spent, "deadline" if is_late else None))))


def _deadline_is_near(record: RunRecord) -> bool:
    if (deadline := record.info.deadline) is None:
        return False
    last_part = (deadline - record.info.created_at) * (1 - spending.WARN_AT)
    return deadline - record.now <= max(last_part, _SOON)
