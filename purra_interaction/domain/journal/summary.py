"""The summary that a run's row keeps, so that a list of runs reads no journal."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.codec import encode_usage
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import ErrorKind, ModelError


def summary(tree: Tree, run: RunNode) -> Json:
    found: Json = {"usage": encode_usage(run.usage)}
    if run.parent is None:
        found |= {"limits": tree.limits, "active_time": tree.active_time}
    if run.moved.error:
        found["error"] = run.moved.error
    if run.parent is None and tree.queued and run.status not in ENDED:
        found["queued"] = True
    if run.parent is None and tree.retry_at:
        kinds = (each.deferred.kind for each in tree.runs.values() if each.deferred)
        found["parked"] = {"until": tree.retry_at, "kind": next(kinds, "unavailable")}
    if run.parent is None and run.begun.requested_by:
        found["requested_by"] = run.begun.requested_by
    if run.parent is None and run.begun.labels:
        found["labels"] = run.begun.labels
    if run.plan:
        found["plan"] = [[text, step in run.steps_done] for step, text in enumerate(run.plan, 1)]
    for call in tree.uncertain_calls:
        if run in call.run.lineage:
            found.setdefault("uncertain", []).append(call.as_started())
    return found


def error_kind(error: Json) -> ErrorKind | None:
    """The kind of a stored error, if it is a model's."""
    return error.get("kind", "other") if error.get("code") == ModelError.code else None
