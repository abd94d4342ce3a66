"""The geometry of a plot of routes, a share of tasks against cost, in percent of its box."""

from collections.abc import Sequence
from math import ceil, floor, log2
from typing import NamedTuple

from msgspec import Struct

from shunt.pool import Route
from shunt.reports import words
from shunt.reports.calibration import Calibration
from shunt.reports.calibration.text import route_title
from shunt.reports.outlook import Outlook
from shunt.reports.shares import Interval

MAX_STEPS = 5
MARGIN = 0.5
"""In doublings of the cost, so that no dot sits on the plot's edge."""


class Dot(NamedTuple):
    name: str
    colour: int
    cost: Interval | None
    """A multiple of the reference's."""
    share: Interval
    is_ringed: bool = False


class Point(Struct):
    name: str
    number: int
    """The route's row in the table, from 0."""
    colour: int
    left: Interval
    top: Interval
    is_ringed: bool


class Scatter(Struct):
    points: list[Point]
    ticks: list[tuple[str, float]]
    """Each one's label and its distance from the left."""


def calibration_plot(report: Calibration) -> Scatter | None:
    """Cost is against the reference's on the same tasks."""
    costs = {report.reference: Interval(1, 1, 1)}
    for name, result in report.routes.items():
        if (compared := result.against_reference) and (ratio := compared.cost_ratio):
            costs[name] = compared.cost_ratio_interval or Interval(ratio, ratio, ratio)
    return _plot(
        [
            Dot(route_title(report, name), number, costs.get(name), result.solved_share)
            for number, (name, result) in enumerate(report.routes.items())
        ]
    )


def estimates_plot(outlook: Outlook) -> Scatter | None:
    """The routes of one model share a colour."""
    models, dots = list(dict.fromkeys(each.model for each in outlook.estimates)), []
    for each in outlook.estimates:
        cost = Interval(each.cost_ratio, each.cost_ratio, each.cost_ratio) if each.cost_ratio else None
        chance = Interval(each.chance, each.chance_low, each.chance_high)
        name = words.route(Route(each.model, each.effort))
        dots.append(Dot(name, models.index(each.model), cost, chance, outlook.opens_on(each)))
    return _plot(dots)


def _plot(dots: Sequence[Dot]) -> Scatter | None:
    """Cost is on a logarithmic scale, which has no place for a free route. None with nothing to compare."""
    costs = [dot.cost for dot in dots if dot.cost]
    if len(costs) < 2:
        return None
    lowest = log2(min(each.low for each in costs)) - MARGIN
    highest = log2(max(each.high for each in costs)) + MARGIN
    step = ceil((highest - lowest) / MAX_STEPS)
    powers = range(ceil(lowest / step) * step, floor(highest) + 1, step)

    def left(ratio: float) -> float:
        return 100 * (log2(ratio) - lowest) / (highest - lowest)

    points = []
    for number, (name, colour, cost, share, is_ringed) in enumerate(dots):
        if cost:
            lefts = map(left, (cost.value, cost.low, cost.high))
            tops = (100 * (1 - each) for each in (share.value, share.low, share.high))
            points.append(Point(name, number, colour, Interval(*lefts), Interval(*tops), is_ringed))
    return Scatter(points, [(_label(power), left(2.0**power)) for power in powers])


def _label(power: int) -> str:
    return f"1/{2**-power:,}" if power < 0 else f"{2**power:,}"
