"""What Shunt says to the model and to the user inside a session, and the verdicts that need no test run."""

from collections.abc import Sequence

from shunt.listing import first_few
from shunt.pool import Route
from shunt.redact import redact
from shunt.verify.assessment import Assessment

TESTS_NAMED = 10

NO_CHANGE = Assessment("none", "no_change", detail="The agent changed no code.")
UNFINISHED = Assessment("none", "interrupted", detail="The turn was cut short before the agent finished it.")
START_UNSEEN = Assessment("none", "interrupted", detail="Shunt was not watching when this turn began.")
ENTERED = Assessment("none", "interrupted", detail="The agent moved to another worktree during this turn.")
SUPERSEDED = Assessment("none", "superseded", detail="A later turn ended before this turn's tests finished.")
UNSEEN = Assessment(
    "none", "environment", detail="No snapshot could be taken. Read the cause in Shunt's log, or run `shunt verify`."
)
ELSEWHERE = Assessment(
    "none", "overlap", detail="The agent works in another folder. Start Shunt there, or name it with --work-dir."
)
TWO_ROUTES = Assessment("none", "overlap", detail="Two routes made these edits, so the result counts for neither.")
OTHERS_MATTERED = Assessment("none", "overlap", detail="Somebody else's edits during the turn changed the result.")
BROKE_EARLIER = Assessment("none", "broke_earlier", detail="Tests fail that broke before this turn's edits.")
UNDONE = Assessment("fail", "undone", detail="The model undid all of its work after the tests had failed.")
UNDONE_LATER = Assessment("none", "undone", detail="This turn undid the work that had failed.")
REPAIRED = Assessment("pass", "no_regression", detail="The tests that had just broken pass again.")
RED_ON_PURPOSE = "Tests broke, and the prompt allowed for that."

MARKED_BAD = (
    "With `shunt bad`, the user has judged the work of the last turn to be wrong. It is not a command to run. "
    "Check that work against their request, and put it right."
)
NOT_A_COMMAND = (
    "`shunt {word}` was meant for Shunt, the router. It is not a command to run; answer the rest of the prompt."
)
HANDED_BACK = "Shunt chooses the route from the next turn on."
AUTO_NOTE = "Chosen again, because you typed `shunt auto`."
COMPACTED_NOTE = "Chosen again, because the conversation was compacted."
EXPIRED_NOTE = "Chosen again, because the cache had expired."
EFFORT_NOTE = "You changed the effort."
PLANNED_NOTE = "The agent asked for it as plan mode ended."
STILL_RUNNING = "Shunt: the tests are still running. A failure will come with your next prompt."

_FINDINGS = {
    "broke": "These passed before this turn and fail now",
    "still_failing": "These must pass and still fail",
    "tests_weakened": "These must pass, but were deleted, skipped or weakened",
    "undone": "All of the work on this task was taken back, so it is still to do. The earlier try broke these",
}
_FIX = "Fix the cause. Do not delete, skip or weaken a test."
_IF_YOURS = (
    "If your work caused that and the user did not mean it, fix the cause, and do not delete, skip or weaken a test. "
    "Otherwise change nothing, and tell the user."
)


def not_armed(why: str) -> Assessment:
    return Assessment("none", "not_armed", detail=why)


def disputed(path: str) -> Assessment:
    return Assessment("none", "overlap", detail=f"Shunt cannot tell the agent's edits from other changes in {path!r}.")


def going_up(word: str, route: Route | None, current: Route | None) -> str:
    """`route` is None until the session has had a request."""
    if route is None:
        said = "the strongest route takes over" if word == "top" else "a stronger route takes over"
    else:
        said = f"{route} is the strongest route, and stays" if route == current else f"{route} takes over"
    return f"Shunt: {said}, until you type `shunt auto`."


def offer_up(route: Route, reference: Route) -> str:
    return (
        f"Shunt: the last turn ran on {route}, which is weaker than your {reference}. "
        "Type `shunt up` for a stronger route."
    )


def send_back(failure: Assessment) -> str:
    return _listing(f"Shunt ran the repository's tests and checks. {_finding(failure)}", failure, _FIX)


def hand_over(failure: Assessment, route: str) -> str:
    opening = f"Shunt has handed this task to {route}, because the work so far failed. Review that work first."
    return _listing(f"{opening} {_finding(failure)}", failure, _FIX)


def unblamed(breakage: Assessment) -> str:
    return _listing(
        "Shunt ran the repository's tests and checks. These passed earlier and fail now", breakage, _IF_YOURS
    )


def red(breakage: Assessment) -> str:
    if breakage.reason == "undone":
        return "the work was undone, so the task is not done"
    return f"failing now: {_listed(breakage.broke or breakage.failing, ', ', 3)}"


def untested(verdict: Assessment) -> str:
    return f"No test ran these changed lines: {_listed(verdict.untested, ', ', 3)}."


def _finding(failure: Assessment) -> str:
    return _FINDINGS.get(failure.reason, "These fail")


def _listing(opening: str, found: Assessment, ask: str) -> str:
    tests = _listed(found.broke or found.failing, "\n- ", TESTS_NAMED)
    output = found.excerpt and f"Their output, cut short:\n{found.excerpt}"
    return "\n\n".join(filter(None, [f"{opening}:\n- {tests}", output, ask]))


def _listed(tests: Sequence[str], separator: str, most: int) -> str:
    return redact(separator.join(test[:200] for test in first_few(tests, most)))
