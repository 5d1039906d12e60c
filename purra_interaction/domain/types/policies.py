"""How a run looks after itself: waiting out a provider's outage, and shortening its history."""

from dataclasses import dataclass

from purra_interaction.base.limits import check_count
from purra_interaction.base.times import Duration, span
from purra_interaction.errors import InvalidArgument


@dataclass(frozen=True, slots=True)
class Retry:
    """Park a run while its model is rate-limited or unavailable, and try again later.

    Attributes:
        give_up_after: How long after the first refusal the run fails. None never gives up.
        first: The first wait. Each later one is twice as long, less a little jitter.
        longest: The longest wait, unless the provider asks for a longer one.
    """

    give_up_after: Duration | None = 3600
    first: Duration = 1
    longest: Duration = 300

    def __post_init__(self) -> None:
        span("give_up_after", self.give_up_after)
        if not 0 < (span("first", self.first) or 0) <= (span("longest", self.longest) or 0):
            raise InvalidArgument("`first` must be above 0, and no longer than `longest`.")


@dataclass(frozen=True, slots=True)
class Compaction:
    """Show the model a summary in place of older history. Nothing stored is removed.

    Attributes:
        at_tokens: Summarise when the model's input would be larger than this.
        keep_tokens: About how much of the latest history stays word for word. By default, a
            quarter of `at_tokens`.
    """

    at_tokens: int = 100_000
    keep_tokens: int | None = None

    def __post_init__(self) -> None:
        check_count("at_tokens", self.at_tokens)
        keep = self.keep_tokens
        if keep is not None and not (type(keep) is int and 0 <= keep < self.at_tokens):
            raise InvalidArgument(
                f"`keep_tokens` must be a whole number below `at_tokens`, not {keep!r}."
            )
