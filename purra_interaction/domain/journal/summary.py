"""The summary that a run's row keeps, so that a list of runs reads no journal."""

from dataclasses import fields
from operator import attrgetter

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import calls
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.types.messages import Usage

_usage_fields = attrgetter(*(each.name for each in fields(Usage)))


def summary(tree: Tree, run: RunNode) -> Json:
    """What a list of runs shows, so that it reads no journal."""
    found: Json = {"usage": _usage_fields(run.usage)}
    if run.parent is None:
        found |= {"limits": tree.limits, "active_time": tree.active_time}
    if run.moved.error:
        found["error"] = run.moved.error
    if run.plan:
        found["plan"] = [[text, step in run.steps_done] for step, text in enumerate(run.plan, 1)]
    for call in calls.uncertain_calls(tree):
        if run in call.run.lineage:
            found.setdefault("uncertain", []).append(calls.shown(tree, call))
    return found
