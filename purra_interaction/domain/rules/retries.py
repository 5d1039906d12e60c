"""When to call a model again that is rate-limited or unavailable."""

from purra_interaction.base.jsontext import digest
from purra_interaction.base.times import span
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.types.policies import Retry

TRANSIENT = ("rate_limit", "unavailable")


def next_attempt(retry: Retry, run: RunNode, now: int, not_before: int) -> int | None:
    """The time of the run's next model call, or None if it is to give up.

    `not_before` is what the provider has asked for, or when the worker will next try the model.
    """
    # From the run's id, so that runs which failed together come back apart.
    jitter = int(digest([run.id, run.deferrals])[:4], 16) / 2**16 / 4
    wait = min(span("first", retry.first) << min(run.deferrals, 40), span("longest", retry.longest))
    at = now + round(max(wait * (1 - jitter), (not_before - now) * (1 + jitter)))
    if retry.give_up_after is None:
        return at
    since = run.deferred_since if run.deferrals else now
    end = since + span("give_up_after", retry.give_up_after)
    return min(at, end) if max(now, not_before - 1) < end else None
