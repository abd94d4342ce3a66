from collections import Counter

import pytest

from shunt.pool import Route
from shunt.routing.router import Neighbour
from tests.support import ledgers
from tests.support.routers import Driver, pool_of

OTHER = "/code/other/.git"


@pytest.fixture
def driver():
    return Driver()


def chance_after(*steps):
    """Of the small model, after one session that these functions of (driver, session) have played."""
    driver = Driver()
    session = driver.open("small")
    for step in steps:
        step(driver, session)
    return driver.estimate("small").chance


def judged(outcome, **fields):
    return lambda driver, session: driver.judge(session, outcome, **fields)


def flagged(value):
    return lambda driver, session: driver.flag(session, value)


def tool_error(turn=1):
    return lambda driver, session: driver.observe(ledgers.signal(session, turn=turn))


def test_it_starts_on_the_cheapest_model_until_five_verdicts_exist(driver):
    driver.teach("small", "ffnnnff")
    assert (driver.next(), driver.peek().propensity) == (("small", "cold_start"), 1.0)
    driver.teach("small", "f")
    assert driver.next()[0] != "small"


def test_real_cost_outweighs_list_price(driver):
    for model, cost in {"small": 2.0, "middle": 0.1, "large": 1.0}.items():
        driver.teach(model, "pppf" * 8, cost)
    assert driver.next() == ("middle", "planned")
    assert driver.estimate("middle").cost_usd == pytest.approx(0.1, rel=0.1)


def test_each_repository_gets_its_own_ladder_and_a_new_one_borrows(driver):
    for repository, small in {ledgers.REPOSITORY: "ppppp", OTHER: "ffffp"}.items():
        driver.teach("small", small * 8, 0.3, repository)
        driver.teach("middle", "fffff" * 8, 0.6, repository)
        driver.teach("large", "ppppp" * 8, 1.0, repository)
    assert (driver.next()[0], driver.next(repository=OTHER)[0]) == ("small", "large")
    assert driver.estimate("middle", "new").chance < 0.4 < 0.7 < driver.estimate("large", "new").chance


def test_it_starts_stronger_where_nothing_would_catch_a_failure(driver):
    driver.teach("small", "pppfpfppfp" * 10, 0.1)
    driver.teach("middle", "pf" * 30, 0.9)
    driver.teach("large", "p" * 100, 1.0)
    assert driver.peek().ladder[:2] == (Route("small"), Route("large"))
    assert driver.next(armed=False)[0] == driver.next(can_rescue=False)[0] == "large"
    driver.teach("small", "n" * 100, 0.1, reason="no_change")
    assert driver.next()[0] == "small"
    driver.teach("small", "n" * 100, 0.1, reason="timeout")
    assert driver.next()[0] == "large"


@pytest.mark.parametrize(("worth", "opening", "rescued"), [(0.5, "small", False), (50, "large", True)])
def test_worth_trades_cost_for_solved_tasks(worth, opening, rescued):
    driver = Driver(worth=worth)
    for model, outcomes, cost in [("small", "pppf", 0.1), ("middle", "pfff", 0.9), ("large", "pppp", 1.0)]:
        driver.teach(model, outcomes * 20, cost)
    assert driver.next()[0] == opening
    assert (driver.router.rescue(driver.ask(), [Route("small")]) is not None) == rescued


def test_a_person_outweighs_proved_which_outweighs_no_regression():
    chances = [chance_after(), chance_after(judged("pass")), chance_after(judged("pass", reason="proved"))]
    assert chances[0] < chances[1] < chances[2] < chance_after(flagged("good"))
    assert chance_after(flagged("bad")) < chance_after(judged("fail")) < chances[0]


@pytest.mark.parametrize(
    ("steps", "same_as"),
    [
        ([judged("pass", turn=turn) for turn in range(1, 41)], [judged("pass")]),
        ([judged("fail"), judged("pass")], [judged("pass")]),
        ([judged("fail"), judged("none", reason="no_change", turn=2)], [judged("fail")]),
        ([judged("pass"), judged("fail", turn=2), judged("none", reason="no_change", turn=2)], [judged("pass")]),
        ([judged("pass"), flagged("bad"), judged("pass", turn=2)], [flagged("bad")]),
        ([judged("pass"), flagged("bad"), flagged("clear")], [judged("pass")]),
        ([flagged("bad"), flagged("clear")], []),
        ([judged("none")], []),
        ([tool_error()], []),
        ([tool_error(), judged("pass")], [judged("pass")]),
        ([tool_error(), judged("fail", turn=2)], [judged("fail")]),
        ([judged("fail"), tool_error()], [tool_error(), judged("fail")]),
    ],
)
def test_a_decision_teaches_one_outcome(steps, same_as):
    assert chance_after(*steps) == pytest.approx(chance_after(*same_as))


def test_a_signal_counts_once_a_failure_agrees():
    assert chance_after(tool_error(), judged("fail")) < chance_after(judged("fail"))


def test_a_failed_rescue_counts_for_less_than_a_failed_first_try(driver):
    session = driver.fail(model="small")
    driver.observe(ledgers.rescue(session))
    driver.judge(session, "fail", number=2)
    fresh = Driver()
    fresh.fail(model="small")
    fresh.fail(model="large")
    assert driver.estimate("large").chance > fresh.estimate("large").chance


