import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from shunt.config.catalog import CATALOG
from shunt.pool import Pool, Provider, Route
from tests.support.routers import Driver, default_driver, pool_of

STRATEGIES = ["price_cascade", "session_cascade", "knn_semantic_cascade"]


def climb(driver, first=None, **asked):
    """The routes that a turn goes through when every one fails."""
    ask = driver.ask(**asked)
    tried = [first or driver.router.open(ask, None).route]
    while choice := driver.router.rescue(ask, tried):
        tried.append(choice.route)
    return tried


def chance(driver, route):
    listed = driver.pool.find(route.model).efforts
    return driver.estimate(route.model, effort=(route.effort or driver.reference.effort) if listed else None).chance


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_whatever_was_learned_a_rescue_only_goes_to_a_stronger_route(strategy, seed):
    rng = random.Random(seed)
    models = rng.sample([model for model in CATALOG.values() if "medium" in model.efforts and model.pricing], 4)
    pool = Pool.of(models)
    driver = Driver(strategy, pool, Route(pool.dearest.name, "medium"), escalation={"enabled": False})
    for model in pool.models:
        driver.know(model.name, rng.choices("ppf", k=rng.randrange(12)), rng.uniform(0.1, 2))
    for covered in (False, True):
        chances = [chance(driver, route) for route in climb(driver, covered=covered)]
        assert all(weaker <= stronger for weaker, stronger in pairwise(chances))


def test_price_cascade_passes_over_a_dearer_model_that_published_results_show_weaker():
    pool = Pool.of(CATALOG[name] for name in ("claude-sonnet-5-6", "claude-sonnet-4-6", "claude-opus-5-6"))
    assert climb(Driver("price_cascade", pool)) == [Route("claude-sonnet-5-6"), Route("claude-opus-5-6")]


@pytest.mark.parametrize(("middle", "expected"), [("ff", "middle"), ("f" * 40, "large")])
def test_without_published_results_it_takes_clear_verdicts_to_pass_one_over(middle, expected):
    driver = Driver("price_cascade")
    driver.know("small", "pf" * 20)
    driver.know("middle", middle)
    assert climb(driver)[1] == Route(expected)


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_failing_tests_that_the_user_supplied_open_on_a_smaller_model_and_are_rescued(vendor):
    driver = default_driver(vendor)
    tried = climb(driver, covered=True)
    assert tried[0].model != driver.reference.model and len(tried) > 1
    assert chance(driver, tried[-1]) >= chance(driver, driver.reference) - 0.03


def test_a_rescue_may_go_above_the_reference():
    assert climb(Driver(reference=Route("middle")), Route("middle")) == [Route("middle"), Route("large")]


@pytest.mark.parametrize(
    ("marker", "dialect", "rescued"),
    [(True, "messages", True), (True, "responses", True), (True, "chat", False), (None, "messages", False)],
)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_effort_rises_inside_a_session_only_where_a_marker_keeps_the_cache(strategy, marker, dialect, rescued):
    (model,) = pool_of({"only": (1, 5)}, efforts=("medium", "high"), message_effort=marker).models
    pool = Pool((replace(model, provider=Provider("own", {dialect: "http://127.0.0.1:9"})),))
    driver = Driver(strategy, pool, Route("only", "medium"), escalation={"ladder": "effort_then_rank"})
    assert climb(driver)[1:] == [Route("only", "high")] * rescued


@pytest.mark.parametrize(
    ("driver", "tried", "why"),
    [
        (Driver(), ["large"], "no stronger route"),
        (Driver("price_cascade"), ["small", "large"], "no stronger route is left"),
        (
            Driver(rescue={"max_models": 2}),
            ["small", "middle"],
            "2 models have tried, the limit in router.rescue.max_models",
        ),
        (Driver("always_cheap"), ["small"], "always_cheap never rescues"),
        (Driver(reference=Route("small"), worth=1.2), ["small"], "router.worth"),
        (Driver(pool=pool_of({"only": (1, 5)}, efforts=("medium", "high"))), ["only"], "losing its cache"),
    ],
)
def test_it_says_why_there_is_no_rescue(driver, tried, why):
    tried = [Route(model) for model in tried]
    assert driver.router.rescue(driver.ask(), tried) is None
    assert why in driver.router.why_no_rescue(driver.ask(), tried)


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
@pytest.mark.parametrize("tries", [2, 3])
def test_failing_tests_are_not_given_up_before_a_route_as_strong_as_the_reference_has_tried(vendor, tries):
    driver = default_driver(vendor, rescue={"max_models": tries})
    tried = [Route(driver.pool.cheapest.name, "low")]
    while rescue := driver.router.rescue(driver.ask(covered=True), tried):
        tried.append(rescue.route)
    assert chance(driver, tried[-1]) >= chance(driver, driver.reference)


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_a_session_that_loses_its_cover_moves_up_into_the_tolerance_and_stays(vendor):
    driver = default_driver(vendor)
    cheap = Route(driver.pool.models[1].name, "low")
    assert driver.router.reconsider(driver.ask(covered=True), cheap) is None
    moved = driver.router.reconsider(driver.ask(), cheap)
    assert chance(driver, moved.route) > chance(driver, cheap) and moved.propensity is None
    assert driver.router.reconsider(driver.ask(), moved.route) is None


@pytest.mark.parametrize(
    ("driver", "expected"),
    [(Driver(), Route("large")), (Driver(tolerance=30), None), (Driver("price_cascade"), None)],
)
def test_reconsidering_goes_by_the_tolerance_and_the_strategy(driver, expected):
    choice = driver.router.reconsider(driver.ask(), Route("small"))
    assert (choice and choice.route) == expected


def test_a_stand_in_is_at_least_as_strong_and_no_dearer_than_that_needs():
    driver = default_driver("openai")
    stand_in = driver.router.failover(driver.ask(), driver.reference).route
    assert stand_in.model == "gpt-6.2-sol" and stand_in.effort in ("medium", "high")
    assert chance(driver, stand_in) >= chance(driver, driver.reference)


def test_with_none_as_strong_the_stand_in_is_near_the_strongest():
    driver = default_driver("anthropic")
    stand_in = driver.router.failover(driver.ask(), Route("claude-opus-5-6", "max")).route
    assert stand_in.model == "claude-sonnet-5-6"
    assert chance(driver, stand_in) >= chance(driver, Route(stand_in.model, "max")) - 0.02
