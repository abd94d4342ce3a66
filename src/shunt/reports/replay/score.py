"""Sums up a policy's passes over a matrix."""

from collections.abc import Iterable
from math import sqrt
from statistics import fmean

from msgspec import Struct

from shunt.reports.replay.episode import Finished

Z_95 = 1.96


class Score(Struct, frozen=True):
    """Means over task orders. The 95% intervals are for another draw of as many tasks."""

    pass_rate: float
    cost_usd: float
    attempts: float
    """Like the cost, a total over all tasks."""
    pass_rate_interval: tuple[float, float]
    cost_usd_interval: tuple[float, float]
    cost_per_solved_usd: float | None


def score(finished: Iterable[Finished]) -> Score:
    """Takes every task once for each order."""
    costs: dict[str, float] = {}
    runs = solved = attempts = 0
    for each in finished:
        costs[each.task.id] = costs.get(each.task.id, 0.0) + each.cost_usd
        runs, solved, attempts = runs + 1, solved + each.solved, attempts + each.attempts
    orders = runs / len(costs)
    spent = sum(costs.values())
    mean = fmean(costs.values())
    reach = Z_95 * sqrt(sum((cost - mean) ** 2 for cost in costs.values()))
    return Score(
        pass_rate=solved / runs,
        cost_usd=spent / orders,
        attempts=attempts / orders,
        pass_rate_interval=_wilson(solved / runs, len(costs)),
        cost_usd_interval=(max(0.0, spent - reach) / orders, (spent + reach) / orders),
        cost_per_solved_usd=spent / solved if solved else None,
    )


def _wilson(rate: float, tasks: int) -> tuple[float, float]:
    pull = Z_95**2 / tasks
    middle = (rate + pull / 2) / (1 + pull)
    reach = Z_95 * sqrt((rate * (1 - rate) + pull / 4) / tasks) / (1 + pull)
    return max(0.0, min(rate, middle - reach)), min(1.0, max(rate, middle + reach))
