"""What has been learned of each model's skill and cost, and of how often each repository's tests give a verdict."""

from math import exp, log, sqrt
from typing import NamedTuple

from msgspec import Struct, field

from shunt.pool import Pool
from shunt.routing.chances import chance_of
from shunt.routing.effects import NOTHING, Age, Belief, Effects, Evidence, Spread

SKILL = Spread(overall=0.6, ability=0.5, ease=0.3, fit=0.45)
USUAL_SKILL = 0.7
SKILL_PER_LOG_PRICE = 0.3

LOG_COST = Spread(overall=5.0, ability=1.0, ease=0.9, fit=0.2)
LOG_COST_NOISE = 0.55
COST_ELASTICITY = 0.5
"""A dearer model tends to need fewer tokens, so a task's cost grows about as the root of the list price."""
LOWEST_PRICE = 0.05

REPOSITORY_HALF_LIFE = 400
SHARED_HALF_LIFE = 2000
HABIT_HALF_LIFE = 30
"""All three count live decisions: the first and the last in one repository, the second in all."""
LONG_SESSIONS_SHARE = 0.25
HALVINGS_PER_VERSION = 3
FINGERPRINTS_KEPT = 8
Z_90 = 1.645


class ModelHistory(Struct, array_like=True):
    version: int = 0
    fingerprints: list[str] = []
    verdicts: int = 0
    tries: Evidence = NOTHING


class RepositoryHistory(Struct, array_like=True):
    decisions: int = 0
    verdicts: dict[str, int] = {}
    judged: Evidence = Evidence(2.0, 1.8)
    """Attempts, and those of them that the tests gave a verdict. It starts out hopeful."""
    follow_ups: Evidence = Evidence(2.0, 1.0)
    """Attempts, and those of them that were not their decision's first."""


class Knowledge(NamedTuple):
    """Of one model in one repository."""

    skill: Belief
    log_cost: float
    tries: float


class Estimate(Struct, frozen=True):
    """Bounds are 90% intervals. The cost is that of a typical turn, and None while nothing points to one."""

    model: str
    chance: float
    chance_low: float
    chance_high: float
    cost_usd: float | None
    cost_low_usd: float | None
    cost_high_usd: float | None
    verdicts: int
    repository_verdicts: int


