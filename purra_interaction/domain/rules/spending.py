"""A tree's spending against its limits."""

from collections.abc import Callable, Mapping

from purra_interaction.base.times import SECOND
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.types.messages import dollars
from purra_interaction.domain.types.prices import MILLION

WARN_AT = 0.8
CHARACTERS_PER_TOKEN = 4
# What one reply reserves of a token budget, unless the agent says otherwise. Reserving all that
# is left would make parallel children take turns.
REPLY_TOKENS = 16_384
_LOST_OUTPUT_TOKENS = 256
_LONG_INPUT = 4_000  # characters

# What is spent of each budget but the deadline.
USED: Mapping[str, Callable[[Tree], float]] = {
    "max_generation_tokens": lambda tree: tree.root.usage.output_tokens,
    "max_total_tokens": lambda tree: tree.root.usage.total_tokens,
    "max_model_calls": lambda tree: tree.root.usage.model_calls,
    "max_tool_calls": lambda tree: tree.root.usage.tool_calls,
    "max_requests": lambda tree: tree.requests_made,
    "max_active_time": lambda tree: tree.active_time / SECOND,
    "max_cost_usd": lambda tree: tree.cost,
}


def first_spent(tree: Tree, *budgets: str) -> str | None:
    for name in budgets:
        if name in tree.limits and USED[name](tree) >= tree.limits[name]:
            return name
    return None


def tokens_left(tree: Tree, run: RunNode, rates: list[float] | None) -> tuple[int, str] | None:
    """The most tokens that this run's next model call may generate, and the tightest budget.

    What other calls in flight have reserved counts as spent. None if no budget limits it.
    """
    limits, left = tree.limits, []
    if "max_generation_tokens" in limits:
        tokens = limits["max_generation_tokens"] - tree.root.usage.output_tokens
        tokens -= sum(other.cap or 0 for other in calling(tree))
        left.append((tokens, "max_generation_tokens"))
    if "max_total_tokens" in limits:
        tokens = limits["max_total_tokens"] - tree.root.usage.total_tokens - least_input(run)
        tokens -= sum((other.cap or 0) + least_input(other) for other in calling(tree))
        left.append((tokens, "max_total_tokens"))
    if "max_cost_usd" in limits and rates:
        money = limits["max_cost_usd"] - tree.cost - _cost(rates, least_input(run), 0)
        money -= sum(_cost(r.rates, least_input(r), r.cap or 0) for r in calling(tree) if r.rates)
        if rates[1] or money < 0:  # if output is free, any amount of it can be afforded
            tokens = int(dollars(money * MILLION / rates[1])) if money > 0 else 0
            left.append((tokens, "max_cost_usd"))
    return min(left, default=None)


def input_estimate(run: RunNode, prior_size: int = 0) -> int:
    """The input tokens of the run's model call, for when the provider has given no count.

    `prior_size` stands in for the run's own until that is recorded.
    """
    if run.summarising and run.start_seq:
        return estimate(run.summarising["size"])
    if run.last_input:
        return run.last_input + estimate(run.size - run.last_size)
    return estimate((run.prior_size or prior_size) + run.size)


def least_input(run: RunNode) -> int:
    """A low estimate of the input tokens of the run's next model call.

    It errs low so that no call which would fit the budget is refused. The input is at least what
    the provider last counted, plus half of the estimate for any long text that has come since.
    """
    gained = run.size - run.last_size
    return run.last_input + (estimate(gained) // 2 if gained > _LONG_INPUT else 0)


def _cost(rates: list[float], input_tokens: int, output_tokens: int) -> float:
    return dollars((rates[0] * input_tokens + rates[1] * output_tokens) / MILLION)


def calling(tree: Tree) -> list[RunNode]:
    """The runs with a model call in flight."""
    return [node for node in tree.in_flight.values() if isinstance(node, RunNode)]


def estimate(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def lost_call(run: RunNode, cause: e.Cause, message: str = "") -> e.ModelFailed:
    """End a model call that gave no reply, with a modest guess at what it cost."""
    output = estimate(sum(map(len, run.text)))
    if cause in ("error", "unstarted") and not output:
        return e.ModelFailed([0, 0], cause, message, run=run.key)
    if cause == "crash":
        output = max(output, min(_LOST_OUTPUT_TOKENS, (run.cap or REPLY_TOKENS) // 10))
    tokens = [input_estimate(run), output]
    cost = _cost(run.rates, *tokens) if run.rates else None
    return e.ModelFailed(tokens, cause, message, estimated=True, cost=cost, run=run.key)


def warn(draft: Draft) -> None:
    """Note each budget that is nearly spent, once for each value that its limit takes."""
    tree = draft.tree
    for name, limit in tree.limits.items():
        if limit and name in USED and tree.warned.get(name) != limit:
            amount = USED[name](tree)
            if amount >= WARN_AT * limit:
                draft.add(e.Warned(name, amount, limit))
