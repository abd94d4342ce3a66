import random
from itertools import pairwise
from statistics import fmean

import pytest
from msgspec.structs import replace

from shunt.events import Allocation, Decision
from shunt.pool import EFFORTS, Route, Usage
from shunt.routing.losses import RECENT_SESSIONS
from shunt.routing.router import STRATEGIES, Choice
from tests.support import ledgers
from tests.support.routers import Driver, default_driver, pool_of

SMALL, MIDDLE, LARGE = map(Route, ("small", "middle", "large"))
SOL, ASTRA = Route("gpt-6.2-sol", "medium"), Route("gpt-6.3-astra", "low")


def in_session(driver, session=None, *, depth=None, tokens=0, cached=0, **asked):
    ask = driver.ask(**asked)
    context = replace(ask.context, input_tokens=tokens, cached_tokens=cached)
    return replace(ask, context=context, session_id=session, depth=depth)


def judged(depth):
    return {"allocation": Allocation(depth, judge_model="judge")}


def knows_small_does_as_well(**settings):
    driver = Driver(exploration={"enabled": False}, **settings)
    for model, cost in {"small": 0.2, "large": 1.0}.items():
        driver.know(model, "pppfp" * 40, cost)
    return driver


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_stepping_up_gains_strength_each_time_and_ends_at_the_top(strategy, vendor):
    driver = default_driver(vendor, strategy, worth=0.01, rescue={"max_models": 1})
    ask, routes = driver.ask(), [Route(driver.pool.cheapest.name, "low")]
    while choice := driver.router.step_up(ask, routes[-1]):
        assert (choice.reason, choice.keeps_effort) == ("asked", True)
        routes.append(choice.route)
    served = [(route.model, route.effort or driver.reference.effort) for route in routes]
    chances = [driver.estimate(model, effort=effort).chance for model, effort in served]
    assert len(routes) > 3 and all(lower < higher for lower, higher in pairwise(chances))
    assert all(EFFORTS.index(a[1]) < EFFORTS.index(b[1]) for a, b in pairwise(served) if a[0] == b[0])
    assert routes[-1] == driver.router.top(ask).route
    assert not driver.router.is_below_reference(ask, routes[-1])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_with_nothing_above_it_the_reference_is_the_top(strategy):
    driver = Driver(strategy)
    router, ask = driver.router, driver.ask()
    assert (router.top(ask).route, router.step_up(ask, LARGE)) == (LARGE, None)
    assert router.step_up(ask, Route("gone")).route == LARGE
    assert [router.is_below_reference(ask, route) for route in (SMALL, MIDDLE, LARGE)] == [True, True, False]


def test_a_route_that_only_seems_as_strong_is_below_the_reference_and_can_step_up_to_it():
    driver = Driver(pool=pool_of({"small": (1, 5), "large": (5, 25)}))
    driver.know("small", "pppf" * 10 + "pp")
    driver.know("large", "pppf" * 9 + "ppff")
    assert driver.estimate("small").chance > driver.estimate("large").chance
    assert driver.router.is_below_reference(driver.ask(), SMALL)
    assert driver.router.step_up(driver.ask(), SMALL).route == driver.router.top(driver.ask()).route == LARGE


def test_a_lower_effort_of_the_references_model_is_below_it():
    driver = default_driver("anthropic")
    below = [driver.router.is_below_reference(driver.ask(), Route("claude-opus-5-6", e)) for e in ("low", None, "high")]
    assert below == [True, False, False]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("session_cascade", SMALL), ("knn_semantic_cascade", SMALL), ("price_cascade", SMALL), ("always_frontier", None)],
)
def test_a_rescuer_is_let_go_when_the_cache_is_cold(strategy, expected):
    driver = knows_small_does_as_well(strategy=strategy)
    ask = in_session(driver, driver.open(), tokens=90_000)
    choice = driver.router.reopen(ask, LARGE, driver.rng)
    assert (choice and choice.route) == expected
    assert choice is None or (choice.propensity, choice.control_share) == (None, None)
    assert driver.router.reopen(ask, expected or LARGE, driver.rng) is None


def test_a_control_session_stays_on_the_reference_and_returns_to_it():
    driver = knows_small_does_as_well(reference=MIDDLE, tolerance=50)
    session = driver.open("middle", reason="control", control_share=0.1)
    ask = in_session(driver, session, depth="lower")
    assert driver.router.reopen(ask, MIDDLE, driver.rng) is None
    assert driver.router.stay(ask, MIDDLE).keeps_effort
    driver.move(session, Choice(LARGE, "rescue"))
    assert driver.router.reopen(ask, LARGE, driver.rng).route == MIDDLE
    assert driver.router.reopen(replace(ask, session_id="other"), LARGE, driver.rng).route == SMALL


