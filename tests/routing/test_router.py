import itertools
import random

import pytest

from shunt.events import Fact, Rating
from shunt.pool import Pool, Route
from shunt.routing import memory
from shunt.routing.router import STRATEGIES, Ask, Router
from tests.support import ledgers
from tests.support.routers import Driver, pool_of

REPOSITORIES = ["/a/.git", "/b/.git", None]


def lived(strategy, seed, steps=250):
    """Sessions that overlap, with verdicts, flags and rescues in any order."""
    driver, rng = Driver(strategy, escalation={"stale_window": 4}), random.Random(seed)
    sessions = {}
    for _ in range(steps):
        if not sessions or rng.random() < 0.25:
            repository = rng.choice(REPOSITORIES)
            sessions[driver.open(repository=repository)] = (repository, 1)
        session = rng.choice(list(sessions)[-6:])
        repository, number = sessions[session]
        under = {"number": rng.randint(1, number), "turn": rng.randint(1, 2)}
        match rng.randrange(9):
            case 0:
                cost, model = rng.choice([None, 0.0, rng.random()]), rng.choice(list(ledgers.PRICES))
                driver.observe(ledgers.call(session, model, cost_usd=cost, fingerprint=rng.choice("abc"), **under))
            case 1:
                driver.observe(ledgers.signal(session, **under), ledgers.closed(session))
            case 2:
                driver.flag(session, rng.choice(["good", "bad", "bad", "clear"]), **under)
            case 3:
                sessions[session] = (repository, number + 1)
                driver.observe(ledgers.rescue(session, number=number + 1, context=driver.ask(repository).context))
            case 4:
                driver.react(session, rng.choice(["kept", "reverted", "reverted"]), **under)
            case 5:
                route, cost = Route(rng.choice(list(ledgers.PRICES))), rng.choice([None, 0.0, rng.random()])
                driver.calibrate(route, rng.choices("pfcn", k=2), cost, rng.randrange(4), repository)
            case _:
                driver.judge(session, rng.choice(["pass", "fail", "fail", "fail", "none"]), **under)
    return driver


def answers(router, driver, repositories=REPOSITORIES):
    asks = [driver.ask(repository) for repository in repositories]
    small = Route("small")
    return [
        (router.open(ask, random.Random(1)), router.rescue(ask, [small]), router.resume(ask, small)) for ask in asks
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_rating_or_fact_changes_any_decision(strategy, seed):
    driver, rng = lived(strategy, seed), random.Random(seed)
    plain, rated = Router(driver.settings), Router(driver.settings)
    for number, event in enumerate(driver.events):
        plain.observe(event)
        rated.observe(event)
        about = {"session_id": event.session_id, "at": event.at, "decision_id": f"{event.session_id}-d1", "turn": 1}
        rated.observe(Rating(rating=rng.choice(["appropriate", "too-high", "too-low", "unknown", None]), **about))
        rated.observe(Fact(fact=rng.choice(["exposed", "manual-switch"]), **about))
        if number % 20 == 0:
            assert answers(rated, driver) == answers(plain, driver)
    assert rated.dump() == plain.dump()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("strategy", ["price_cascade", "session_cascade"])
def test_a_restored_router_decides_as_one_rebuilt_from_the_whole_log(strategy, seed, monkeypatch):
    monkeypatch.setattr(memory, "MAX_LESSONS", 8)
    driver = lived(strategy, seed)
    rebuilt, restored = Router(driver.settings), Router(driver.settings)
    in_turn = itertools.cycle(REPOSITORIES)
    for number, event in enumerate(driver.events):
        rebuilt.observe(event)
        restored.observe(event)
        if number % 7 == 0:
            restored = Router(driver.settings, restored.dump())
            asked = [next(in_turn)]
            assert answers(restored, driver, asked) == answers(rebuilt, driver, asked)
    assert answers(restored, driver) == answers(rebuilt, driver)
    assert restored.dump() == driver.router.dump()


def test_state_that_cannot_be_used_is_refused():
    driver = lived("session_cascade", 0)
    state = driver.router.dump()
    for settings, unusable in [(driver.settings, b""), (driver.settings, state[:-9]), (Driver().settings, state)]:
        with pytest.raises(ValueError, match="router's state"):
            Router(settings, unusable)


def test_the_state_stops_growing(monkeypatch):
    monkeypatch.setattr(memory, "MAX_LESSONS", 50)
    driver = Driver()
    driver.teach("small", "pf" * 150, 0.1)
    size = len(driver.router.dump())
    driver.teach("small", "pf" * 300, 0.1)
    assert len(driver.router.dump()) < 1.05 * size


@pytest.mark.parametrize(
    ("models", "tries", "ladder"), [(8, 3, "047"), (4, 3, "023"), (4, 2, "03"), (2, 3, "01"), (3, 1, "0")]
)
def test_price_cascade_spaces_its_tries_from_cheapest_to_dearest(models, tries, ladder):
    pool = pool_of({str(rank): (rank + 1, 1) for rank in range(models)})
    driver = Driver("price_cascade", pool, rescue={"max_models": tries})
    tried = [driver.peek().route]
    while choice := driver.router.rescue(driver.ask(), tried):
        assert (choice.reason, choice.propensity) == ("rescue", None)
        tried.append(choice.route)
    assert "".join(route.model for route in tried) == ladder
    assert driver.peek().ladder == tuple(tried)


def test_the_planner_tries_no_model_twice_and_no_more_than_it_may():
    pool = pool_of({str(rank): (rank + 1, 1) for rank in range(12)})
    driver = Driver(pool=pool, reference=Route("0"), worth=1000, rescue={"max_models": 5})
    assert 1 < len(driver.peek().ladder) == len(set(driver.peek().ladder)) <= 5


def test_a_fixed_strategy_never_rescues():
    driver = Driver("always_cheap")
    assert driver.router.rescue(driver.ask(), [Route("small")]) is None


@pytest.mark.parametrize(
    ("current", "usable", "expected"),
    [("small", "middle large", "middle"), ("middle", "small large", "large"), ("large", "small middle", "middle")],
)
def test_failover_takes_the_nearest_model_and_prefers_upward(current, usable, expected):
    driver = Driver()
    ask = Ask(Pool(tuple(map(driver.pool.find, usable.split()))), driver.ask().context)
    choice = driver.router.failover(ask, Route(current), driver.pool)
    assert (choice.route.model, choice.reason, choice.propensity) == (expected, "failover", None)
    assert driver.router.failover(Ask(Pool(()), ask.context), Route(current), driver.pool) is None
