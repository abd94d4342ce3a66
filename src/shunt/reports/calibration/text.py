"""A calibration in plain words. The command and the dashboard share them."""

import textwrap
from collections.abc import Iterator

from shunt.reports import words
from shunt.reports.calibration.effect import Effect
from shunt.reports.calibration.report import Calibration, Comparison, RouteResult
from shunt.reports.shares import Interval

HEADINGS = ("Route", "Solved", "Share", "Cost", "Per solved task")
METHOD = (
    "Ranges are 95% intervals. A comparison uses only the tasks that both routes ran, so it is fairer than comparing "
    "their totals. A route that was stopped early may look a little worse than it is."
)
_FEWEST_TO_EXTRAPOLATE = 5


def calibration_lines(report: Calibration) -> list[str]:
    lines = [f"Calibration of {title(report)}: {words.count(report.tasks, 'task')}"]
    if report.routes:
        rows = [(route_title(report, name), *cells(result)) for name, result in report.routes.items()]
        lines += ["", *words.columns([[heading.upper() for heading in HEADINGS], *rows])]
    for paragraph in [*findings(report), *closing_notes(report), *([METHOD] if report.routes else [])]:
        lines += ["", *textwrap.wrap(paragraph, 100, break_on_hyphens=False, break_long_words=False)]
    return lines


def title(report: Calibration) -> str:
    return f"{words.repository_name(report.repository)} with {report.agent}"


def route_title(report: Calibration, name: str) -> str:
    return f"{name} (reference)" if name == report.reference else name


def cells(result: RouteResult) -> tuple[str, ...]:
    share = result.solved_share
    return (
        f"{result.solved} of {result.tried}",
        f"{words.percent(share.value)} ({words.percent(share.low)} to {words.percent(share.high)})",
        words.dollars(result.cost_usd),
        words.dollars(result.cost_per_solved_usd) if result.solved else "none solved",
    )


def findings(report: Calibration) -> Iterator[str]:
    if not report.routes:
        yield "No run has been graded yet."
    elif report.reference not in report.routes:
        yield "The reference has no graded run yet, so there is nothing to compare with."
    else:
        for name, result in report.routes.items():
            if compared := result.against_reference:
                yield " ".join([*_solved(name, compared), *_cost(compared)])
            elif name != report.reference:
                yield f"{name} ran none of the reference's tasks, so the two cannot be compared."
    if report.effect:
        yield " ".join(_effect(report.effect))


def closing_notes(report: Calibration) -> Iterator[str]:
    if recall := report.recall_interval:
        yield (
            f"Recall: Shunt's everyday checks would have caught {report.caught} of the "
            f"{words.count(report.failures, 'failed run')}, or {words.percent(recall.value)} "
            f"({words.percent(recall.low)} to {words.percent(recall.high)})."
        ) + (
            f" From this and what it knew before, Shunt now assumes {words.percent(report.effect.recall)}."
            if report.effect
            else ""
        )
    elif report.routes:
        yield "Recall: no run failed, so there is no measure of how many failures the tests catch."
    spend = report.spend
    ungraded = spend.known_usd - sum(each.cost_usd or 0 for each in report.tries)
    total = f"Total cost: {words.cost(spend.known_usd, spend.unknown_calls, spend.subscription_usd)}."
    if report.cost_usd is not None and round(ungraded, 6) > 0:
        total += f" Of that, {words.dollars(ungraded)} went on task statements, and on runs cut short or repeated."
    yield total


def _effect(effect: Effect) -> Iterator[str]:
    now, before, plain = map(words.route_name, (effect.opens_on, effect.opened_on, effect.opens_without_rescue_on))
    if now == before:
        yield f"Sessions here still start on {now}, as they would without these results ({effect.strategy})."
    else:
        yield f"Sessions here now start on {now}. Without these results they would start on {before}."
    if plain != now:
        yield f"Where failed work cannot be rescued, as under `shunt start`, they start on {plain}."
    if effect.note:
        yield effect.note
    yield "A session may still start elsewhere: to try a route, to measure the saving, or after repeated failures."


def _solved(name: str, compared: Comparison) -> Iterator[str]:
    found, tasks = compared.solved_difference, words.count(compared.tasks, "task")
    points = f"{_points(found.value)} points ({_points(found.low)} to {_points(found.high)})"
    if compared.gap and compared.tasks_needed:
        yield f"{name}: {tasks} cannot tell it apart from the reference. Its pass rate differs by {points}."
        if compared.tasks >= _FEWEST_TO_EXTRAPOLATE:
            needed = _roughly(compared.tasks_needed)
            yield f"About {needed:,} tasks would show a gap of {100 * compared.gap:.0f} points."
    else:
        yield f"{name} did {compared.finding} than the reference on the same {tasks}, by {points}."


def _cost(compared: Comparison) -> Iterator[str]:
    if compared.cost_ratio_interval:
        per_solved = compared.cost_per_solved_ratio
        rest = f", and {_times(per_solved)} per solved task" if per_solved else ""
        yield f"It cost {_times(compared.cost_ratio_interval)} as much{rest}."
    elif compared.cost_ratio:
        yield f"It cost {words.ratio(compared.cost_ratio)} times as much, on too few tasks for an interval."
    else:
        yield "Their costs cannot be compared, since some are unknown or zero."
    if compared.cost_ratio and (unknown := compared.tasks - compared.cost_tasks):
        yield f"That leaves out {words.count(unknown, 'task')} on which a call's cost is unknown."


def _points(share: float) -> str:
    return f"{round(100 * share):+}" if round(100 * share) else "0"


def _times(found: Interval) -> str:
    return f"{words.ratio(found.value)} times ({words.ratio(found.low)} to {words.ratio(found.high)})"


def _roughly(number: int) -> int:
    """Rounded up."""
    step = 10 if number > 20 else 1
    return -(-number // step) * step