def test_reopening_keeps_to_escalations_floor():
    driver = Driver("price_cascade")
    driver.fail()
    driver.fail()
    ask = in_session(driver, driver.open(), depth="lower")
    choice = driver.router.reopen(ask, LARGE, driver.rng)
    assert (choice.route, choice.keeps_effort) == (MIDDLE, True)


@pytest.mark.parametrize("seed", range(4))
def test_the_tolerance_holds_over_sessions_however_often_they_decide_again(seed):
    driver, rng = Driver(pool=pool_of({"small": (1, 5), "large": (5, 25)}), worth=0.1), random.Random(seed)
    driver.know("small", "pppppppfff" * 6, 0.2, repository="/elsewhere")
    driver.know("large", "ppppppppff" * 6, 1.0, repository="/elsewhere")
    worst, routes, moves = {}, {}, 0
    for _ in range(300):
        session = rng.choice(list(worst)[-5:]) if worst and rng.random() < 0.8 else None
        ask = in_session(driver, session, can_rescue=False)
        if session is None:
            driver.ask = lambda *_, ask=ask, **__: ask
            session = driver.open(**rng.choice([{}, {"route": LARGE}, {"route": LARGE}]))
        elif choice := driver.router.reopen(ask, routes[session], rng):
            moves += bool(driver.move(session, choice, ask))
        else:
            continue
        decision = driver.events[-1]
        chances = {each.model: each.chance for each in decision.candidates}
        routes[session] = decision.route
        worst[session] = max(worst.get(session, 0), chances["large"] - chances[decision.route.model])
        assert fmean(list(worst.values())[-RECENT_SESSIONS:]) <= 0.02 + 1e-9
    assert moves > 1 and max(worst.values()) > 0.05


def test_more_decisions_in_a_session_age_nothing():
    quiet, busy = Driver("price_cascade"), Driver("price_cascade")
    for driver in (quiet, busy):
        driver.know("middle", "pf" * 10, 0.5)
        driver.fail(model="small")
        session = driver.open("large")
        for reason in ("depth", "planned", "asked", "rescue") * 50 * (driver is busy):
            driver.move(session, Choice(LARGE, reason))
        driver.fail(model="small")
    assert busy.next() == quiet.next() == ("middle", "escalation")
    assert busy.view() == quiet.view()
    assert busy.estimate("middle") == quiet.estimate("middle")
    assert busy.router.collapse(busy.pool) == quiet.router.collapse(quiet.pool)


def test_a_long_warm_cache_holds_a_session_that_a_cold_one_lets_go():
    driver = Driver(pool=pool_of({"small": (3, 15, 0.3, 3.75), "large": (5, 25, 0.5, 6.25)}))
    for model, cost in {"small": 0.6, "large": 1.0}.items():
        driver.know(model, "pppfp" * 40, cost)
    assert driver.router.reopen(in_session(driver, tokens=200_000), LARGE, None).route == SMALL
    assert driver.router.reopen(in_session(driver, tokens=200_000, cached=200_000), LARGE, None) is None
    assert driver.router.reopen(in_session(driver, tokens=5000, cached=5000), LARGE, None).route == SMALL


def test_a_rescue_with_a_long_cache_prefers_more_effort_to_another_model():
    driver, tried = default_driver("anthropic"), [Route("claude-sonnet-5-6", "low")]
    short, long = (driver.router.rescue(in_session(driver, tokens=n, cached=n), tried).route for n in (0, 600_000))
    assert (short.model, long.model) == ("claude-opus-5-6", "claude-sonnet-5-6")


def test_the_price_of_a_move_is_no_part_of_a_routes_cost():
    costs = []
    for usage, cost in [(Usage(0, 1000, 100_000, 0), 0.075), (Usage(0, 1000, 0, 100_000), 0.65)]:
        driver = Driver()
        session = driver.open("small")
        driver.move(session, Choice(LARGE, "asked"), in_session(driver, cached=100_000))
        driver.observe(ledgers.call(session, "large", 2, turn=2, usage=usage, cost_usd=cost), ledgers.closed(session))
        costs.append(driver.estimate("large").cost_usd)
    assert costs == [pytest.approx(0.075, rel=0.05)] * 2


def test_a_session_that_decides_at_every_turn_does_not_outweigh_many_sessions():
    one, many = Driver(), Driver()
    session = one.open("small")
    for _ in range(40):
        number = one.move(session, Choice(SMALL, "depth"))
        one.judge(session, "pass", number=number, turn=number)
    many.teach("small", "p" * 15)
    assert one.estimate("small").chance < many.estimate("small").chance


def test_a_refresh_is_no_part_of_a_routes_cost():
    driver = Driver()
    session = driver.open("small")
    driver.observe(ledgers.call(session, cost_usd=0.5), ledgers.call(session, kind="refresh", cost_usd=5.0))
    driver.observe(ledgers.closed(session))
    assert driver.estimate("small").cost_usd == pytest.approx(0.5, rel=0.05)


