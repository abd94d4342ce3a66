import pytest

from shunt.events import Context
from shunt.pool import Route, Usage
from tests.support.ledgers import against, call, command, decision, opened, rescue, session, write

WARM = Context("claude", cached_tokens=100_000)


def turn(number, model, reason, usage=None, **fields):
    decided = decision(model=model, number=number, turn=number, reason=reason, **against("large", model) | fields)
    return decided, call(model=model, number=number, turn=number, usage=usage)


@pytest.mark.parametrize(
    ("reason", "shown"),
    [("asked", "middle (you asked)"), ("reverted", "middle (after a revert)"), ("planned", "middle")],
)
def test_the_status_line_says_why_the_session_is_on_its_present_route(reason, shown):
    write(*session(), rescue(), *turn(3, "middle", reason))
    assert command("status", "s1") == f"shunt · {shown} · $0.020 · nothing broke\n"


def test_a_sessions_route_stays_short_however_often_it_decides():
    write(opened(), *turn(1, "small", "planned"), *turn(2, "small", "planned"), *turn(3, "large", "asked"))
    assert " small → large " in command("sessions")
    for number in range(4, 10):
        write(*turn(number, "middle", "depth", route=Route("middle", ("low", "high")[number % 2])))
    assert " small → 5 more → middle (low effort) → middle (high effort) " in command("sessions")


def test_explain_gives_unchanged_terms_once_and_no_turn_without_work():
    write(opened(), *turn(1, "small", "planned"), turn(2, "small", "plan_mode")[0], *turn(3, "small", "depth"))
    told = command("explain", "s1")
    assert [told.count(each) for each in ("Why:", "Without Shunt: large", "Turn ")] == [3, 1, 2]


def test_a_decision_that_keeps_the_route_or_the_cache_gives_up_nothing():
    written, read = Usage(cache_write_tokens=100_000), Usage(cache_read_tokens=100_000)
    write(opened(), *turn(1, "small", "planned", written), *turn(2, "small", "depth", written, context=WARM))
    write(*turn(3, "small", "depth", read, context=WARM, route=Route("small", "high")))
    assert command("spend", "--json")["saving"]["saved_usd"] == pytest.approx(3 * 0.04)
    assert "The switch lost" not in command("explain", "s1")


def test_a_cache_given_up_is_charged_though_another_decision_came_before_the_next_call():
    written = Usage(cache_write_tokens=100_000)
    write(opened(), *turn(1, "small", "planned", written), turn(2, "large", "asked", context=WARM)[0])
    write(*turn(3, "large", "depth", written, context=WARM))
    assert command("spend", "--json")["saving"]["saved_usd"] == pytest.approx(0.04 - 0.01)
