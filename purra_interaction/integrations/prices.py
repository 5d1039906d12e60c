"""List prices, from the data that `genai-prices` ships with. Nothing is fetched."""

from purra_interaction.domain.types.messages import Usage
from purra_interaction.domain.types.prices import Pricing, cached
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

    try:
        # Looked up once, since the application may replace the list while a run is under way.
        sample = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
        listed = genai_prices.calc_price(sample, model, provider_id=provider)
    except LookupError:
        return None

    def pricing(usage: Usage) -> float:
        read, written = cached(usage)
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        return float(listed.model.calc_price(tokens, listed.provider).total_price)

    # A model that is listed with no price for tokens would be taken for a free one.
    return pricing if listed.total_price else None
