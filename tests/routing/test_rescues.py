import pytest

from shunt.pool import Route
from tests.support import ledgers
from tests.support.routers import Driver


def taught(small, middle, large, costs=(0.05, 0.5, 1.0), **settings):
    driver = Driver(**settings)
    for model, outcomes, cost in zip(("small", "middle", "large"), (small, middle, large), costs, strict=True):
        driver.teach(model, outcomes, cost)
    return driver


def converse(driver, model, outcomes, costs=None):
    """One session, with a turn for each letter."""
    session = driver.open(model)
    for turn, letter in enumerate(outcomes, 1):
        driver.observe(ledgers.call(session, model, turn=turn, cost_usd=costs and costs[turn - 1]))
        red = {"broke": (session,), "failing": (session,)} if letter == "f" else {}
        driver.judge(session, {"p": "pass", "f": "fail"}[letter], turn=turn, **red)
    return session


def hold_long_sessions(driver):
    for _ in range(8):
        session = driver.open("small")
        for turn in range(1, 6):
            driver.judge(session, "none", turn=turn)


def rescuer(driver, *tried):
    choice = driver.router.rescue(driver.ask(), [Route(model) for model in tried])
    return choice and choice.route.model


@pytest.mark.parametrize(
    ("costs", "expected"), [([0.05], "middle"), ([5.0], None), ([5.0, 0.05], "middle"), ([None], "middle")]
)
def test_a_task_that_proved_costly_is_not_handed_to_an_equal(costs, expected):
    driver = taught("pppf" * 30, "pppf" * 30, "ppff" * 30, costs=(0.05, 0.3, 1.0), rescue={"max_models": 2})
    converse(driver, "small", "p" * (len(costs) - 1) + "f", costs)
    assert rescuer(driver, "small") == expected


@pytest.mark.parametrize(("worth", "expected"), [({}, "large"), ({"worth": 1}, None)])
def test_however_costly_a_task_a_clearly_stronger_model_gets_it_at_a_modest_price(worth, expected):
    driver = taught("ppff" * 30, "ppff" * 30, "pppf" * 30, **worth)
    converse(driver, "middle", "f", [50.0])
    assert rescuer(driver, "middle") == expected


def test_a_long_session_is_not_handed_down_to_a_clearly_weaker_model():
    driver = taught("pppff" * 20, "ppff" * 20, "ppppf" * 20, costs=(0.01, 0.5, 1.0))
    assert rescuer(driver, "large") == "small"
    hold_long_sessions(driver)
    assert rescuer(driver, "large") is None


@pytest.mark.parametrize(("large", "expected"), [("pppff", "large"), ("pffff", None)])
def test_a_long_session_goes_on_to_a_dearer_model_unless_the_verdicts_show_it_weaker(large, expected):
    driver = taught("pffff" * 20, "pppff" * 20, large * 20)
    assert rescuer(driver, "small", "middle") is None
    hold_long_sessions(driver)
    assert rescuer(driver, "small", "middle") == expected


def test_a_model_is_not_judged_by_its_worst_turn_because_a_rescue_ended_there():
    """A quarter of the turns fail for both, and so does the last turn of a quarter of the sessions left alone."""
    left_alone, rescued = Driver(), Driver()
    for outcomes in ["pppp", "fppp", "ppfp", "pfpf"] * 15:
        converse(left_alone, "small", outcomes)
    for outcomes in ["pppp", "f", "ppf", "pf", "pppp", "pppf", "f", "pf", "pppp", "ppf"] * 6:
        session = converse(rescued, "small", outcomes)
        if outcomes.endswith("f"):
            rescued.observe(ledgers.rescue(session, turn=len(outcomes)))
    assert rescued.estimate("small").chance == pytest.approx(left_alone.estimate("small").chance, abs=0.1)


def test_a_cheap_model_that_gives_away_much_of_the_dearest_ones_pass_rate_does_not_open():
    close, far = (taught(small * 10, "pf" * 50, "p" * 9 * 10 + "f" * 10) for small in ("pppppppppf", "pppfppfpfp"))
    assert (close.next(can_rescue=False)[0], far.next(can_rescue=False)[0]) == ("small", "large")
