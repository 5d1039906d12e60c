"""List prices, from the data that `genai-prices` ships with. Nothing is fetched."""

from purra_interaction.domain.messages import Usage
from purra_interaction.domain.prices import Pricing
from purra_interaction.runtime.model import provider_and_model


def list_price(name: str) -> Pricing | None:
    """None if the model's price is not known, or the extra is not installed."""
    provider, model = provider_and_model(name)
    if not provider:
        return None
    try:
        import genai_prices
    except ModuleNotFoundError:
        return None

    def pricing(usage: Usage) -> float:
        # The library refuses more cached tokens than were read, which a server may well report.
        read = min(usage.cache_read_tokens, usage.input_tokens)
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - read),
        )
        return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)

    try:
        # A model that is listed with no price for tokens would pass for a free one.
        return pricing if pricing(Usage(1000, 1000)) else None
    except LookupError:
        return None
