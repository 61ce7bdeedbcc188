"""Prices and context windows, from the data that genai-prices ships. Nothing is fetched."""

from contextlib import suppress
from functools import cache
from types import ModuleType

from dex_agents_cli_core.messages import Usage
from dex_agents_cli_core.models.seam import Route
from dex_agents_cli_core.tasks import import_in_turn


def look_up(route: Route, usage: Usage) -> tuple[float | None, int | None]:
    """The cost in dollars and the model's context window, each None if unknown."""
    genai_prices = _library()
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


@cache
def _library() -> ModuleType:
    return import_in_turn("genai_prices")
