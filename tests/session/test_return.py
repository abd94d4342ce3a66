"""A stand-in does not keep a session for good."""

import pytest

from shunt.events import Decision
from shunt.pool import Usage
from shunt.upstream.breaker import Breaker
from tests.session.test_cache import JUDGED, claude
from tests.session.test_precedence import covered
from tests.session.test_steering import served
from tests.support.world import THREE_MODELS, World


def after_a_failover(world):
    world.prompt()
    own = world.placement.model
    assert world.outage()
    world.stop()
    return own


@pytest.mark.parametrize("restarts", [False, True])
def test_the_session_goes_back_to_its_route_at_the_first_turn_after_a_minute(restarts):
    world = World(interactive=True)
    own = after_a_failover(world)
    world.prompt()
    assert world.placement.model != own
    world.wait(61)
    world.edit({"calc.py": "fine"})
    assert world.placement.model != own
    world.stop()
    if restarts:
        world.start_process()
    world.prompt()
    assert (world.placement.model, world.placement.moved) == (own, True)
    assert [each.reason for each in world.events(Decision)][1:] == ["failover", "returned"]


def test_a_headless_run_goes_back_within_its_turn_and_waits_twice_as_long_the_next_time():
    world = World()
    world.prompt()
    own = world.placement.model
    for wait in (60, 120):
        assert world.outage()
        world.edit({})
        world.wait(wait - 15)
        world.edit({})
        assert world.placement.model != own
        world.wait(15)
        world.edit({})
        assert world.placement.model == own


def test_a_stand_in_whose_work_was_sent_back_keeps_the_turn():
    world = World()
    world.prompt()
    own = world.placement.model
    assert world.outage()
    world.edit({"calc.py": "BUG:add"})
    world.stop()
    world.wait(61)
    world.go_back()
    assert world.placement.model != own


def test_a_cheap_start_is_not_gone_back_to_in_a_turn_with_no_failing_tests():
    world = covered("tolerance: 5")
    cheap = world.session.decision.route
    world.files["calc.py"] = "BUG:add"
    world.prompt("Fix the failing tests.")
    assert world.session.decision.route == cheap and world.outage() and world.outage()
    world.edit({"calc.py": "mended"})
    world.stop()
    for _ in range(2):
        world.wait(61)
        served(world)
        assert world.session.decision.route != cheap


def test_the_effort_of_an_easy_turn_is_not_gone_back_to():
    world = claude(f"strategy: always_frontier, {JUDGED}")
    served(world)
    usual = world.session.decision.route
    world.depth = "lower"
    world.prompt()
    assert world.session.decision.allocation.depth == "lower" and world.outage()
    world.stop()
    world.depth = "baseline"
    world.wait(61)
    served(world)
    assert world.session.decision.route == usual


def test_it_does_not_go_back_once_the_user_has_asked_for_more():
    world = World()
    own = after_a_failover(world)
    world.prompt("shunt top and do it again")
    world.stop()
    world.wait(61)
    world.prompt()
    assert world.placement.model != own


@pytest.mark.parametrize(("prompt_tokens", "stand_in"), [(15_000, "middle"), (17_000, "large")])
def test_a_stand_in_has_room_for_the_prompt(prompt_tokens, stand_in):
    world = World(models=THREE_MODELS.replace("middle: {", "middle: {context_window: 16000, "))
    world.usage = Usage(prompt_tokens, 10)
    world.turn({})
    world.prompt()
    assert world.outage() and world.placement.model.name == stand_in


@pytest.mark.parametrize("seconds", [2.1, 10])
def test_a_rate_limit_of_a_few_seconds_is_waited_out(seconds):
    world = World()
    world.prompt()
    world.rate_limit(seconds)
    assert (world.placement.model.name, world.placement.pause) == ("small", seconds)


def test_rate_limits_rest_a_model_only_once_they_have_lasted_a_minute():
    breaker, model = Breaker(), World().config.pool("anthropic").cheapest
    for now in (0, 1, 2, 40, 1000, 1030):
        breaker.limited(model, now)
        assert not breaker.is_resting(model, now)
    breaker.limited(model, 1065)
    assert breaker.is_resting(model, 1065)
