import random
from datetime import UTC, datetime

import genai_prices
import pytest

from shunt.config.catalog import CATALOG, known_model
from shunt.config.presets import PRESETS
from shunt.pool import Model, Pricing, Usage
from shunt.upstream.prices import cost_of

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)
HAIKU = known_model("claude-haiku-5-5", PRESETS["anthropic"])


def priced(pricing):
    return Model("m", PRESETS["vllm"], "m", pricing)


def test_each_kind_of_token_has_its_own_rate():
    usage = Usage(1, 10, cache_read_tokens=100, cache_write_tokens=3000, long_cache_write_tokens=1000)
    assert cost_of(priced(Pricing(2, 3, 5, 7, 11)), usage, 0) == pytest.approx((2 + 30 + 500 + 14_000 + 11_000) / 1e6)


def test_a_missing_cache_price_is_the_input_price_but_a_free_one_is_free():
    usage = Usage(cache_read_tokens=10**6, cache_write_tokens=10**6, long_cache_write_tokens=10)
    assert cost_of(priced(Pricing(2, 3)), usage, 0) == 4
    assert cost_of(priced(Pricing(2, 3, 0, 0)), usage, 0) == 0


def test_an_unknown_price_is_not_zero():
    assert cost_of(priced(None), Usage(1, 1), 0) is None


def test_cached_tokens_count_toward_the_long_context_rate():
    assert cost_of(HAIKU, Usage(0, 1000, 100_000), 0) == pytest.approx(0.0015)
    assert cost_of(HAIKU, Usage(1, 1000, 100_000), 0) == pytest.approx(0.0075005)


@pytest.mark.parametrize(("day", "hour", "usd"), [(4, 0, 0.15), (4, 1, 0.3), (4, 4, 0.15), (8, 9, 0.3), (9, 9, 0.15)])
def test_deepseek_is_half_price_outside_weekday_peak_hours(day, hour, usd):
    flash = known_model("deepseek-flash", PRESETS["deepseek"])
    assert cost_of(flash, Usage(10**6), MONDAY.replace(day=day, hour=hour).timestamp()) == pytest.approx(usd)


@pytest.mark.parametrize("model", [model for model in CATALOG.values() if model.pricing], ids=lambda model: model.name)
def test_the_catalog_agrees_with_genai_prices(model):
    rng = random.Random(model.name)
    for _ in range(12):
        size = rng.choice([30_000, 300_000])
        usage = Usage(rng.randrange(size), rng.randrange(9000), rng.randrange(size), rng.randrange(size))
        at = MONDAY.replace(hour=rng.randrange(24))
        theirs = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        url = next(iter(model.provider.base_urls.values()))
        expected = genai_prices.calc_price(theirs, model.model_id, provider_api_url=url, genai_request_timestamp=at)
        assert cost_of(model, usage, at.timestamp()) == pytest.approx(float(expected.total_price))
