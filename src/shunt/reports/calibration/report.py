"""Each route's tries, added up and set against the reference's on the same tasks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from shunt.config.load import Config
from shunt.ledger import calibration
from shunt.ledger.calibration import Try
from shunt.ledger.spend import Spend
from shunt.ledger.store import Ledger
from shunt.pool import Route
from shunt.reports import words
from shunt.reports.calibration import intervals
from shunt.reports.calibration.effect import Effect, effect_on_routing
from shunt.reports.calibration.intervals import Pairs
from shunt.reports.shares import Interval, share

SMALLEST_GAP = 0.1
"""The tasks needed are given for no smaller difference, since their number grows without bound."""


class Comparison(Struct):
    """With the reference, on the tasks that both met under the same statement."""

    tasks: int
    only_route: int
    only_reference: int
    """These two count the tasks that one solved and the other did not."""
    finding: Literal["better", "worse", "unclear"]
    solved_difference: Interval
    cost_tasks: int
    """Those on which both costs are known. The ratios use only these."""
    cost_ratio: float | None
    """None when there are none, or either sum is zero."""
    cost_ratio_interval: Interval | None
    cost_per_solved_ratio: Interval | None
    gap: float | None
    tasks_needed: int | None
    """While the finding is unclear: about how many tasks in all would show a difference of `gap`."""


class RouteResult(Struct):
    route: Route
    solved: int
    tried: int
    cost_usd: float | None
    """Of all its tries. None when that of any is unknown."""
    cost_per_solved_usd: float | None
    solved_share: Interval
    against_reference: Comparison | None


class Calibration(Struct):
    repository: str | None
    agent: str
    reference: str | None
    tasks: int
    routes: dict[str, RouteResult]
    """By MODEL or MODEL:EFFORT. The reference comes first, and then the dearest."""
    recall: float | None
    """The share of failed tries that Shunt's ordinary verdict would have failed. None when none failed."""
    recall_interval: Interval | None
    failures: int
    caught: int
    effect: Effect | None
    cost_usd: float | None
    """Of every run, also those that are no try. None when any call's cost is unknown; `spend` has the rest."""
    spend: Spend
    tries: list[Try]


def calibration_report(
    ledger: Ledger, config: Config, repository: str | None, agent: str, reference: Route | None = None
) -> Calibration:
    """The reference is by default that of the latest try."""
    with ledger.snapshot():
        tries = calibration.tries(ledger, repository, agent)
        spend = calibration.spent(ledger, repository, agent)
    reference = reference or (tries[-1].reference if tries else None)
    by_route: defaultdict[Route, list[Try]] = defaultdict(list)
    for each in tries:
        by_route[each.route].append(each)
    references = [each for each in tries if each.route == reference]
    results = [_result(own, [] if route == reference else references) for route, own in by_route.items()]
    results.sort(key=lambda each: (each.route != reference, -(each.cost_usd or 0) / each.tried))
    failed = [each for each in tries if not each.solved]
    caught = sum(each.verdict == "fail" for each in failed)
    # Routes tend to fail one task in the same way, so the sample is as large as the tasks, and not as the tries.
    recall = share(caught / len(failed), len({each.task for each in failed})) if failed else None
    return Calibration(
        repository=repository,
        agent=agent,
        reference=words.route_name(reference) if reference else None,
        tasks=len({each.task for each in tries}),
        routes={words.route_name(each.route): each for each in results},
        recall=recall.value if recall else None,
        recall_interval=recall,
        failures=len(failed),
        caught=caught,
        effect=effect_on_routing(ledger, config, repository, agent, reference) if tries and reference else None,
        cost_usd=spend.cost_usd,
        spend=spend,
        tries=tries,
    )


def _result(own: Sequence[Try], references: Sequence[Try]) -> RouteResult:
    solved = sum(each.solved for each in own)
    costs = [each.cost_usd for each in own if each.cost_usd is not None]
    cost = math.fsum(costs) if len(costs) == len(own) else None
    theirs = {(each.task, each.statement): each for each in references}
    shared = [(each, other) for each in own if (other := theirs.get((each.task, each.statement)))]
    return RouteResult(
        route=own[0].route,
        solved=solved,
        tried=len(own),
        cost_usd=cost,
        cost_per_solved_usd=cost / solved if cost is not None and solved else None,
        solved_share=share(solved / len(own), len(own)),
        against_reference=_compare(shared) if shared else None,
    )


def _pairs(shared: Sequence[tuple[Try, Try]]) -> Pairs:
    return Pairs.of([(own.solved, other.solved) for own, other in shared])


def _compare(shared: Sequence[tuple[Try, Try]]) -> Comparison:
    pairs = _pairs(shared)
    difference = intervals.difference(pairs)
    # A stream that breaks off has no bill, and among a thousand calls one is likely to.
    billed = [(own, other) for own, other in shared if None not in (own.cost_usd, other.cost_usd)]
    costs = [(own.cost_usd or 0.0, other.cost_usd or 0.0) for own, other in billed]
    ratio = intervals.ratio_of_sums(costs) if costs else None
    cost = intervals.cost_ratio(costs) if ratio else None
    gap = max(abs(difference.value), SMALLEST_GAP) if difference.holds(0) else None
    return Comparison(
        tasks=len(shared),
        only_route=pairs.only_route,
        only_reference=pairs.only_reference,
        finding="unclear" if gap else "better" if difference.value > 0 else "worse",
        solved_difference=difference,
        cost_tasks=len(billed),
        cost_ratio=ratio or None,
        cost_ratio_interval=cost,
        cost_per_solved_ratio=intervals.cost_per_solved_ratio(cost, _pairs(billed)) if cost else None,
        gap=gap,
        tasks_needed=max(intervals.tasks_to_show(gap, pairs), len(shared) + 1) if gap else None,
    )
