"""The summary that a run's row keeps, so that a list of runs reads no journal."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.codec import encode_usage
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import RunNode


def summary(tree: Tree, run: RunNode) -> Json:
    found: Json = {"usage": encode_usage(run.usage)}
    if run.parent is None:
        found |= {"limits": tree.limits, "active_time": tree.active_time}
    if run.moved.error:
        found["error"] = run.moved.error
    if run.plan:
        found["plan"] = [[text, step in run.steps_done] for step, text in enumerate(run.plan, 1)]
    for call in tree.uncertain_calls:
        if run in call.run.lineage:
            found.setdefault("uncertain", []).append(call.as_started())
    return found
