"""Replays session_cascade over random pools of four models that it was not tuned on.

python benchmarks/routing.py MATRIX [--pools N] [--recall R ...] [--worth W]
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from math import comb, sqrt
from pathlib import Path
from random import Random
from statistics import fmean, stdev

from shunt.reports.replay.compare import Comparison, compare
from shunt.reports.replay.matrix import Matrix, read_matrix
from shunt.reports.replay.score import Score
from shunt.routing.settings import RoutingSettings

POOL_SIZE = 4
POOLS_PER_DRAW = 24
DRAWS = 10_000
TARGETS = {1.0: 0.0, 0.7: -1.0}
"""By recall, the points to stay above, at no more than TARGET_COST percent of always_frontier's cost."""
TARGET_COST = 60
TUNING_DRAWS = 600
"""The planner's constants were chosen on the first draws of this generator, from swebench-openhands."""


def held_out_pools(matrix: Matrix) -> Iterator[Matrix]:
    rng, names = Random(1), [model.name for model in matrix.pool.models]
    seen = {frozenset(rng.sample(names, POOL_SIZE)) for _ in range(TUNING_DRAWS)}
    while len(seen) < comb(len(names), POOL_SIZE):
        drawn = rng.sample(names, POOL_SIZE)
        if frozenset(drawn) not in seen:
            seen.add(frozenset(drawn))
            yield matrix.of_models(drawn)


def rows(found: Comparison) -> dict[str, Score]:
    return found.policies | {"best single model": found.models[found.best_single_model]}


def against_frontier(found: Comparison, policy: str = "session_cascade") -> tuple[float, float]:
    """Points of pass rate gained, and the cost as a percentage."""
    own, frontier = rows(found)[policy], found.policies["always_frontier"]
    return 100 * (own.pass_rate - frontier.pass_rate), 100 * own.cost_usd / frontier.cost_usd


def with_margin(values: tuple[float, ...]) -> str:
    return f"{fmean(values):5.1f} ± {1.96 * stdev(values) / sqrt(len(values)):.1f}"


def share_on_target(results: list[tuple[float, float]], least_gain: float) -> float:
    """How often the means over a few of these pools, drawn with replacement, meet the target."""
    rng = Random(0)
    draws = (map(fmean, zip(*rng.choices(results, k=POOLS_PER_DRAW), strict=True)) for _ in range(DRAWS))
    return fmean(gain > least_gain and cost <= TARGET_COST for gain, cost in draws)


def report(comparisons: list[Comparison]) -> None:
    frontier_cost = sum(each.policies["always_frontier"].cost_usd for each in comparisons)
    print(f"{'':20}{'pass rate':>10}{'points gained':>15}{'mean cost %':>14}{'total cost %':>14}")
    for policy in rows(comparisons[0]):
        gains, shares = zip(*(against_frontier(each, policy) for each in comparisons), strict=True)
        rate = fmean(rows(each)[policy].pass_rate for each in comparisons)
        total = 100 * sum(rows(each)[policy].cost_usd for each in comparisons) / frontier_cost
        print(f"{policy:20}{rate:10.1%}{with_margin(gains):>15}{with_margin(shares):>14}{total:14.1f}")
    results = [against_frontier(each) for each in comparisons]
    if (least_gain := TARGETS.get(comparisons[0].recall)) is not None:
        print(f"Draws of {POOLS_PER_DRAW} pools that meet the target: {share_on_target(results, least_gain):.0%}")
    print(f"Pools where session_cascade is over a point below always_frontier: {sum(g < -1 for g, _ in results)}")
    print(f"Pools where it costs more: {sum(share > 100 for _, share in results)}")
    print(f"Pools where it both passes less and costs more: {sum(g < 0 and share > 100 for g, share in results)}")
    by_gain = sorted(comparisons, key=against_frontier)
    by_cost = sorted(comparisons, key=lambda each: -against_frontier(each)[1])
    for each in (*by_gain[:3], *by_cost[:2]):
        print("  {:+.1f} points at {:.0f}%: {}".format(*against_frontier(each), ", ".join(each.models)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrix", type=Path)
    parser.add_argument("--pools", type=int, default=240)
    parser.add_argument("--recall", type=float, nargs="+", default=[1.0, 0.7, 0.4])
    parser.add_argument("--worth", type=float, default=RoutingSettings().worth)
    arguments = parser.parse_args()
    pools = list(islice(held_out_pools(read_matrix(arguments.matrix)), arguments.pools))
    if len(pools) < 2:
        parser.error("this needs at least two held-out pools; with few models, use `shunt replay`")
    settings = RoutingSettings(worth=arguments.worth)
    for recall in arguments.recall:
        print(f"\n{len(pools)} pools at {recall:.0%} recall, worth {settings.worth:g}; replayed from a cold start")
        report([compare(pool, settings, recall, [seed]) for seed, pool in enumerate(pools)])


if __name__ == "__main__":
    main()
