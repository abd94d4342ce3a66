"""The default strategy: the planner picks the ladder from what verdicts and real costs have taught."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import exp, sqrt
from random import Random

from shunt.events import Candidate
from shunt.pool import Route
from shunt.routing.chances import SUITE_RECALL
from shunt.routing.choice import Ask, Choice
from shunt.routing.experience import Experience
from shunt.routing.memory import NO_REPOSITORY
from shunt.routing.planner import COST_OPTIMISM, SKILL_OPTIMISM, Planner
from shunt.routing.settings import RoutingSettings
from shunt.routing.strategy import Strategy

COLD_START_VERDICTS = 5
TEMPERATURE = 0.01
"""Of the draw among openings: a share of a solved task's worth, for each standard deviation of doubt about skill."""


class SessionCascade(Strategy):
    def __init__(self, settings: RoutingSettings, experience: Experience, ask: Ask) -> None:
        super().__init__(settings, experience, ask)
        repository = ask.context.repository or NO_REPOSITORY
        self._knowledge, self._estimates = experience.recall(repository, ask.pool)
        self._verdict_rate = experience.verdict_rate(repository) if ask.context.armed else 0.0
        self._tries = settings.rescue.max_models if ask.context.can_rescue else 1
        self.verdicts = experience.verdicts(ask.pool)

    @property
    def is_cold(self) -> bool:
        return self.verdicts < COLD_START_VERDICTS

    def open(self, rng: Random | None) -> Choice:
        if self.is_cold:
            return self.certain(self.ask.pool.cheapest.name, "cold_start")
        return self.open_among(self.names, rng)

    def open_among(self, names: Sequence[str], rng: Random | None) -> Choice:
        best = self._best(names)
        if not self.settings.exploration.enabled:
            return self.certain(best, "planned")
        odds = self._odds(names)
        drawn = rng.choices(list(odds), list(odds.values()))[0] if rng else max(odds, key=odds.__getitem__)
        return self.choice(Route(drawn), "planned" if drawn == best else "explored", odds)

    def at_or_above(self, floor: Route) -> Route:
        best = floor.model if self.is_cold else self._best(self.names[self.names.index(floor.model) :])
        return floor if best == floor.model else Route(best)

    def after(self, tried: Sequence[Route]) -> list[Route]:
        if self.is_cold:
            return super().after(tried)
        # Even with exploration off: a task should not be given up on because a model is little known.
        return [Route(self.names[index]) for index in self._hopeful.after(self.indexes(tried), self.tries_left(tried))]

    def candidates(self, propensities: Mapping[str, float]) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(each.model, each.chance, each.cost_usd, each.verdicts, propensities.get(each.model))
            for each in self._estimates
        )

    def _best(self, names: Sequence[str]) -> str:
        values = self._values(self._planner((0.0, 0.0)), names)
        return max(names, key=values.__getitem__)

    def _odds(self, names: Sequence[str]) -> dict[str, float]:
        """The very distribution that the opening is drawn from, so propensities are exact."""
        values = self._values(self._hopeful, names)
        doubt = sum(sqrt(known.skill.variance) for known in self._knowledge) / len(self._knowledge)
        top = max(values.values())
        weights = {name: exp((value - top) / (TEMPERATURE * doubt)) for name, value in values.items()}
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    def _values(self, planner: Planner, names: Sequence[str]) -> dict[str, float]:
        return {name: planner.opening_value(self.names.index(name), self._tries) for name in names}

    @cached_property
    def _hopeful(self) -> Planner:
        # Trying a model says nothing of its skill where no verdict follows.
        return self._planner((SKILL_OPTIMISM * self._verdict_rate, COST_OPTIMISM))

    def _planner(self, optimism: tuple[float, float]) -> Planner:
        return Planner(self.ask.pool, self._knowledge, self.settings.worth, SUITE_RECALL * self._verdict_rate, optimism)
