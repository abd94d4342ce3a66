"""What wins when several things would move a session at once."""

import pytest

from shunt.events import Attempt
from shunt.pool import EFFORTS, Route
from shunt.session.inputs import CloseAsked
from tests.session.test_cache import JUDGED, OPUS, claude, efforts
from tests.session.test_steering import PLAN_MODE, PLAN_MODE_OVER, served, tell
from tests.support.world import DEFAULT_POOL, World

SONNET, HAIKU = "claude-sonnet-5-6", "claude-haiku-5-5"


def route(world):
    return Route(world.placement.model.name, world.placement.effort or world.effort)


def covered(router=""):
    world = claude(", ".join(filter(None, ["exploration: {enabled: false}", router])))
    world.files["calc.py"] = "BUG:add"
    world.turn({"calc.py": "mended"}, "Fix the failing tests.")
    assert world.session.decision.context.covered and route(world) != Route(OPUS, "medium")
    return world


def test_a_revert_after_a_cheap_start_is_not_served_lower_than_no_revert():
    plain, reverted = covered(), covered()
    reverted.was_reverted = True
    assert served(reverted) == served(plain)


def test_a_judge_that_fails_once_does_not_keep_a_cheap_start():
    world = covered(JUDGED)
    world.depth = None
    assert served(world) == served(covered())


def test_up_after_a_cheap_start_serves_what_it_announced():
    world = covered()
    notice = world.prompt("shunt up").instead
    served(world)
    assert str(world.session.decision.route) in notice


@pytest.mark.parametrize(("effort", "cap"), [("max", "xhigh"), ("xhigh", "high")])
def test_a_hard_turn_is_not_served_below_an_ordinary_one(effort, cap):
    world = claude(f"exploration: {{enabled: false}}, tolerance: 0, judge: {{model: cheapest, max_effort: {cap}}}")
    world.effort = effort
    usual, hard = efforts(world, "baseline", "higher")
    assert EFFORTS.index(hard) >= EFFORTS.index(usual)


@pytest.mark.parametrize("strategy", ["always_frontier", "session_cascade"])
def test_a_flag_that_brings_no_rescue_does_not_end_judging(strategy):
    world = claude(f"strategy: {strategy}, {JUDGED}, exploration: {{enabled: false}}, rescue: {{max_models: 1}}")
    world.depth = "lower"
    world.turn({"calc.py": "one"})
    world.turn({"calc.py": "two"}, "shunt bad, try again")
    assert efforts(world, "higher", "higher")[-1] != "low"


def test_a_flag_at_the_top_does_not_pin_the_session_for_good():
    world = World()
    world.turn({"calc.py": "one"})
    world.turn({"calc.py": "two"}, "shunt bad again")
    world.turn({"calc.py": "three"}, "shunt bad again")
    world.turn({"calc.py": "four"}, "shunt bad again")
    world.turn({"calc.py": "five"})
    world.wait(3600)
    world.turn({"calc.py": "six"})
    assert world.session.decision.note and "expired" in world.session.decision.note


def test_top_comes_back_after_a_failover():
    world = World()
    world.prompt("shunt top design it")
    world.outage()
    world.stop()
    world.wait(3600)
    assert served(world) == "large"


def test_top_holds_through_a_change_of_effort():
    world = claude("exploration: {enabled: false}")
    world.model = SONNET
    served(world, "shunt top hello")
    world.effort = "high"
    assert served(world) == OPUS


def test_auto_is_obeyed_together_with_a_change_of_effort():
    world = claude("strategy: price_cascade")
    served(world, "shunt top hello")
    world.effort = "high"
    world.prompt("shunt auto")
    assert served(world) == HAIKU


@pytest.mark.parametrize(("order", "model"), [("auto", "small"), ("top", "large")])
def test_an_order_typed_after_slash_model_is_obeyed(order, model):
    world = World()
    world.model = "large"
    served(world)
    world.model = "middle"
    world.prompt(f"shunt {order}")
    assert served(world) == model


@pytest.mark.parametrize("reminder", [PLAN_MODE, PLAN_MODE_OVER], ids=["entering", "leaving"])
@pytest.mark.parametrize("name", ["middle", "pin/middle"])
def test_slash_model_beside_a_change_of_mode_is_the_users_choice(reminder, name):
    world = World()
    world.model = "large"
    if reminder == PLAN_MODE_OVER:
        tell(world, PLAN_MODE)
    served(world)
    world.model = name
    tell(world, reminder)
    first = served(world)
    if reminder == PLAN_MODE:
        tell(world, PLAN_MODE_OVER)
        served(world)
    world.wait(400)
    assert (first, served(world)) == ("middle", "middle")


def test_slash_model_to_the_model_that_serves_holds_through_a_cold_cache():
    world = World()
    world.model = "large"
    world.turn({"calc.py": "one"})
    world.turn({"calc.py": "two"}, "shunt bad again")
    world.model = "middle"
    assert served(world) == "middle"
    world.wait(400)
    assert served(world) == "middle"


def test_plan_mode_does_not_bring_a_rescuer_down_by_default():
    world = claude("exploration: {enabled: false}")
    world.model, world.effort = SONNET, "high"
    world.turn({"calc.py": "one"})
    world.turn({"calc.py": "two"}, "shunt bad again")
    rescuer = route(world).model
    world.effort = "medium"  # as Codex does for plan mode
    tell(world, PLAN_MODE)
    assert served(world) == rescuer


