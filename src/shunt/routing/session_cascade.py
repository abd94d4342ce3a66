"""The default strategy: the planner picks the ladder from what verdicts and real costs have taught."""

from collections.abc import Mapping, Sequence
from math import exp, log, sqrt
from random import Random

from shunt.events import Candidate
from shunt.pool import Route
from shunt.routing.chances import SUITE_RECALL
from shunt.routing.choice import Ask, Choice
from shunt.routing.experience import Experience
from shunt.routing.memory import NO_REPOSITORY
from shunt.routing.planner import Planner, Terms
from shunt.routing.settings import RoutingSettings
from shunt.routing.strategy import Strategy

COLD_START_VERDICTS = 5
SKILL_OPTIMISM = 1.2
COST_OPTIMISM = 0.6
SIZE_CARRY_OVER = 0.7
"""A task that cost one model twice the usual is expected to cost the next one 2 to this power times its usual."""
TEMPERATURE = 0.01
"""Of the draw among openings: a share of a solved task's worth, for each standard deviation of doubt about skill."""


class SessionCascade(Strategy):
    def __init__(self, settings: RoutingSettings, experience: Experience, ask: Ask) -> None:
        super().__init__(settings, experience, ask)
        repository = ask.context.repository or NO_REPOSITORY
        self._knowledge, self._estimates = experience.recall(repository, ask.pool)
        verdict_rate = experience.verdict_rate(repository) if ask.context.armed else 0.0
        self._sober = Terms(settings.worth, SUITE_RECALL * verdict_rate, experience.has_long_sessions(repository))
        # Trying a model says nothing of its skill where no verdict follows.
        self._hopeful = self._sober._replace(skill_optimism=SKILL_OPTIMISM * verdict_rate, cost_optimism=COST_OPTIMISM)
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

    def after(self, tried: Sequence[Route], spent_usd: float | None = None) -> list[Route]:
        if self.is_cold:
            return super().after(tried)
        # Even with exploration off: a task should not be given up on because a model is little known.
        planner = self._planner(self._hopeful._replace(size=self._task_size(tried[-1].model, spent_usd)))
        return [Route(self.names[index]) for index in planner.after(self.indexes(tried), self.tries_left(tried))]

    def candidates(self, propensities: Mapping[str, float]) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(each.model, each.chance, each.cost_usd, each.verdicts, propensities.get(each.model))
            for each in self._estimates
        )

    def _best(self, names: Sequence[str]) -> str:
        values = self._values(self._sober, names)
        return max(names, key=values.__getitem__)

    def _odds(self, names: Sequence[str]) -> dict[str, float]:
        """The very distribution that the opening is drawn from, so propensities are exact."""
        values = self._values(self._hopeful, names)
        doubt = sum(sqrt(known.skill.variance) for known in self._knowledge) / len(self._knowledge)
        top = max(values.values())
        weights = {name: exp((value - top) / (TEMPERATURE * doubt)) for name, value in values.items()}
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    def _values(self, terms: Terms, names: Sequence[str]) -> dict[str, float]:
        planner = self._planner(terms)
        return {name: planner.opening_value(self.names.index(name), self._tries) for name in names}

    def _task_size(self, model: str, spent_usd: float | None) -> float:
        if not spent_usd or model not in self.names:
            return 1.0
        return exp(SIZE_CARRY_OVER * (log(spent_usd) - self._knowledge[self.names.index(model)].log_cost))

    def _planner(self, terms: Terms) -> Planner:
        return Planner(self.ask.pool, self._knowledge, terms)
