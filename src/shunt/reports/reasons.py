"""What each reason of a decision or a verdict means, and what to change when it is `none`."""

from shunt.events import DecisionReason

DECISIONS: dict[DecisionReason, str] = {
    "always_cheap": "the strategy always takes the cheapest model",
    "always_frontier": "the strategy always takes the dearest model",
    "cold_start": "too few verdicts existed to choose by, so it took its strategy's starting model",
    "ladder": "this was the rung that the repository's ladder stood on",
    "planned": "of the ladders weighed, the one that starts here had the best balance of chance and cost",
    "explored": "it was picked to learn more about this route, though another looked better so far",
    "reference": "Shunt kept to the route that the agent would use without it",
    "control": "it was drawn to stay on the reference, so that the saving can be measured",
    "neighbours": "it was the cheapest model that did well on similar tasks",
    "escalation": "the same failure kept recurring in this repository, so it started a rung higher",
    "rescue": "the attempt before failed, so the task was handed to this route",
    "failover": "the model before was down, limited, or not available to the account",
    "returned": "a stand-in had served meanwhile, and it went back to its own route",
    "overflow": "the conversation did not fit the context of the model before",
    "manual": "the user chose this model",
    "imported": "it was imported from an outcome matrix",
    "calibration": "`shunt calibrate` tried it on a task from the repository's history",
    "asked": "the user asked for a stronger route",
    "reverted": "the last turn's edits were thrown away, so it moved up a rung",
    "plan_mode": "the agent was planning, which is never served below the reference",
    "depth": "the route was weighed again for this turn's depth",
}

VERDICTS = {
    "proved": "a test that failed on the old code passes now",
    "no_regression": "no test broke, but none shows that the task was done",
    "broke": "a test that passed before fails now",
    "still_failing": "a test that had to pass still fails",
    "tests_weakened": "a test was deleted, skipped or gutted rather than made to pass",
    "undone": "the model took its work back after the tests had failed",
    "not_armed": "no tests could be run for this session",
    "interrupted": "the turn or its test run was interrupted",
    "overlap": "the model's edits could not be told apart from other changes",
    "no_change": "no code changed",
    "timeout": "the tests ran out of time",
    "environment": "the tests could not run",
    "flaky": "a failure did not repeat",
    "expectations_changed": "old tests were edited to expect the new behaviour",
    "red_test_added": "only new tests fail",
    "already_red": "nothing broke, and tests that failed before still fail",
    "broke_earlier": "tests fail that broke before this turn's edits",
    "superseded": "a later turn was tested in its place",
    "left_red": "tests were left failing, as the user may have meant",
    "good": "a person said that it worked",
    "bad": "a person said that it did not work",
    "cleared": "a person took their verdict back",
}

UNBLAMED = "though no model is blamed"
"""Said of tests that passed at the last green run, when a `none` names them."""

ADVICE = {
    "not_armed": "Start Shunt in a git repository with tests, or set --work-dir or router.capture.command.",
    "interrupted": "You can give your own verdict with `shunt flag`.",
    "overlap": "Give each agent its own git worktree, and edit between its turns.",
    "timeout": "Raise router.capture.verify_timeout_seconds, or name a quicker suite in router.capture.command.",
    "environment": "Install what the tests need, or set router.capture.command; `shunt verify` tries it out.",
    "flaky": "Fix the flaky tests, or leave them out with router.capture.command.",
    "expectations_changed": "Only you know whether that was meant: say so with `shunt flag`.",
    "tests_weakened": "Look at `shunt diff`, then give your own verdict with `shunt flag`.",
    "red_test_added": "Give your own verdict with `shunt flag`, or ask the agent to make the tests pass.",
    "already_red": "Fix or skip the tests that were already failing, so that a green suite can give a pass.",
    "broke_earlier": "Fix them, or ask the agent to. Until then no turn can show that nothing broke.",
    "left_red": "If that was not meant, say so with `shunt flag`.",
}

_ADVISED_IN_DETAIL = ("not_armed", "timeout", "environment", "flaky", "expectations_changed", "already_red")


def advice(reason: str, detail: str | None) -> str | None:
    """None where the verdict's own detail already says what to change."""
    return None if detail and reason in _ADVISED_IN_DETAIL else ADVICE.get(reason)
