import pytest

from shunt.attempts import Attempts
from shunt.events import Decision, Verdict
from shunt.session.prompts import asks_for_red_tests
from tests.support.world import World

BREAK, MENDED = {"calc.py": "BUG:add"}, {"calc.py": "tidy"}


def test_undoing_all_the_work_leaves_the_fail_and_the_next_rung_takes_over():
    world = World()
    world.turn(BREAK)
    assert "middle" in world.try_again({"calc.py": ""}).block
    assert "pass" in world.try_again(MENDED).notice
    assert world.story == [("small", "fail", "broke"), ("small", "fail", "undone"), ("middle", "pass", "no_regression")]
    assert [outcome.result for outcome in Attempts.of(world.ledger).outcomes] == ["failed", "nothing_broke"]


@pytest.mark.parametrize("interactive", [True, False])
def test_saying_that_all_tests_pass_is_rescued(interactive):
    world = World(interactive=interactive)
    world.turn(BREAK)
    assert "middle takes over" in world.try_again({}).notice


def test_a_model_that_only_says_that_the_tests_pass_is_never_told_that_it_may_change_nothing():
    world = World(interactive=True)
    answers = [world.turn(BREAK), world.try_again({}), world.try_again({})]
    assert "pass" in world.try_again(MENDED).notice
    assert ["change nothing" in answer.block for answer in answers] == [False, False, False]
    assert [step[:2] for step in world.story] == [("small", "fail")] * 2 + [("middle", "fail"), ("middle", "pass")]


@pytest.mark.parametrize(
    ("router", "why"),
    [("strategy: price_cascade, rescue: {max_models: 1}", "max_models"), ("strategy: always_frontier", "top model")],
)
def test_a_session_that_cannot_move_gets_the_feedback_once_and_the_user_is_told_why(router, why):
    world = World(router)
    assert world.turn(BREAK).block
    answer = world.try_again({})
    assert (answer.block, why in answer.notice, len(world.events(Decision))) == (None, True, 1)


def test_a_spent_budget_ends_the_turn_without_a_send_back():
    world = World("strategy: price_cascade, budget: {max_session_usd: 1}")
    world.prompt()
    world.edit(BREAK)
    world.cost_usd = 1
    answer = world.stop()
    assert (answer.block, "budget" in answer.notice) == (None, True)


@pytest.mark.parametrize(
    "prompt", ["Change the API. Don't worry about the tests.", "Make add multiply, and leave the tests failing."]
)
def test_tests_that_the_user_wants_red_are_told_of_and_not_rescued(prompt):
    world = World(interactive=True)
    assert "change nothing" in world.turn(BREAK, prompt).block
    answer = world.try_again({})
    assert (answer.block, "add" in answer.notice) == (None, True)
    assert (world.story, len(world.events(Decision))) == ([("small", "none", "left_red")], 1)


@pytest.mark.parametrize(
    ("prompt", "wanted"),
    [
        ("Rename add, and leave the tests failing for now", True),
        ("Break add() on purpose, to see CI go red", True),
        ("It's fine if some tests break.", True),
        ("Change the format; I'll update the specs myself", True),
        ("Don't leave any tests failing.", False),
        ("Do not let the test suite break", False),
        ("Make sure no tests fail.", False),
        ("Add it, and let me know if any tests fail.", False),
        ("Don't fix the tests, fix the code.", False),
        ("Keep the tests green and don't break anything.", False),
        ("No tests should break.", False),
        ("OK, the tests are failing, please fix them.", False),
        ("It is not ok if the tests fail", False),
        ("Make the failing tests pass", False),
        ("Keep the tests green. The old parser is broken.", False),
    ],
)
def test_what_counts_as_asking_for_red_tests(prompt, wanted):
    assert asks_for_red_tests(prompt) == wanted


@pytest.mark.parametrize("task", ["subagent", "workflow", "teammate"])
def test_nothing_is_verified_while_a_background_model_is_at_work(task):
    world = World()
    world.prompt()
    world.edit(BREAK)
    assert world.stop(task).block is None
    world.wait(60)
    assert (world.runs, world.running) == (0, None)
    world.ask("<task-notification>")
    world.edit(MENDED)
    world.stop()
    assert world.story == [("small", "pass", "no_regression")]


@pytest.mark.parametrize(("meanwhile", "is_told"), [({}, True), ({"calc.py": ""}, False)])
def test_a_slow_failure_comes_with_the_next_prompt_unless_the_tree_has_moved_on(meanwhile, is_told):
    world = World(interactive=True)
    world.suite_is_slow = True
    world.turn(BREAK)
    world.wait(61)
    world.finish_tests()
    world.write(meanwhile)
    assert ("add" in (world.prompt().context or "")) == is_told


def test_a_failure_that_comes_during_the_next_turn_is_told_at_its_end():
    world = World(interactive=True)
    world.suite_is_slow = True
    world.turn(BREAK)
    world.wait(61)
    assert "still running" in world.stop_answer.notice
    world.prompt("What is add for?")
    world.finish_tests()
    assert "add" in world.stop().block
    assert world.story == [("small", "fail", "broke"), ("small", "none", "no_change")]


@pytest.mark.parametrize(("between", "reason"), [({}, "broke"), ({"notes.py": "mine"}, "broke_earlier")])
def test_a_newer_tree_cancels_a_stale_run_and_its_break_is_still_told(between, reason):
    world = World(interactive=True)
    world.suite_is_slow = True
    world.turn(BREAK)
    world.wait(61)
    world.write(between)
    world.turn({"other.py": "2"})
    assert world.stopped_runs == 1
    world.finish_tests()
    assert [each.reason for each in world.events(Verdict)] == ["superseded", reason]
    assert "add" in world.stop_answer.block


def test_a_stop_hook_that_the_user_breaks_off_is_let_go_at_the_next_prompt():
    world = World()
    world.suite_is_slow = True
    assert world.turn(BREAK) is None
    world.prompt()
    assert world.stop_answer.block is None


def test_a_flag_on_a_session_that_is_resumed_rescues_its_first_request():
    world = World()
    world.turn(MENDED)
    world.close()
    world.start_process()
    assert "as bad" in world.prompt("shunt bad: wrong file").notice
    assert (world.placement.model.name, world.placement.reason) == ("middle", "rescue")


def test_a_teammate_that_only_idles_does_not_put_off_the_verdict_for_ever():
    world = World()
    world.prompt()
    world.edit(BREAK)
    world.stop("teammate")
    world.wait(150)
    world.finish_tests()
    assert world.story == [("small", "fail", "broke")]
    assert "add" in world.prompt().context


def test_the_user_is_told_of_changed_lines_that_no_test_ran():
    world = World()
    world.untested = ("calc.py:12-14",)
    answer = world.turn(MENDED)
    assert (answer.block, "calc.py:12-14" in answer.notice) == (None, True)