def taught_by_depth():
    """The small model is as good as the large on easy turns, and far worse on others."""
    driver = Driver(pool=pool_of({"small": (1, 5), "large": (5, 25)}), exploration={"enabled": False})
    for depth, small in {"baseline": "ppfff", "lower": "ppppp", "higher": "pffff"}.items():
        for model, letters, cost in [("small", small, 0.2), ("large", "ppppf", 1.0)]:
            for letter in letters * 12:
                session = driver.open(model, **judged(depth))
                driver.observe(ledgers.call(session, model, cost_usd=cost * (0.25 if depth == "lower" else 1)))
                driver.judge(session, "pass" if letter == "p" else "fail", covered=True, broke=(session,))
    return driver


def test_easy_openings_go_cheap_on_evidence_and_a_harder_turn_moves_up():
    driver = taught_by_depth()
    asks = {depth: in_session(driver, depth=depth, cached=90_000) for depth in ("lower", "baseline", "higher", None)}
    assert [driver.router.open(ask, None).route for ask in asks.values()] == [SMALL, LARGE, LARGE, LARGE]
    moves = [driver.router.for_depth(ask, SMALL) for ask in asks.values()]
    assert [move and (move.route, move.reason) for move in moves] == [None, (LARGE, "depth"), (LARGE, "depth"), None]
    assert not any(driver.router.for_depth(ask, LARGE) for ask in asks.values())
    easy, usual = (driver.router.open(asks[depth], None).candidates[0].cost_usd for depth in ("lower", None))
    assert (easy, usual) == (pytest.approx(0.05, rel=0.15), pytest.approx(0.2, rel=0.15))


def test_the_judges_word_alone_does_not_send_work_to_an_unknown_model():
    driver = Driver()
    assert driver.router.open(in_session(driver, depth="lower"), None).route == LARGE


def test_a_judge_that_failed_teaches_of_usual_turns():
    plain, failed = Driver(), Driver()
    plain.flag(plain.open("small"), "bad")
    failed.flag(failed.open("small", allocation=Allocation("lower", judge_model="j", judge_failure="timeout")), "bad")
    assert failed.estimate("small") == plain.estimate("small")


def test_the_judge_lowers_the_references_effort_until_that_is_seen_to_fail():
    driver, low = default_driver("anthropic"), Route("claude-opus-5-6", "low")
    ask = in_session(driver, depth="lower")
    for _ in range(30):
        driver.judge(driver.open(low.model, route=low, **judged("lower")), "pass")
    assert not driver.router.stay(ask, driver.reference).keeps_effort
    for _ in range(6):
        driver.flag(driver.open(low.model, route=low, **judged("lower")), "bad")
    driver.judge(driver.open(low.model, route=driver.reference), "pass")
    assert driver.router.stay(ask, driver.reference).keeps_effort


def test_the_judge_does_not_lower_a_cheaper_route_beyond_the_tolerance():
    driver = default_driver("openai")
    choice = driver.router.open(in_session(driver, depth="lower"), None)
    assert (choice.route, choice.keeps_effort) == (SOL, True)


@pytest.mark.parametrize("history", [0, 150])
def test_five_reverts_running_change_the_next_opening_whatever_came_before(history):
    driver = default_driver("openai", exploration={"enabled": False})
    for _ in range(history):
        driver.react(driver.judge(driver.open(), "pass"), "kept")
    before = driver.peek().route
    for _ in range(5):
        driver.react(driver.judge(driver.open(before.model, route=before), "pass"), "reverted")
    assert before != ASTRA and driver.peek().route != before
    assert not driver.view().due and "escalation" not in {e.reason for e in driver.events if isinstance(e, Decision)}
    assert driver.router.step_up(driver.ask(), before)


@pytest.mark.parametrize(("at_once", "opening"), [(True, SMALL), (False, LARGE)])
def test_turns_that_are_thrown_away_together_count_as_one_revert(at_once, opening):
    driver = knows_small_does_as_well(tolerance=10, pool=pool_of({"small": (1, 5), "large": (5, 25)}))
    session = driver.open()
    for turn in range(1, 6):
        driver.observe(ledgers.call(session, cost_usd=0.2, turn=5 if at_once else turn))
        driver.react(session, "reverted", turn=turn)
    assert driver.peek().route == opening
    assert at_once or "reverted 5 times in a row" in driver.peek().note


def test_a_route_that_was_set_aside_returns_when_its_work_is_kept_or_after_the_window():
    for ending in ("kept", "good", "window"):
        driver = knows_small_does_as_well(tolerance=10)
        sessions = [driver.react(driver.open(), "reverted") for _ in range(5)]
        assert driver.peek().route != SMALL
        if ending == "window":
            driver.teach("large", "n" * 10)
        else:
            (driver.react if ending == "kept" else driver.flag)(sessions[0], ending)
        assert driver.peek().route == SMALL
