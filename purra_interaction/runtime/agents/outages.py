"""What a worker has learnt of its models being down, so that it probes one with a single run at a
time instead of its whole queue. Nothing depends on it: a new worker learns it again."""

from dataclasses import dataclass, field

from purra_interaction.base.times import span
from purra_interaction.domain.types.policies import Retry
from purra_interaction.runtime.model import Model

_RUNS = 3  # that must be refused in a row. Fewer could be a fault of their own prompts


@dataclass(slots=True)
class _Outage:
    since: int
    next_probe_at: int
    refused: set[str] = field(default_factory=set)
    probe: str | None = None


class Outages:
    def __init__(self) -> None:
        self._by_model: dict[int, _Outage] = {}  # by identity: names may be shared

    def refused(self, model: Model, run_id: str, now: int, retry_after: int) -> None:
        outage = self._by_model.setdefault(id(model), _Outage(now, now))
        outage.next_probe_at = max(outage.next_probe_at, now + retry_after)
        if len(outage.refused) < _RUNS:
            outage.refused.add(run_id)
        if outage.probe == run_id:
            outage.probe = None

    def answered(self, model: Model) -> None:
        self._by_model.pop(id(model), None)

    def down_until(self, model: Model, run_id: str, now: int, retry: Retry) -> int | None:
        """None if this run may call the model. The first that asks when a probe is due may."""
        outage = self._by_model.get(id(model))
        if outage is None or len(outage.refused) < _RUNS or outage.probe == run_id:
            return None
        if now < outage.next_probe_at:
            return outage.next_probe_at
        wait = min(
            max(now - outage.since, span("first", retry.first)), span("longest", retry.longest)
        )
        outage.probe, outage.next_probe_at = run_id, now + wait
        return None
