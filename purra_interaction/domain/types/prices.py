"""What tokens cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields

from purra_interaction.domain.types.messages import Usage
from purra_interaction.errors import InvalidArgument

Pricing = Callable[[Usage], float]  # the dollars that one model call costs

MILLION = 1_000_000


@dataclass(frozen=True, slots=True)
class Prices:
    """US dollars for a million tokens. A cache's price is `input` unless it is given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            price = getattr(self, field.name)
            is_price = type(price) in (int, float) and 0 <= price < math.inf
            if not is_price and not (price is None is field.default):
                raise InvalidArgument(
                    f"The price `{field.name}` must be dollars for a million tokens, "
                    f"an int or a float from 0 up, not {price!r}."
                )

    def __call__(self, usage: Usage) -> float:
        read, written = cached(usage)
        cost = usage.input_tokens * self.input + usage.output_tokens * self.output
        if self.cache_read is not None:
            cost += read * (self.cache_read - self.input)
        if self.cache_write is not None:
            cost += written * (self.cache_write - self.input)
        return max(cost, 0) / MILLION


def cached(usage: Usage) -> tuple[int, int]:
    """The input read from a cache, and written to one. A server may claim more than there was."""
    read = min(usage.cache_read_tokens, usage.input_tokens)
    return read, min(usage.cache_write_tokens, usage.input_tokens - read)


def rates(pricing: Pricing, input_tokens: int) -> list[float]:
    """The [input, output] prices of a call of this size: a long prompt may be in a dearer tier."""
    size = max(input_tokens, 1)
    fee, reading, writing = pricing(Usage()), pricing(Usage(size)), pricing(Usage(size, 1000))
    return [round((reading - fee) / size * MILLION, 6), round((writing - reading) * 1000, 6)]
