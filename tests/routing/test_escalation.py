import pytest

from shunt.attempts import UNSEEN
from shunt.pool import Pool, Route
from tests.support import ledgers
from tests.support.routers import Driver, default_driver, pool_of

BOTTOM = ("small", "ladder")
LIFTED = ("middle", "escalation")
HELD = ("middle", "ladder")


@pytest.fixture
def driver():
    return Driver("price_cascade")


def lift(driver):
    driver.fail()
    driver.fail()
    return driver.open()


def idle(driver, decisions):
    for _ in range(decisions):
        driver.open()


def test_the_same_failure_twice_lifts_the_next_session_one_rung(driver):
    driver.fail()
    assert driver.next() == BOTTOM
    driver.fail()
    assert driver.next() == LIFTED
    assert driver.peek().propensity is None
    assert driver.next(repository="/code/other/.git") == BOTTOM


def test_different_failures_do_not_add_up(driver):
    driver.fail("test_a")
    driver.fail("test_b")
    assert driver.next() == BOTTOM


def test_an_escalation_uses_up_its_evidence(driver):
    driver.judge(lift(driver), "fail")
    assert driver.next() == HELD
    assert [each.why_not for each in driver.view().window] == ["already caused an escalation"] * 2 + [None]
    driver.fail()
    assert driver.next() == ("large", "escalation")


def test_it_holds_at_the_top_for_as_long_as_the_failure_recurs(driver):
    for _ in range(60):
        driver.fail()
    assert driver.next() == ("large", "ladder")
    assert driver.view().held_back == "there is no stronger route"


def test_a_green_suite_resets_the_rung_and_the_evidence(driver):
    driver.judge(lift(driver), "fail")
    driver.judge(driver.open(), "pass")
    driver.fail()
    assert driver.next() == BOTTOM


def test_a_pass_that_leaves_tests_red_is_not_a_green_suite(driver):
    driver.judge(lift(driver), "pass", reason="proved", failing=("test_old",))
    assert driver.next() == HELD


def test_a_lift_lasts_for_the_stale_window(driver):
    lift(driver)
    idle(driver, 8)
    assert (driver.next(), driver.view().resets_in) == (HELD, 1)
    idle(driver, 1)
    assert driver.next() == BOTTOM


@pytest.mark.parametrize(("test", "expected"), [("test_a", HELD), ("test_b", BOTTOM)])
def test_only_a_recurrence_prolongs_a_lift(driver, test, expected):
    lift(driver)
    idle(driver, 7)
    driver.fail(test)
    idle(driver, 9)
    assert driver.next() == expected


@pytest.mark.parametrize(("between", "expected"), [(8, LIFTED), (9, BOTTOM)])
def test_failures_count_only_within_the_window(driver, between, expected):
    driver.fail()
    idle(driver, between)
    driver.fail()
    assert driver.next() == expected


def test_send_backs_and_rescues_in_one_turn_are_one_occurrence(driver):
    session = driver.judge(driver.fail(), "fail", reason="still_failing")
    driver.observe(ledgers.rescue(session))
    driver.judge(session, "fail", number=2)
    assert driver.next() == BOTTOM
    driver.fail()
    assert driver.next() == LIFTED


def test_a_test_that_stays_red_after_a_later_session_changed_code_recurs(driver):
    first = driver.fail()
    driver.judge(first, "none", reason="already_red", failing=("test_a",), turn=2)
    driver.judge(driver.open(), "none", reason="no_change", failing=("test_a",))
    assert driver.next() == BOTTOM
    driver.judge(driver.open(), "none", reason="already_red", failing=("test_a",))
    assert driver.next() == LIFTED


def test_a_test_left_red_keeps_climbing(driver):
    driver.fail()
    for _ in range(40):
        driver.judge(driver.open(), "none", reason="already_red", failing=("test_a",))
    assert driver.next() == ("large", "ladder")


def test_a_red_test_that_no_session_broke_lifts_nothing(driver):
    for _ in range(4):
        driver.judge(driver.open(), "none", reason="already_red", failing=("test_old",))
    assert driver.next() == BOTTOM


@pytest.mark.parametrize(
    ("reason", "expected"), [*((reason, LIFTED) for reason in [*sorted(UNSEEN), "no_change"]), ("already_red", BOTTOM)]
)
def test_a_later_none_withdraws_a_failure_only_if_the_tests_looked_at_newer_work(driver, reason, expected):
    driver.fail()
    driver.judge(driver.fail(), "none", reason=reason)
    assert driver.next() == expected


@pytest.mark.parametrize("turn", [1, 2])
def test_a_superseded_verdict_between_two_failures_keeps_the_evidence(driver, turn):
    driver.judge(driver.fail(), "none", reason="superseded", turn=turn)
    driver.judge(driver.open(), "none", reason="superseded")
    driver.judge(driver.open(), "none", reason="already_red", failing=("test_a",))
    assert driver.next() == LIFTED


def test_a_rescue_that_the_tests_could_not_look_at_leaves_the_turn_failed(driver):
    driver.fail()
    session = driver.fail()
    driver.observe(ledgers.rescue(session))
    driver.judge(session, "none", reason="timeout", number=2)
    assert driver.next() == LIFTED


@pytest.mark.parametrize("repository", [ledgers.REPOSITORY, None])
def test_repeated_bad_flags_are_a_recurring_failure(driver, repository):
    first = driver.flag(driver.open(repository=repository), "bad")
    driver.flag(first, "bad")
    assert driver.next(repository=repository) == BOTTOM
    driver.flag(driver.open(repository=repository), "bad")
    assert driver.next(repository=repository) == LIFTED
    driver.flag(first, "clear")
    assert driver.next(repository=repository) == BOTTOM


