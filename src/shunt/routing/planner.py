"""Finds the order of models that maximises worth times the chance of a solved task, less the expected cost."""

from collections.abc import Collection, Sequence
from math import exp, sqrt
from operator import mul
from typing import NamedTuple

from shunt.pool import Pool
from shunt.routing.chances import EASE_WEIGHTS, EASES, normal_cdf
from shunt.routing.experience import Z_90, Knowledge
from shunt.routing.lessons import RESCUE_COST_FACTOR

SHORTFALL_PENALTY = 1.5
"""Charged on top for the chance that a ladder gives away against the dearest model on its own."""
CLEAR_GAP = 0.2
"""In skill. It is about four points of pass rate."""
MODEST_COST = 0.5
LOOKAHEAD = 3
MAX_RESCUERS = 8
"""In a larger pool, only the models that are best on their own are considered for the later rungs."""


class Terms(NamedTuple):
    worth: float
    catch: float
    """The chance that a failure is noticed and handed on."""
    long_session: bool
    """Whether more turns tend to follow. They stay with the model that has the session after this one."""
    skill_optimism: float = 0.0
    """In standard deviations."""
    cost_optimism: float = 0.0
    size: float = 1.0
    """What this task costs, as a multiple of a typical one."""


class Step(NamedTuple):
    """A model to go on with, and what it and its own rescuers add."""

    value: float
    chance: float
    model: int | None


_STOP = Step(0.0, 0.0, None)


class Planner:
    """Models are their indexes in the pool. Values and costs are in units of a solved task's worth."""

    def __init__(self, pool: Pool, knowledge: Sequence[Knowledge], terms: Terms) -> None:
        self._catch, self._long_session = terms.catch, terms.long_session
        self._skills = [known.skill for known in knowledge]
        self._misses, self._usual_costs, self._costs = [], [], []
        for model, known in zip(pool.models, knowledge, strict=True):
            skill = known.skill.mean + terms.skill_optimism * sqrt(known.skill.variance)
            self._misses.append([normal_cdf(-skill - ease) for ease in EASES])
            cost = 0.0 if model.list_price == 0 else exp(known.log_cost - knowledge[-1].log_cost) / terms.worth
            self._usual_costs.append(cost)
            self._costs.append(cost * terms.size * exp(-terms.cost_optimism / sqrt(1 + known.tries)))
        self._dearest_chance = 1 - sum(map(mul, EASE_WEIGHTS, self._misses[-1]))
        self._steps: dict[tuple[int, int], Step] = {}
        rescuers = list(range(len(knowledge)))
        if len(rescuers) > MAX_RESCUERS:
            rescuers = sorted(rescuers, key=lambda model: -self.opening_value(model, 1))[:MAX_RESCUERS]
        self._may_not_follow = {model: _as_set({model, *self._outclassing(model)}) for model in rescuers}

    def opening_value(self, model: int, tries: int) -> float:
        unsolved = list(map(mul, EASE_WEIGHTS, self._misses[model]))
        chance = 1 - sum(unsolved)
        rest = self._step(1 << model, unsolved, min(tries, LOOKAHEAD) - 1) if tries > 1 and self._catch else _STOP
        shortfall = max(0.0, self._dearest_chance - chance - self._catch * rest.chance)
        return chance - self._costs[model] + self._catch * rest.value - SHORTFALL_PENALTY * shortfall

    def after(self, failed: Collection[int], tries: int) -> list[int]:
        """The models to try next, in order."""
        if tries <= 0:
            return []
        unsolved = list(EASE_WEIGHTS)
        for model in failed:
            unsolved = list(map(mul, unsolved, self._misses[model]))
        following = self._step(_as_set(failed), unsolved, min(tries, LOOKAHEAD - 1)).model
        if following is None:
            following = self._last_resort(failed)
        return [] if following is None else [following, *self.after([*failed, following], tries - 1)]

    def _last_resort(self, failed: Collection[int]) -> int | None:
        """Whatever the sums say, a failing task is not left while a step up has a modest price."""
        steps_up = [
            model
            for model, cost in enumerate(self._usual_costs)
            if RESCUE_COST_FACTOR * cost <= MODEST_COST and all(self._is_step_up(model, other) for other in failed)
        ]
        return max(steps_up, key=lambda model: self._skills[model].mean, default=None)

    def _is_step_up(self, model: int, other: int) -> bool:
        """A long session has more at stake, so there a higher list price will do unless the verdicts deny it."""
        own, others = self._skills[model], self._skills[other]
        gap, doubt = own.mean - others.mean, Z_90 * sqrt(own.variance + others.variance)
        return gap > CLEAR_GAP or (self._long_session and model > other and gap > -doubt)

    def _outclassing(self, model: int) -> list[int]:
        """The models that may not hand a long session down to this one."""
        dearer = range(model + 1, len(self._skills)) if self._long_session else ()
        return [other for other in dearer if self._skills[other].mean > self._skills[model].mean + CLEAR_GAP]

    def _step(self, used: int, unsolved: list[float], tries: int) -> Step:
        """The best way on once the set `used` has failed.

        `unsolved` is, for each ease, the chance of such a task and of all those failures.
        """
        if known := self._steps.get((used, tries)):
            return known
        best, reached = _STOP, sum(unsolved)
        for model, barring in self._may_not_follow.items():
            if used & barring:
                continue
            left = list(map(mul, unsolved, self._misses[model]))
            chance = reached - sum(left)
            rest = self._step(used | 1 << model, left, tries - 1) if tries > 1 else _STOP
            value = chance - reached * RESCUE_COST_FACTOR * self._costs[model] + self._catch * rest.value
            if value > best.value:
                best = Step(value, chance + self._catch * rest.chance, model)
        self._steps[used, tries] = best
        return best


def _as_set(models: Collection[int]) -> int:
    return sum(1 << model for model in models)