def test_an_interrupted_rescue_is_not_handed_back_with_the_tests_still_red():
    world = World(interactive=True)
    world.turn({"calc.py": "BUG:add"})
    world.try_again({})
    world.go_back()
    world.edit({"calc.py": "BUG:add, half mended"})
    world.escape()
    world.wait(900)
    world.send(CloseAsked("idle"))
    world.finish_tests()
    assert served(world, "Continue.") == "middle"


def test_work_that_was_interrupted_and_thrown_away_leaves_an_attempt_to_react_to():
    world = World(interactive=True)
    world.prompt()
    world.edit({"calc.py": "one"})
    world.escape()
    world.wait(30)
    world.write({"calc.py": ""})
    world.turn({}, "Try another way.")
    assert [each.files for each in world.events(Attempt)] == [("calc.py",)]


def test_the_turn_after_a_revert_does_not_record_the_last_turns_depth():
    world = claude(f"exploration: {{enabled: false}}, {JUDGED}")
    world.depth = "lower"
    world.turn({"calc.py": "one"})
    world.depth, world.was_reverted = "higher", True
    world.turn({}, "Redesign it all.")
    allocation = world.session.decision.allocation
    assert allocation.depth != "lower"


def test_a_flag_from_another_terminal_rescues_after_a_turn_of_another_depth():
    world = claude(f"strategy: price_cascade, {JUDGED}")
    world.turn({"calc.py": "one"})
    world.depth = "lower"
    world.turn({}, "Which file was that?")
    world.flag(False)
    world.depth = "baseline"
    assert served(world) != HAIKU


@pytest.mark.parametrize("pool", ["default", "own"])
def test_up_from_a_chosen_model_outside_the_pool_does_not_go_down(pool):
    own = "\nmodels: {claude-haiku-5-5: {provider: anthropic}, claude-sonnet-5-6: {provider: anthropic}}"
    world = World("strategy: session_cascade", DEFAULT_POOL + (own if pool == "own" else ""))
    world.model, world.effort = SONNET, "medium"
    served(world)
    world.model = "claude-fable-5-2" if pool == "default" else OPUS
    chosen = served(world)
    notice = world.prompt("shunt up").instead
    assert served(world) == chosen and world.placement.model.name in notice


def test_an_order_sent_again_after_esc_is_one_rung():
    world = World()
    served(world)
    world.prompt("shunt up fix teh bug")
    world.escape()
    world.messages = world.messages[:-2]
    assert served(world, "shunt up fix the bug") == "middle"


def test_bad_after_slash_effort_serves_the_rescuer_that_it_announced():
    world = claude("exploration: {enabled: false}")
    world.model = SONNET
    world.turn({"calc.py": "one"})
    world.effort = "high"
    answer = world.prompt("shunt bad try again")
    assert str(world.session.decision.route) in answer.notice


def opusplan():
    world = World("strategy: price_cascade", DEFAULT_POOL)
    world.model, world.effort = SONNET, "medium"
    return world


def test_opusplan_returns_to_sonnet_when_the_planning_turn_was_stopped_at_once():
    world = opusplan()
    world.turn({"calc.py": "one"})
    world.turn({"calc.py": "two"}, "shunt bad again")
    assert world.placement.model.name == SONNET
    world.model = OPUS
    tell(world, PLAN_MODE)
    world.prompt("Plan it.")
    world.escape()
    world.model = SONNET
    tell(world, PLAN_MODE_OVER)
    assert (served(world), served(world)) == (SONNET, SONNET)


def test_opusplan_plans_on_opus_in_a_session_that_opus_already_served():
    world = opusplan()
    served(world, "shunt top hello")
    world.model = OPUS
    tell(world, PLAN_MODE)
    assert served(world, "shunt auto, plan it") == OPUS


def test_opusplan_plans_at_the_agents_effort_when_the_planner_opened_on_opus_at_low():
    world = World("exploration: {enabled: false}", DEFAULT_POOL)
    world.model, world.effort = SONNET, "high"
    served(world)
    world.model = OPUS
    tell(world, PLAN_MODE)
    first, second = served(world), served(world)
    assert (first, second, world.session.decision.manual) == (OPUS, OPUS, False)


def test_a_session_that_opened_cheap_on_an_easy_prompt_does_not_stay_there_unjudged():
    world = claude(f"exploration: {{enabled: false}}, {JUDGED}")
    assert efforts(world, "lower", None) == ["low", "medium"]


def test_a_hard_covered_turn_does_not_fall_back_to_its_cheap_start_when_the_judge_fails():
    world = claude(f"exploration: {{enabled: false}}, {JUDGED}")
    world.depth = "lower"
    served(world)
    world.write({"calc.py": "BUG:add"})
    world.depth = "higher"
    world.turn({"calc.py": "mended"}, "Fix the failing tests.")
    assert efforts(world, None) == ["medium"]


@pytest.mark.parametrize(
    ("prompt", "depth"),
    [("shunt up again", None), ("Again.", None), ("Again.", "baseline")],
    ids=["up", "revert", "judged revert"],
)
def test_a_step_up_from_an_easy_turns_stand_in_is_within_the_tolerance(prompt, depth):
    world = claude(f"exploration: {{enabled: false}}, {JUDGED}")
    world.depth = "lower"
    world.prompt()
    assert world.outage()
    world.stop()
    world.depth, world.was_reverted = depth, True
    served(world, prompt)
    assert route(world) == Route(OPUS, "medium")
