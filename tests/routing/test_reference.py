import random
import re
from collections import Counter
from statistics import fmean

import pytest
from msgspec.structs import replace

from shunt.events import Decision
from shunt.pool import Route
from shunt.routing.losses import RECENT_SESSIONS
from tests.support.routers import Driver, default_driver, pool_of


@pytest.mark.parametrize("efforts", [None, (), ("low", "medium", "high")])
@pytest.mark.parametrize("reference", [None, Route("large"), Route("middle", "low"), Route("small", "xhigh")])
def test_staying_keeps_the_very_route_that_the_agent_asked_for_and_says_why(reference, efforts):
    driver = Driver(pool=pool_of(efforts=efforts), tolerance=0, worth=1000)
    choice = driver.router.open(replace(driver.ask(armed=False), reference=reference), driver.rng)
    assert (choice.route, choice.reason, choice.propensity) == (reference or Route("large"), "reference", 1.0)
    assert choice.note and "\n" not in choice.note and choice.control_share is None


def test_the_note_names_what_would_let_it_go_cheaper():
    assert "add its results to models.yaml" in Driver().peek().note
    assert "Add a cheaper model" in Driver(reference=Route("small")).peek().note
    assert "router.tolerance allows 0" in default_driver("anthropic", tolerance=0).peek(armed=False).note
    assert "in a repository whose tests Shunt runs" in Driver().peek(armed=False).note


@pytest.mark.parametrize("can_rescue", [False, True])
@pytest.mark.parametrize("worth", [1, 3, 8])
def test_the_tolerance_that_the_note_advises_is_the_least_that_goes_cheaper(can_rescue, worth):
    def choice(tolerance):
        driver = default_driver("anthropic", tolerance=tolerance, worth=worth, exploration={"enabled": False})
        return driver.peek(can_rescue=can_rescue)

    advised = float(re.search(r"raise router.tolerance to ([\d.]+),", choice(0).note)[1])
    assert (choice(advised - 0.1).reason, choice(advised).reason) == ("reference", "planned")


def test_the_note_advises_no_tolerance_when_none_would_go_cheaper():
    assert "raise router.tolerance" not in default_driver("anthropic", worth=1000).peek(can_rescue=False).note


def test_a_model_known_only_by_its_low_price_is_never_risked_without_cover():
    driver = Driver(pool=pool_of({"small": (0.125, 0.625), "large": (5, 25)}))
    for _ in range(100):
        driver.judge(driver.open(), "pass")
    assert {event.route.model for event in driver.events if isinstance(event, Decision)} == {"large"}


@pytest.mark.parametrize(
    ("vendor", "routes"),
    [
        ("anthropic", {Route("claude-opus-5-6", "medium")}),
        ("openai", {Route("gpt-6.2-sol", "medium"), Route("gpt-6.3-astra", "low")}),
    ],
)
def test_green_suites_do_not_talk_the_default_pools_into_a_weaker_route(vendor, routes):
    driver = default_driver(vendor)
    for _ in range(60):
        driver.judge(driver.open(), "pass")
    assert {event.route for event in driver.events if isinstance(event, Decision)} == routes


def expected_loss(decision):
    """In points, with no rescue."""
    chances = {Route(each.model, each.effort): each.chance for each in decision.candidates}
    return 100 * max(0, chances[decision.reference] - chances[decision.route])


def without_rescue(driver):
    driver.ask = lambda repository, ask=driver.ask: ask(repository, can_rescue=False)
    return driver


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_verdicts_the_expected_loss_of_recent_sessions_stays_within_the_tolerance(seed):
    rng = random.Random(seed)
    tolerance, pass_rate = rng.choice([0, 1, 2, 5, 10]), rng.uniform(0.3, 1)
    vendor, worth = rng.choice(["anthropic", "openai"]), rng.choice([0.1, 2.5])
    driver = without_rescue(default_driver(vendor, tolerance=tolerance, worth=worth, escalation={"enabled": False}))
    losses = {"/one": [], "/other": []}
    for _ in range(120):
        repository = rng.choice(list(losses))
        session = driver.open(repository=repository)
        losses[repository].append(expected_loss(driver.events[-1]))
        assert fmean(losses[repository][-RECENT_SESSIONS:]) <= tolerance + 1e-9
        if rng.random() < 0.6:
            driver.flag(session, "good" if rng.random() < pass_rate else "bad")
        else:
            driver.judge(session, "pass")


def test_no_session_is_expected_to_lose_more_than_the_tolerance_on_published_results_alone():
    """With so low a worth, only the tolerance holds it back."""
    driver = without_rescue(default_driver("anthropic", tolerance=6, worth=0.1))
    for _ in range(60):
        driver.open()
    assert 3 < max(map(expected_loss, driver.events)) <= 6


def test_a_route_that_is_known_to_lose_more_than_the_tolerance_takes_its_share_of_sessions():
    driver = without_rescue(Driver(pool=pool_of({"small": (1, 5), "large": (5, 25)}), worth=0.1))
    driver.know("small", "pppppppfff" * 6, 0.2, repository="/elsewhere")
    driver.know("large", "ppppppppff" * 6, 1.0, repository="/elsewhere")
    driver.events.clear()
    for _ in range(60):
        driver.open()
    losses = list(map(expected_loss, driver.events))
    assert max(losses) > 5 and 1 < fmean(losses) <= 2


def test_an_opening_never_costs_more_than_the_reference_however_much_a_task_is_worth():
    assert Driver(reference=Route("small"), worth=1000).next() == ("small", "reference")


def test_a_repositorys_own_settings_replace_the_strategy_and_the_tolerance():
    driver = Driver()
    for changed, reasons in [({"strategy": "price_cascade"}, {"ladder"}), ({"tolerance": 40}, {"planned", "explored"})]:
        choice = driver.router.open(replace(driver.ask(), settings=replace(driver.settings, **changed)), None)
        assert choice.route != driver.reference and choice.reason in reasons


def test_one_session_in_ten_that_would_be_routed_away_stays_and_propensities_are_the_frequencies():
    driver, rng = Driver(), random.Random(0)
    for model in ("small", "middle", "large"):
        driver.know(model, "pppfp" * 60, 1.0 if model == "large" else 0.3)
    choices = [driver.router.open(driver.ask(), rng) for _ in range(1500)]
    assert {(choice.reason, choice.control_share) for choice in choices} == {
        (reason, 0.1) for reason in ("planned", "explored", "control")
    }
    assert {choice.route for choice in choices if choice.reason == "control"} == {driver.reference}
    for (route, propensity), count in Counter((choice.route, choice.propensity) for choice in choices).items():
        assert count / len(choices) == pytest.approx(propensity, abs=0.03)
        assert route != driver.reference or propensity == pytest.approx(0.1)
    assert sum(each.propensity for each in choices[0].candidates) == pytest.approx(1)
    assert "control" not in {driver.router.open(driver.ask(), rng, control=False).reason for _ in range(100)}


def test_with_exploration_off_nothing_is_drawn():
    driver = Driver(exploration={"enabled": False})
    (choice,) = {driver.router.open(driver.ask(covered=True), driver.rng) for _ in range(50)}
    assert (choice.reason, choice.propensity, choice.control_share) == ("planned", 1.0, None)
