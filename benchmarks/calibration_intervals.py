"""How often the calibration report's 95% intervals hold the truth, on simulated tasks.

Run it from the checkout: python -m benchmarks.calibration_intervals
"""

import math
import random
from collections import defaultdict
from itertools import product
from statistics import NormalDist, fmean

import click

from shunt.reports.calibration import intervals
from shunt.reports.calibration.intervals import Pairs
from shunt.reports.shares import share
from shunt.routing.paired import is_clearly_out

SIZES = (5, 10, 20, 30)
CHANCES = ((0.5, 0.5), (0.7, 0.7), (0.6, 0.8), (0.3, 0.8), (0.05, 0.1), (0.9, 0.98), (0.99, 0.99), (0.1, 0.9))
"""The route's and the reference's."""
LIKENESS = (0.3, 0.8)
"""The correlation between how hard the two find a task."""
TASK_SIGMA, RUN_SIGMA = 1.0, 0.5
"""Of a cost's logarithm: between tasks, where the harder are dearer, and between runs of one task."""
CHEAPER, FAILURE_FACTOR = 0.3, 1.5
TOLERANCE = 2
NORMAL = NormalDist()


def draw(rng, size, chances, likeness):
    """For each task, whether the route and the reference solved it, and what each paid."""
    limits = [NORMAL.inv_cdf(chance) for chance in chances]
    solved, costs = [], []
    for _ in range(size):
        hardness = rng.gauss()
        both = [math.sqrt(likeness) * hardness + math.sqrt(1 - likeness) * rng.gauss() < limit for limit in limits]
        scale = math.exp(TASK_SIGMA * (0.6 * hardness + 0.8 * rng.gauss()))
        own, other = (scale * rng.lognormvariate(0, RUN_SIGMA) * (1 if each else FAILURE_FACTOR) for each in both)
        solved.append(tuple(both))
        costs.append((CHEAPER * own, other))
    return solved, costs


def true_cost_ratio(chances, likeness):
    """Weighting tasks by their cost shifts their hardness up, and so raises the chance of a failure."""
    shift = 0.6 * TASK_SIGMA * math.sqrt(likeness)
    own, other = (1 + (FAILURE_FACTOR - 1) * NORMAL.cdf(shift - NORMAL.inv_cdf(chance)) for chance in chances)
    return CHEAPER * own / other


def coverage(size, chances, likeness, trials, stop_early=False):
    """For each interval, the share of the trials in which it held the truth. One that is not given cannot miss."""
    rng, (own, other) = random.Random(0), chances
    ratio, held = true_cost_ratio(chances, likeness), defaultdict(list)
    for _ in range(trials):
        solved, costs = draw(rng, size, chances, likeness)
        stops = (tried for tried in range(1, size) if stop_early and is_clearly_out(solved[:tried], TOLERANCE))
        tried = next(stops, size)
        solved, costs = solved[:tried], costs[:tried]
        pairs, cost = Pairs.of(solved), intervals.cost_ratio(costs)
        per_solved = cost and intervals.cost_per_solved_ratio(cost, pairs)
        held["share"].append(share((pairs.both + pairs.only_route) / tried, tried).holds(own))
        held["difference"].append(intervals.difference(pairs).holds(own - other))
        held["cost"].append(not cost or cost.holds(ratio))
        held["per solved"].append(not per_solved or per_solved.holds(ratio * other / own))
    return {name: fmean(each) for name, each in held.items()}


@click.command()
@click.option("--trials", default=1000, show_default=True)
def main(trials):
    print("Share of intervals that held the truth: the mean over the settings, and the worst")
    for size, stop_early in [*((size, False) for size in SIZES), (SIZES[-1], True)]:
        found = [coverage(size, *setting, trials, stop_early) for setting in product(CHANCES, LIKENESS)]
        shares = {name: [each[name] for each in found] for name in found[0]}
        cells = [f"{name} {fmean(each):.1%}, {min(each):.1%}" for name, each in shares.items()]
        print(f"{size:>2} tasks{', stopped early' * stop_early}:", "; ".join(cells))


if __name__ == "__main__":
    main()
