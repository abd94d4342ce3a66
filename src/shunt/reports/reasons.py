"""What each reason of a decision or a verdict means, and what to change when it is `none`."""

from shunt.events import DecisionReason

DECISIONS: dict[DecisionReason, str] = {
    "always_cheap": "the strategy always takes the cheapest model",
    "always_frontier": "the strategy always takes the most expensive model",
    "cold_start": "there were too few verdicts to go by, so the strategy used its starting model",
    "ladder": "the strategy starts here, allowing for any repeated failures in this repository",
    "planned": "starting here had the best balance of pass rate and cost",
    "explored": "it was picked to learn more about this route, though another looked better so far",
    "reference": "Shunt kept to the route that the agent would use without it",
    "control": "it was picked at random to stay on the agent's own route, to measure the saving",
    "neighbours": "it was the cheapest model that did well on similar tasks",
    "escalation": "the same failure kept coming back in this repository, so it started on a stronger route",
    "rescue": "the previous attempt failed, so the task was handed to this route",
    "failover": "the previous model was down, rate-limited, or not available to the account",
    "returned": "the session went back to its own route after using a fallback",
    "overflow": "the conversation did not fit the previous model's context window",
    "manual": "the user chose this model",
    "imported": "it was imported with `shunt import`",
    "calibration": "`shunt calibrate` tried it on a task from the repository's history",
    "asked": "the user asked for a stronger route",
    "reverted": "the last turn's edits were reverted, so it moved to a stronger route",
    "plan_mode": "the agent was in plan mode, which never gets a weaker route than the agent asks for",
    "depth": "the route was chosen again for how hard this prompt is",
}

VERDICTS = {
    "proved": "a test that failed on the old code passes now",
    "no_regression": "no test broke, but none shows that the task was done",
    "broke": "a test that passed before fails now",
    "still_failing": "a test that had to pass still fails",
    "tests_weakened": "a test was deleted, skipped or weakened rather than made to pass",
    "undone": "the model undid its work after the tests had failed",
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
    "superseded": "it was tested together with a later turn",
    "left_red": "tests were left failing, as the user may have meant",
    "good": "a person said that it worked",
    "bad": "a person said that it did not work",
    "cleared": "a person took their verdict back",
}

LABELS = {
    "broke": "broke a test",
    "still_failing": "tests still fail",
    "tests_weakened": "tests weakened",
    "undone": "work undone",
    "not_armed": "no tests run",
    "overlap": "mixed with other edits",
    "no_change": "no code changed",
    "timeout": "tests timed out",
    "environment": "tests could not run",
    "flaky": "flaky tests",
    "expectations_changed": "old tests edited",
    "red_test_added": "only new tests fail",
    "already_red": "old failures remain",
    "broke_earlier": "tests broke earlier",
    "superseded": "tested with a later turn",
    "left_red": "tests left failing",
    "good": "flagged good",
    "bad": "flagged bad",
    "cleared": "flag cleared",
}
"""A few words that stand beside a result, for the reasons whose codes do not speak for themselves."""

UNBLAMED = "though no model is blamed"
"""Said of tests that passed at the last green run, when a `none` names them."""

ADVICE = {
    "not_armed": "Start Shunt in a git repository with tests, or set --work-dir or router.capture.command.",
    "interrupted": "You can give your own verdict with `shunt flag`.",
    "overlap": "Give each agent its own git worktree, and edit between its turns.",
    "timeout": "Raise router.capture.verify_timeout_seconds, or name a quicker suite in router.capture.command.",
    "environment": "Install what the tests need, or set router.capture.command; check it with `shunt verify`.",
    "flaky": "Fix the flaky tests, or leave them out with router.capture.command.",
    "expectations_changed": "Only you know whether that was meant: say so with `shunt flag`.",
    "tests_weakened": "Look at `shunt diff`, then give your own verdict with `shunt flag`.",
    "red_test_added": "Give your own verdict with `shunt flag`, or ask the agent to make the tests pass.",
    "already_red": "Fix or skip the tests that were already failing, so that later work can pass.",
    "broke_earlier": "Fix them, or ask the agent to. Until then no turn can show that nothing broke.",
    "left_red": "If that was not meant, say so with `shunt flag`.",
}

_ADVISED_IN_DETAIL = ("not_armed", "timeout", "environment", "flaky", "expectations_changed", "already_red")


def advice(reason: str, detail: str | None) -> str | None:
    """None where the verdict's own detail already says what to change."""
    return None if detail and reason in _ADVISED_IN_DETAIL else ADVICE.get(reason)
