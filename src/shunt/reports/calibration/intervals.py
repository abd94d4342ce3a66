"""95% intervals that hold on a handful of tasks. `python -m benchmarks.calibration_intervals` checks them."""

import math
from collections.abc import Sequence
from statistics import pvariance, variance
from typing import NamedTuple

from shunt.reports.shares import Z_95, Interval

MIN_COST_TASKS = 5
"""Fewer say too little of how costs spread."""
_Z_POWER = 0.84
"""For a four in five chance of showing a gap that is there."""


class Pairs(NamedTuple):
    """Tasks that a route and the reference both met, counted by who solved them."""

    both: int
    only_route: int
    only_reference: int
    neither: int

    @classmethod
    def of(cls, solved: Sequence[tuple[bool, bool]]) -> "Pairs":
        return cls(*map(solved.count, [(True, True), (True, False), (False, True), (False, False)]))


def difference(pairs: Pairs) -> Interval:
    """The route's solved share less the reference's, by Bonett and Price (2012).

    It adds one task to each kind of disagreement, so that it keeps its width when the two never differ.
    """
    size, lead = sum(pairs) + 2, pairs.only_route - pairs.only_reference
    middle = lead / size
    reach = Z_95 * math.sqrt((_disagreement(pairs) - middle**2) / size)
    return Interval(lead / sum(pairs), max(-1.0, middle - reach), min(1.0, middle + reach))


def tasks_to_show(gap: float, pairs: Pairs) -> int:
    """About how many would show so large a difference, if the two go on disagreeing as often. By Connor (1987)."""
    disagreement = max(_disagreement(pairs), gap)
    return math.ceil((Z_95 * math.sqrt(disagreement) + _Z_POWER * math.sqrt(disagreement - gap**2)) ** 2 / gap**2)


def ratio_of_sums(costs: Sequence[tuple[float, float]]) -> float:
    """0 when either is."""
    own, reference = map(math.fsum, zip(*costs, strict=True))
    return own / reference if reference else 0.0


def cost_ratio(costs: Sequence[tuple[float, float]]) -> Interval | None:
    """The route's cost over the reference's, on the same tasks. None on too few, or if either cost next to nothing."""
    logs = [math.log(own / reference) for own, reference in costs if own > 0 and reference > 0]
    if len(costs) < MIN_COST_TASKS or len(logs) < 2:
        return None
    size, ratio = len(costs), ratio_of_sums(costs)
    without = [math.log(ratio_of_sums([*costs[:left_out], *costs[left_out + 1 :]])) for left_out in range(size)]
    # The jackknife alone is too narrow when the few dear tasks happen to agree, so all of the tasks' spread is a floor.
    weights = max(math.fsum(usd**2 for usd in side) / math.fsum(side) ** 2 for side in zip(*costs, strict=True))
    reach = _student(size - 1) * math.sqrt(max((size - 1) * pvariance(without), weights * variance(logs)))
    return Interval(ratio, ratio * math.exp(-reach), ratio * math.exp(reach))


def cost_per_solved_ratio(cost: Interval, pairs: Pairs) -> Interval | None:
    """The ratio of costs over the ratio of solved tasks. None unless both solved one.

    The second ratio's error is by Bonett and Price (2006). The two errors add in squares, on the logarithm.
    """
    solved, reference_solved = pairs.both + pairs.only_route, pairs.both + pairs.only_reference
    if not solved or not reference_solved:
        return None
    spread = (pairs.only_route + pairs.only_reference + 2) / ((solved + 1) * (reference_solved + 1))
    reach = math.hypot(math.log(cost.high / cost.value), Z_95 * math.sqrt(spread))
    ratio = cost.value * reference_solved / solved
    return Interval(ratio, ratio * math.exp(-reach), ratio * math.exp(reach))


def _disagreement(pairs: Pairs) -> float:
    return (pairs.only_route + pairs.only_reference + 2) / (sum(pairs) + 2)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion. From four degrees of freedom it is within 0.01."""
    return Z_95 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
