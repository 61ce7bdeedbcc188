"""Prices and context windows, from the data that genai-prices ships. Nothing is fetched."""

from contextlib import suppress

import genai_prices

from dex_agents_cli_core.messages import Usage
from dex_agents_cli_core.models.seam import Route


def look_up(route: Route, usage: Usage) -> tuple[float | None, int | None]:
    """The cost in dollars and the model's context window, each None if unknown."""
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    counts = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, cached),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    for provider in (route.provider, None):
        with suppress(LookupError, ValueError):
            price = genai_prices.calc_price(counts, route.model, provider_id=provider)
            return float(price.total_price), price.model.context_window
    return None, None