def test_recent_verdicts_count_for_more():
    worsened, improved = Driver(), Driver()
    worsened.teach("small", "p" * 200 + "pf" * 100)
    improved.teach("small", "pf" * 100 + "p" * 200)
    assert worsened.estimate("small").chance < improved.estimate("small").chance - 0.05


def test_a_new_fingerprint_speeds_forgetting_but_alternating_ones_do_not():
    chances = {}
    for name, (before, after) in {"same": ("aa", "aa"), "new": ("aa", "bb"), "alternating": ("ab", "ab")}.items():
        driver = Driver()
        for fingerprint in before * 40:
            driver.teach("small", "p", fingerprint=fingerprint)
        for fingerprint in after * 5:
            driver.teach("small", "f", fingerprint=fingerprint)
        chances[name] = driver.estimate("small").chance
    assert chances["new"] < chances["same"] - 0.15
    assert chances["alternating"] == pytest.approx(chances["same"], abs=0.03)


def test_an_unknown_cost_is_not_zero(driver):
    driver.teach("small", "p" * 10, cost=None)
    assert [candidate.cost_usd for candidate in driver.peek().candidates] == [None] * 3
    driver.teach("small", "p" * 10, cost=0.5)
    for _ in range(20):
        session = driver.open("small")
        driver.observe(ledgers.call(session, cost_usd=0.001), ledgers.call(session, cost_usd=None))
        driver.judge(session, "pass")
    assert driver.estimate("small").cost_usd == pytest.approx(0.5, rel=0.02)


def test_cost_is_learned_per_turn_and_without_a_verdict(driver):
    for _ in range(10):
        session = driver.open("small")
        driver.observe(
            *(ledgers.call(session, cost_usd=0.1, turn=turn) for turn in (1, 1, 2, 2)), ledgers.closed(session)
        )
    assert driver.estimate("small").cost_usd == pytest.approx(0.2, rel=0.02)


def test_an_outage_teaches_nothing(driver):
    before = driver.estimate("small")
    session = driver.open("small")
    driver.observe(ledgers.call(session), ledgers.call(session, ending="outage", cost_usd=None))
    driver.observe(ledgers.rescue(session, "middle", reason="failover"), ledgers.closed(session))
    assert driver.estimate("small") == before


def test_free_and_unpriced_models_can_be_planned_with():
    driver = Driver(pool=pool_of({"free": (0, 0), "paid": (3, 15), "mystery": None}))
    driver.teach("free", "p" * 30, cost=0.0)
    driver.teach("paid", "p" * 30, cost=1.0)
    assert driver.next(armed=False)[0] == "free"
    assert [each.cost_usd for each in driver.peek().candidates] == [0.0, pytest.approx(1.0, rel=0.02), None]


def close_race(driver):
    for model in ("small", "middle", "large"):
        driver.teach(model, "pppfp" * 4, 1.0 if model == "large" else 0.5)


def test_propensities_are_the_frequencies_of_the_draw(driver):
    close_race(driver)
    choices = [driver.router.open(driver.ask(), driver.rng) for _ in range(1500)]
    counts = Counter((choice.route.model, choice.propensity) for choice in choices)
    assert len(counts) > 1 and {choice.reason for choice in choices} == {"planned", "explored"}
    for (_, propensity), count in counts.items():
        assert count / len(choices) == pytest.approx(propensity, abs=0.04)
    assert sum(each.propensity for each in choices[0].candidates) == pytest.approx(1)
    assert [each.verdicts for each in choices[0].candidates] == [20, 20, 20]


def test_exploration_can_be_turned_off():
    driver = Driver(exploration={"enabled": False})
    close_race(driver)
    (choice,) = {driver.router.open(driver.ask(), driver.rng) for _ in range(50)}
    assert (choice.reason, choice.propensity) == ("planned", 1.0)


def similar(**outcomes):
    return tuple(Neighbour(model, letter == "p") for model, letters in outcomes.items() for letter in letters)


@pytest.mark.parametrize(
    ("neighbours", "model"),
    [
        (similar(small="pppff", large="ppppp"), "small"),
        (similar(small="ppfff", middle="ppp", large="ppp"), "middle"),
        (similar(small="pp", large="ppp"), "large"),
    ],
)
def test_knn_opens_on_the_cheapest_model_that_did_well_on_similar_tasks(neighbours, model):
    driver = Driver("knn_semantic_cascade")
    driver.teach("small", "p" * 19)
    assert driver.next(neighbours=neighbours) == ("small", "cold_start")
    driver.teach("small", "p")
    assert driver.next(neighbours=neighbours) == (model, "neighbours")


def test_knn_leaves_it_to_the_planner_but_passes_over_a_model_that_did_badly():
    driver = Driver("knn_semantic_cascade", exploration={"enabled": False})
    driver.teach("small", "p" * 40, 0.1)
    assert driver.next(neighbours=None) == ("small", "planned")
    assert driver.next(neighbours=similar(small="fff"))[0] != "small"
