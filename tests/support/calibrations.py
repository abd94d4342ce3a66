"""Builders of the events that `shunt calibrate` writes."""

from itertools import count

from shunt.events import CALIBRATION_PREFIX, Context, Grade
from shunt.pool import Route
from tests.support import ledgers
from tests.support.ledgers import NOW, REPOSITORY

LARGE = Route("large")
_numbers = count()


def run(task, route, solved, cost_usd=0.01, *, reference=LARGE, statement="a", caught=False, sent=None, **opening):
    """With `solved` None, the run was cut short."""
    name = f"{CALIBRATION_PREFIX}{next(_numbers):08x}"
    route = Route(route) if isinstance(route, str) else route
    verdict, reason = ("fail", "broke") if caught else ("pass", "no_regression")
    graded = {"task": f"commit{task}", "statement": statement, "solved": solved, "verdict": verdict, "reason": reason}
    opening = {"repository": REPOSITORY, "worktree": None, "branch": None} | opening
    chosen = {"route": route, "reason": "calibration", "reference": reference, "propensity": None}
    return [
        ledgers.opened(name, **opening),
        ledgers.decision(name, context=Context("claude", opening["repository"], armed=True), **chosen),
        ledgers.call(name, route.model, cost_usd=cost_usd, effort=sent or route.effort),
        *([] if solved is None else [Grade(session_id=name, at=NOW, decision_id=f"{name}-d1", **graded)]),
        ledgers.closed(name),
    ]


def runs(route, solved, cost_usd=0.01, **options):
    """`solved` has a 1 or a 0 for each task."""
    return [event for task, mark in enumerate(solved) for event in run(task, route, mark == "1", cost_usd, **options)]
