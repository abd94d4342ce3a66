"""Finds the order of models that maximises worth times the chance of a solved task, less the expected cost."""

from collections.abc import Collection, Sequence
from math import exp, sqrt
from operator import mul

from shunt.pool import Pool
from shunt.routing.chances import EASE_WEIGHTS, EASES, normal_cdf
from shunt.routing.experience import Knowledge
from shunt.routing.lessons import RESCUE_COST_FACTOR

SKILL_OPTIMISM = 1.1
"""In standard deviations."""
COST_OPTIMISM = 1.0
LOOKAHEAD = 3
MAX_RESCUERS = 8
"""In a larger pool, only the models that are best on their own are considered for the later rungs."""


class Planner:
    """Models are their indexes in the pool. Values are in units of a solved task's worth."""

    def __init__(
        self, pool: Pool, knowledge: Sequence[Knowledge], worth: float, catch: float, optimism: tuple[float, float]
    ) -> None:
        """`catch` is the chance that a failure is noticed and handed on. `optimism` is for skill and for cost."""
        self._catch = catch
        self._misses = []
        self._costs = []
        for model, known in zip(pool.models, knowledge, strict=True):
            skill = known.skill.mean + optimism[0] * sqrt(known.skill.variance)
            self._misses.append([normal_cdf(-skill - ease) for ease in EASES])
            log_cost = known.log_cost - optimism[1] / sqrt(1 + known.tries) - knowledge[-1].log_cost
            self._costs.append(0.0 if model.list_price == 0 else exp(log_cost) / worth)
        self._steps: dict[tuple[int, int], tuple[float, int | None]] = {}
        self._rescuers = list(range(len(knowledge)))
        if len(knowledge) > MAX_RESCUERS:
            self._rescuers = sorted(self._rescuers, key=lambda model: -self.opening_value(model, 1))[:MAX_RESCUERS]

    def opening_value(self, model: int, tries: int) -> float:
        unsolved = list(map(mul, EASE_WEIGHTS, self._misses[model]))
        value = 1 - sum(unsolved) - self._costs[model]
        if tries > 1 and self._catch:
            value += self._catch * self._step(1 << model, unsolved, min(tries, LOOKAHEAD) - 1)[0]
        return value

    def after(self, failed: Collection[int], tries: int) -> list[int]:
        """The models worth trying next, in order."""
        unsolved, used = list(EASE_WEIGHTS), 0
        for model in failed:
            unsolved, used = list(map(mul, unsolved, self._misses[model])), used | 1 << model
        following = self._step(used, unsolved, min(tries, LOOKAHEAD - 1))[1] if tries > 0 else None
        return [] if following is None else [following, *self.after([*failed, following], tries - 1)]

    def _step(self, used: int, unsolved: list[float], tries: int) -> tuple[float, int | None]:
        """The best model once the set `used` has failed, with its value; None when stopping is better.

        `unsolved` is, for each ease, the chance of such a task and of all those failures.
        """
        if known := self._steps.get((used, tries)):
            return known
        best: tuple[float, int | None] = (0.0, None)
        reached = sum(unsolved)
        for model in self._rescuers:
            if used >> model & 1:
                continue
            left = list(map(mul, unsolved, self._misses[model]))
            value = reached * (1 - RESCUE_COST_FACTOR * self._costs[model]) - sum(left)
            if tries > 1:
                value += self._catch * self._step(used | 1 << model, left, tries - 1)[0]
            if value > best[0]:
                best = (value, model)
        self._steps[used, tries] = best
        return best
