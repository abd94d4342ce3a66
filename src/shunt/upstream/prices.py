"""What a call costs at list price."""

import time

from shunt.config.catalog import PeakPricing
from shunt.pool import Model, Pricing, Usage

_SATURDAY = 5


def cost_of(model: Model, usage: Usage, at: float) -> float | None:
    """In USD, for a call made at `at` seconds since the epoch. None when the model's price is unknown."""
    pricing = model.pricing
    if pricing is None:
        return None
    prompt = _prompt_cost(pricing, usage)
    output = usage.output_tokens * pricing.output_cost_per_1m
    if pricing.long_context_tokens is not None and usage.prompt_tokens > pricing.long_context_tokens:
        prompt *= pricing.long_context_input_factor
        output *= pricing.long_context_output_factor
    return (prompt + output) * _hourly_factor(pricing, at) / 1e6


def _prompt_cost(pricing: Pricing, usage: Usage) -> float:
    fresh = pricing.input_cost_per_1m
    read = fresh if pricing.cache_read_cost_per_1m is None else pricing.cache_read_cost_per_1m
    write = fresh if pricing.cache_write_cost_per_1m is None else pricing.cache_write_cost_per_1m
    long_write = write if pricing.long_cache_write_cost_per_1m is None else pricing.long_cache_write_cost_per_1m
    return (
        usage.input_tokens * fresh
        + usage.cache_read_tokens * read
        + (usage.cache_write_tokens - usage.long_cache_write_tokens) * write
        + usage.long_cache_write_tokens * long_write
    )


def _hourly_factor(pricing: Pricing, at: float) -> float:
    if not isinstance(pricing, PeakPricing):
        return 1.0
    moment = time.gmtime(at)
    is_peak = moment.tm_wday < _SATURDAY and moment.tm_hour in pricing.peak_hours_utc
    return 1.0 if is_peak else pricing.off_peak_factor
