"""Weighs ladders: what a solved task is worth times the chance of one, less the expected cost."""

from collections.abc import Callable, Sequence
from math import exp, sqrt
from operator import mul
from typing import NamedTuple

from shunt.routing.beliefs import Belief
from shunt.routing.chances import EASE_WEIGHTS, ladder_chance, misses_of, normal_cdf, normal_density
from shunt.routing.lessons import RESCUE_COST_FACTOR

# Tuned on replays.
RISK_WEIGHT = 1.5
"""Pass rate that may be lost beyond the tolerance counts this many times more, on top of its own worth."""
GAIN_WEIGHT = 0.25
"""The aim is to do as well as the reference for less, so an opening gets only this much credit for doing better."""
SKILL_OPTIMISM = 1.0
COST_OPTIMISM = 0.5
"""How far exploration gives the benefit of the doubt: in standard deviations of skill, and in log cost."""

LOOKAHEAD = 2
"""Rescues that are planned ahead. Later ones are chosen when they are reached."""


class Terms(NamedTuple):
    worth: float
    tolerance: float
    """As a share of tasks."""
    catch: float
    """The chance that a failure gets a `fail`."""
    can_rescue: bool
    covered: bool


class Plan(NamedTuple):
    ladder: tuple[Belief, ...]
    loss: float
    """The pass rate that it is expected to give up against the reference on its own."""
    cost: float
    """As a multiple of one attempt on the reference."""
    value: float
    optimistic_value: float
    """With the benefit of the doubt for its first route."""
    doubt: float
    """The standard deviation of `loss`."""


class _Rest(NamedTuple):
    """The routes to go on with after a failure, and what they add."""

    value: float
    cost: float
    ladder: tuple[Belief, ...]


_STOP = _Rest(0.0, 0.0, ())


class Planner:
    """Values and costs are in units of one attempt on the reference."""

    def __init__(
        self,
        beliefs: Sequence[Belief],
        reference: Belief,
        terms: Terms,
        may_follow: Callable[[Belief, Belief], bool],
        cache_cost: Callable[[Belief | None, Belief], float],
    ) -> None:
        """`cache_cost` is that of going to a route from another, or from where the session is."""
        self._cache_cost = cache_cost
        self._beliefs, self._reference, self._terms, self._may_follow = beliefs, reference, terms, may_follow
        self._handover = terms.catch if terms.can_rescue else 0.0
        self._unit = reference.cost or exp(reference.log_cost)
        self._misses = {each.route: misses_of(each.chance) for each in beliefs}
        self._rescuers: dict[Belief, list[Belief]] = {}

    def plan(self, first: Belief, tries: int) -> Plan:
        reference, terms = self._reference, self._terms
        unsolved = list(map(mul, EASE_WEIGHTS, self._misses[first.route]))
        rest = self._rest(first, unsolved, min(tries - 1, LOOKAHEAD), is_first=True)
        ladder = (first, *rest.ladder)
        loss = reference.chance - ladder_chance([each.chance for each in ladder], self._handover)
        cost = (first.cost + self._cache_cost(None, first)) / self._unit + self._handover * rest.cost
        doubt = first.doubt_against(reference) * (1 - self._handover * bool(rest.ladder))
        counted = loss if loss > 0 else GAIN_WEIGHT * loss
        value = -terms.worth * (counted + RISK_WEIGHT * _expected_excess(loss - terms.tolerance, doubt)) - cost
        # Trying a route says little of its skill where failures go unnoticed, but its cost is always seen.
        bonus = SKILL_OPTIMISM * terms.catch * terms.worth * sqrt(first.route_variance + first.model_variance)
        bonus += first.cost / self._unit * (1 - exp(-COST_OPTIMISM / sqrt(1 + first.tries)))
        if first is reference and terms.covered and terms.can_rescue:
            # Rescues will try it often enough.
            bonus = 0.0
        return Plan(ladder, loss, cost, value, value + bonus, doubt)

    def value_at(self, plan: Plan, tolerance: float) -> float:
        """What the plan would be worth under another tolerance, which changes nothing else about it."""
        now, then = (_expected_excess(plan.loss - each, plan.doubt) for each in (self._terms.tolerance, tolerance))
        return plan.value + self._terms.worth * RISK_WEIGHT * (now - then)

    def after(self, failed: Sequence[Belief], tries: int) -> tuple[Belief, ...]:
        """The routes to try next, each stronger than all before it."""
        if tries <= 0:
            return ()
        unsolved = list(EASE_WEIGHTS)
        for each in failed:
            unsolved = list(map(mul, unsolved, misses_of(each.chance)))
        # The last route decides which may follow it, and the strongest how strong that must be.
        last = failed[-1]._replace(skill=max(each.skill for each in failed))
        ladder = self._rest(last, unsolved, min(tries, LOOKAHEAD), is_first=len(failed) == 1).ladder
        if len(ladder) < LOOKAHEAD:
            return ladder
        return (*ladder, *self.after([*failed, *ladder], tries - len(ladder)))

    def stronger_than(self, last: Belief) -> list[Belief]:
        """Leaves out a route if another is both stronger and cheaper, unless it is the reference."""
        if last not in self._rescuers:
            allowed = [each for each in self._beliefs if self._may_follow(last, each)]
            self._rescuers[last] = efficient(allowed, self._reference)
        return self._rescuers[last]

    def _rest(self, last: Belief, unsolved: list[float], tries: int, is_first: bool = False) -> _Rest:
        """The best way on once `last` has failed. `unsolved` is, for each ease, the chance of getting this far."""
        if tries <= 0:
            return _STOP
        terms, reached, best = self._terms, sum(unsolved), None
        rescuers = [each for each in self.stronger_than(last) if each.cost / self._unit <= max(1.0, terms.worth)]
        if tries == 1:
            # A task is not given up before a route as strong as the one that the agent asked for has tried it.
            rescuers = [each for each in rescuers if each.skill >= self._reference.skill] or rescuers
        for rescuer in rescuers:
            left = list(map(mul, unsolved, self._misses[rescuer.route]))
            rest = self._rest(rescuer, left, tries - 1)
            cost = reached * (RESCUE_COST_FACTOR * rescuer.cost + self._cache_cost(last, rescuer)) / self._unit
            value = terms.worth * (reached - sum(left)) - cost + terms.catch * rest.value
            if best is None or value > best.value:
                best = _Rest(value, cost + terms.catch * rest.cost, (rescuer, *rest.ladder))
        # Whatever the sums say, work known to be broken is handed on. Under cover, where failures are many, that holds
        # for the first of them, and until a route as strong as the reference has tried.
        must = not terms.covered or is_first or last.skill < self._reference.skill
        return best if best and (must or best.value > 0) else _STOP


def efficient(beliefs: Sequence[Belief], always: Belief) -> list[Belief]:
    """Weakest first, without the routes that another beats on both skill and cost. `always` stays if it is there."""
    kept, lowest = [], float("inf")
    for each in sorted(beliefs, key=lambda each: (-each.skill, each.cost)):
        if each.cost < lowest or each is always:
            kept.append(each)
            lowest = min(lowest, each.cost)
    return kept[::-1]


def _expected_excess(mean: float, sd: float) -> float:
    """The mean of a normal variable's part above zero."""
    return mean * normal_cdf(mean / sd) + sd * normal_density(mean / sd) if sd else max(0.0, mean)
