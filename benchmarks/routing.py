"""Replays session_cascade over random pools of four models that it was not tuned on.

python benchmarks/routing.py MATRIX [--pools N] [--plot FILE]
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice
from math import comb, sqrt
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec.structs import replace

from shunt.attempts import SUITE_RECALL
from shunt.pool import Model, Pool, Pricing, Route
from shunt.reports.replay.episode import Finished, play, play_route
from shunt.reports.replay.matrix import PROVIDER, Matrix, Result, read_matrix
from shunt.routing.settings import RoutingSettings

POOL_SIZE = 4
TUNING_DRAWS = 600
"""The planner's constants were chosen on pools among the first draws of this generator, from swebench-openhands."""
DEFAULTS = RoutingSettings()
TOLERANCES = (0, 2, 5, 10)
WORTHS = (1.5, 2.5, 6)


class Against(NamedTuple):
    """A policy against the reference on its own."""

    points: float
    cost_pct: float


def held_out_pools(matrix: Matrix) -> Iterator[Matrix]:
    rng, names = Random(1), [model.name for model in matrix.pool.models]
    seen = {frozenset(rng.sample(names, POOL_SIZE)) for _ in range(TUNING_DRAWS)}
    while len(seen) < comb(len(names), POOL_SIZE):
        drawn = rng.sample(names, POOL_SIZE)
        if frozenset(drawn) not in seen:
            seen.add(frozenset(drawn))
            yield matrix.of_models(drawn)


def with_weak_stranger(matrix: Matrix, seed: int) -> Matrix:
    """Replaces the cheapest model by a made-up one: 40 times cheaper than the reference, and solving 15% of tasks."""
    rng, reference, dearest = Random(seed), matrix.reference, matrix.pool.dearest.pricing
    pricing = Pricing(dearest.input_cost_per_1m / 40, dearest.output_cost_per_1m / 40)
    runs = {
        (task.id, Route("stranger")): Result(rng.random() < 0.15, matrix.results[task.id, reference].cost_usd / 40)
        for task in matrix.tasks
    }
    pool = Pool.of([Model("stranger", PROVIDER, "stranger", pricing), *matrix.pool.models[1:]])
    return replace(matrix, pool=pool, results=matrix.results | runs, asked=reference)


def as_one_repository(matrix: Matrix) -> Matrix:
    """A calibration's tasks all come from the repository that is then worked on."""
    return replace(matrix, tasks=[replace(task, group="all") for task in matrix.tasks])


def replay(matrix: Matrix, seed: int, settings: RoutingSettings = DEFAULTS, recall: float = SUITE_RECALL) -> Against:
    return against_the_reference(matrix, list(play(matrix, settings, recall, seed)))


def hindsight(matrix: Matrix) -> Against:
    """The cheapest single route that turns out to be within a point of the reference."""
    routes = (against_the_reference(matrix, list(play_route(matrix, route))) for route in matrix.routes)
    return min((each for each in routes if each.points >= -1 - 1e-9), key=lambda each: each.cost_pct)


def against_the_reference(matrix: Matrix, own: list[Finished]) -> Against:
    reference = list(play_route(matrix, matrix.reference))
    return Against(
        100 * (fmean(each.solved for each in own) - fmean(each.solved for each in reference)),
        100 * (sum(each.cost_usd for each in own) / sum(each.cost_usd for each in reference)),
    )


def margin(values: Sequence[float]) -> float:
    return 1.96 * stdev(values) / sqrt(len(values))


def report(name: str, results: list[Against]) -> None:
    points, costs = ([each[column] for each in results] for column in range(2))
    margins = [margin(points), margin(costs)]
    print(
        f"{name:44}{fmean(points):+6.1f} ± {margins[0]:.1f} points at {fmean(costs):5.1f} ± {margins[1]:.1f}%; "
        f"of {len(results)}, {sum(each < -5 for each in points)} lose over 5 (worst {min(points):+.1f}) "
        f"and {sum(each > 100 for each in costs)} cost more (worst {max(costs):.0f}%)",
        flush=True,
    )


def targets(pools: list[Matrix]) -> None:
    numbered = list(enumerate(pools))
    report("Default settings", [replay(pool, seed) for seed, pool in numbered])
    report("The best single route, in hindsight", [hindsight(pool) for pool in pools])
    report("30 tasks known", [replay(pool.knowing(30, seed), seed) for seed, pool in numbered])
    report("One repository", [replay(as_one_repository(pool), seed) for seed, pool in numbered])
    calibrated = [(seed, as_one_repository(pool).knowing(30, seed)) for seed, pool in numbered]
    report("One repository, calibrated on 30 tasks", [replay(pool, seed) for seed, pool in calibrated])
    report("Failing tests supplied", [replay(pool, seed, recall=1.0) for seed, pool in numbered])
    report("A weak, cheap stranger", [replay(with_weak_stranger(pool, seed), seed) for seed, pool in numbered])


def plot(pools: list[Matrix], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for worth, marker in zip(WORTHS, "^os", strict=True):
        points = []
        for tolerance in TOLERANCES:
            settings = replace(DEFAULTS, worth=worth, tolerance=tolerance)
            results = [replay(pool, seed, settings) for seed, pool in enumerate(pools)]
            report(f"worth {worth:g}, tolerance {tolerance:g}", results)
            points.append((fmean(each.cost_pct for each in results), fmean(each.points for each in results)))
            if settings == DEFAULTS:
                axes.plot(*points[-1], "o", markersize=14, fillstyle="none", color="black", label="the default")
        (line,) = axes.plot(*zip(*points, strict=True), marker=marker, label=f"worth: {worth:g}")
        for tolerance, point in zip(TOLERANCES, points, strict=True):
            offset = (-10, 6) if worth == WORTHS[-1] else (5, -12)
            axes.annotate(f"{tolerance:g}", point, offset, textcoords="offset points", color=line.get_color(), size=9)
    axes.plot(100, 0, "*", markersize=12, color="black", label="the reference")
    axes.set(xlabel="Cost, % of the reference's", ylabel="Points of pass rate against the reference")
    axes.set_title(
        f"Replayed: mean of {len(pools)} pools at {SUITE_RECALL:.0%} recall. Numbers are `tolerance`.", size=10
    )
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrix", type=Path)
    parser.add_argument("--pools", type=int, default=240)
    parser.add_argument("--plot", type=Path, help="vary tolerance and worth instead, and plot to this file")
    arguments = parser.parse_args()
    pools = list(islice(held_out_pools(read_matrix(arguments.matrix)), arguments.pools))
    if len(pools) < 2:
        parser.error("this needs at least two held-out pools; with few models, use `shunt replay`")
    if arguments.plot:
        plot(pools, arguments.plot)
    else:
        targets(pools)


if __name__ == "__main__":
    main()