class Experience(Struct):
    decisions: int = 0
    models: dict[str, ModelHistory] = {}
    repositories: dict[str, RepositoryHistory] = {}
    skills: Effects = field(default_factory=Effects)
    log_costs: Effects = field(default_factory=Effects)

    def note_decision(self, repository: str, model: str, live: bool) -> None:
        """An import does not move the clocks: it would age away its own first rows, and the user's history too."""
        history = self.models.setdefault(model, ModelHistory())
        self.repositories.setdefault(repository, RepositoryHistory()).decisions += live
        self.decisions += live
        now = self.age(repository, model).shared
        history.tries = Evidence(1.0, 0.0, now).plus(history.tries)

    def note_fingerprint(self, model: str, fingerprint: str) -> None:
        """Only one not seen lately is a change, because a gateway may alternate between hosts of the same model."""
        history = self.models[model]
        if fingerprint not in history.fingerprints:
            history.version += bool(history.fingerprints)
            history.fingerprints = [*history.fingerprints, fingerprint][-FINGERPRINTS_KEPT:]

    def note_attempt(self, repository: str, judged: bool, follow_up: bool) -> None:
        history = self.repositories[repository]
        now = history.decisions / HABIT_HALF_LIFE
        history.judged = Evidence(1.0, float(judged), now).plus(history.judged)
        history.follow_ups = Evidence(1.0, float(follow_up), now).plus(history.follow_ups)

    def count_verdict(self, repository: str, model: str, change: int) -> None:
        self.models[model].verdicts += change
        counts = self.repositories[repository].verdicts
        counts[model] = counts.get(model, 0) + change

    def age(self, repository: str, model: str) -> Age:
        changes = self.models.get(model, _UNTRIED).version * HALVINGS_PER_VERSION
        local = self.repositories.get(repository, _UNVISITED).decisions / REPOSITORY_HALF_LIFE
        return Age(local + changes, self.decisions / SHARED_HALF_LIFE + changes)

    def verdicts(self, pool: Pool) -> int:
        return sum(self.models.get(model.name, _UNTRIED).verdicts for model in pool.models)

    def verdict_rate(self, repository: str) -> float:
        judged = self.repositories.get(repository, _UNVISITED).judged
        return judged.total / judged.weight

    def has_long_sessions(self, repository: str) -> bool:
        follow_ups = self.repositories.get(repository, _UNVISITED).follow_ups
        return follow_ups.total > LONG_SESSIONS_SHARE * follow_ups.weight

    def judged_turns(self, repository: str) -> float:
        """About how many turns get a verdict, in a decision that gets any."""
        follow_ups = self.repositories[repository].follow_ups
        return 1 + self.verdict_rate(repository) * follow_ups.total / max(1.0, follow_ups.weight - follow_ups.total)

    def rough_skill(self, repository: str, model: str) -> float:
        """From that model's verdicts alone, since an event names no pool and no prices."""
        beliefs, _ = self.skills.believe(repository, [model], [USUAL_SKILL], [self.age(repository, model)], SKILL)
        return beliefs[0].mean

    def recall(self, repository: str, pool: Pool) -> tuple[list[Knowledge], list[Estimate]]:
        """For each model of the pool: what the planner needs, and the same in a person's terms."""
        names = [model.name for model in pool.models]
        ages = [self.age(repository, name) for name in names]
        prices = _relative_log_prices(pool)
        skill_priors = [USUAL_SKILL + SKILL_PER_LOG_PRICE * price for price in prices]
        skills, skill_level = self.skills.believe(repository, names, skill_priors, ages, SKILL)
        cost_priors = [COST_ELASTICITY * price for price in prices]
        costs, cost_level = self.log_costs.believe(repository, names, cost_priors, ages, LOG_COST)
        any_cost = any(name in self.log_costs.models for name in names)
        here = self.repositories.get(repository, _UNVISITED).verdicts
        knowledge, estimates = [], []
        for model, age, skill, cost in zip(pool.models, ages, skills, costs, strict=True):
            history = self.models.get(model.name, _UNTRIED)
            knowledge.append(Knowledge(skill, cost.mean, history.tries.at(age.shared).weight))
            dollars: tuple[float | None, float | None, float | None] = (None, None, None)
            if model.name in self.log_costs.models or (any_cost and model.list_price):
                typical, low, high = _interval(cost, cost_level)
                dollars = (exp(typical), exp(low), exp(high))
            elif model.list_price == 0:
                dollars = (0.0, 0.0, 0.0)
            middle, low, high = map(chance_of, _interval(skill, skill_level))
            counts = (history.verdicts, here.get(model.name, 0))
            estimates.append(Estimate(model.name, middle, low, high, *dollars, *counts))
        return knowledge, estimates


_UNTRIED = ModelHistory()
_UNVISITED = RepositoryHistory()


def _interval(belief: Belief, level_variance: float) -> tuple[float, float, float]:
    reach = Z_90 * sqrt(belief.variance + level_variance)
    return belief.mean, belief.mean - reach, belief.mean + reach


def _relative_log_prices(pool: Pool) -> list[float]:
    """A model with no price stands at twice the one before it in the pool."""
    prices: list[float] = []
    for model in pool.models:
        stand_in = 2 * prices[-1] if prices else 1.0
        prices.append(stand_in if model.list_price is None else max(model.list_price, LOWEST_PRICE))
    logs = [log(price) for price in prices]
    mean = sum(logs) / len(logs)
    return [each - mean for each in logs]