def test_a_bad_flag_overrules_the_green_suites_of_its_session(driver):
    for _ in range(2):
        session = driver.judge(driver.judge(driver.open(), "pass"), "pass", turn=2)
        driver.flag(session, "bad", turn=2)
    assert driver.next() == LIFTED


def test_a_good_flag_overrules_a_failure_until_it_is_cleared(driver):
    driver.fail()
    second = driver.flag(driver.fail(), "good")
    driver.judge(second, "fail")
    assert driver.next() == BOTTOM
    driver.flag(second, "clear")
    assert driver.next() == LIFTED


def test_a_flag_on_an_old_session_does_not_reset_newer_failures(driver):
    old = driver.open()
    driver.fail()
    driver.fail()
    driver.flag(old, "good")
    assert driver.next() == LIFTED


def test_effort_rises_before_rank():
    pool = pool_of(efforts=("low", "medium", "high"), default_effort="medium", message_effort=True)
    driver = Driver("price_cascade", pool, escalation={"ladder": "effort_then_rank", "escalate_after_n": 1})
    routes = []
    for _ in range(3):
        driver.fail()
        routes.append(driver.peek().route)
    assert routes == [Route("small", "high"), Route("middle"), Route("middle", "high")]
    assert driver.router.rescue(driver.ask(), [Route("small")]).route == Route("small", "high")
    assert driver.router.rescue(driver.ask(), [Route("small"), Route("small", "high")]).route == Route("middle")


def test_a_resumed_session_moves_only_when_escalation_is_due_and_leads_higher(driver):
    driver.fail()
    assert driver.router.resume(driver.ask(), Route("small")) is None
    driver.fail()
    assert driver.router.resume(driver.ask(), Route("small")).route == Route("middle")
    assert driver.router.resume(driver.ask(), Route("middle")) is None
    driver.open()
    assert driver.router.resume(driver.ask(), Route("small")) is None


def test_a_manual_session_neither_uses_up_evidence_nor_sets_the_rung(driver):
    driver.fail()
    driver.fail(model="large", manual=True, reason="manual")
    driver.open("small", manual=True, reason="manual")
    assert driver.next() == LIFTED


def test_a_lift_carries_over_to_another_pool(driver):
    lift(driver)
    driver.pool = pool_of({"mini": (1, 1), "midi": (2, 2), "maxi": (3, 3)})
    assert driver.next() == ("midi", "ladder")
    driver.pool = Pool(driver.pool.models[:1])
    assert driver.next() == ("mini", "ladder")


@pytest.mark.parametrize(
    ("strategy", "enabled", "model"),
    [("price_cascade", False, "small"), ("always_cheap", True, "small"), ("always_frontier", True, "large")],
)
def test_nothing_is_lifted_where_escalation_does_not_apply(strategy, enabled, model):
    driver = Driver(strategy, escalation={"enabled": enabled})
    lift(driver)
    assert (driver.peek().route.model, driver.peek().propensity) == (model, 1.0)


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_under_the_planner_each_escalation_opens_on_a_stronger_route_than_the_one_that_failed(vendor):
    driver = default_driver(vendor, exploration={"enabled": False})
    for _ in range(2):
        driver.fail()
        driver.fail()
        failed = next(event.route for event in reversed(driver.events) if hasattr(event, "route"))
        choice = driver.peek()
        chances = {Route(each.model, each.effort): each.chance for each in choice.candidates}
        assert choice.reason == "escalation" and chances[choice.route] > chances[failed]


def test_staying_on_the_reference_is_no_collapse():
    driver = Driver()
    for _ in range(40):
        driver.open(repository=None)
    collapse = driver.router.collapse(driver.pool)
    assert (collapse.shares, collapse.alarm, collapse.guard) == ({"large": 1.0}, False, False)


def test_nor_is_a_steady_choice_that_the_control_draw_keeps_measuring():
    driver = default_driver("anthropic")
    for _ in range(40):
        driver.open()
    collapse = driver.router.collapse(driver.pool)
    assert collapse.top_share >= 0.9 and not collapse.alarm


@pytest.mark.parametrize(("model", "guard", "expected"), [("small", False, LIFTED), ("large", True, BOTTOM)])
def test_the_guard_holds_back_escalation_only_after_a_collapse_onto_the_dearest(driver, model, guard, expected):
    driver.teach(model, "p" * 19, repository="/code/other/.git")
    assert not driver.router.collapse(driver.pool).alarm
    driver.teach(model, "p" * 20, repository="/code/other/.git")
    driver.fail()
    driver.fail()
    collapse = driver.router.collapse(driver.pool)
    assert (collapse.alarm, collapse.guard, driver.next()) == (True, guard, expected)


def test_the_alarm_reads_the_last_hundred_live_auto_sessions(driver):
    driver.teach("large", "p" * 100)
    for model in ["small", "middle"] * 50:
        driver.open(model)
    for number in range(30):
        driver.open("large", manual=True)
        driver.observe(ledgers.decision(f"bench:{number}", "large"), ledgers.rescue(f"s{number}"))
    collapse = driver.router.collapse(driver.pool)
    assert (collapse.sessions, collapse.shares, collapse.alarm) == (100, {"small": 0.5, "middle": 0.5}, False)
